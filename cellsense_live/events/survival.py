"""The survival of a position's cells. A cell that leaves the view or is lost is censored."""

from typing import NamedTuple

import numpy as np

from cellsense_live.core.arrays import Floats, Ints
from cellsense_live.core.field_of_view import FieldOfView
from cellsense_live.events.death_log import CONFIRMATION_S

DETECTION_DELAY_S = CONFIRMATION_S + 900.0
"""From a typical death until its confirmation. The risk sets end this long before the present."""


class RiskSets(NamedTuple):
    """The f intervals between consecutive frames that show live cells."""

    time_s: Floats  # (f,) the end of each interval
    duration_s: Floats  # (f,)
    at_risk: Ints  # (f,) the live cells at its start
    deaths: Ints  # (f,)

    @property
    def exposure_days(self) -> float:
        """The total time at risk, in cell-days."""
        return float(self.at_risk @ self.duration_s) / 86_400

    @property
    def survival(self) -> Floats:
        """(f,) the Kaplan-Meier estimate, with late entry for cells that appear."""
        return np.cumprod(1 - self.deaths / self.at_risk)


def build_risk_sets(field: FieldOfView) -> RiskSets | None:
    """Count the cells at risk and the deaths, frame by frame.

    Parameters
    ----------
    field
        One period of a position, without its dead cells.

    Returns
    -------
    RiskSets or None
        None if deaths are not measured, or no interval is older than `DETECTION_DELAY_S`.
    """
    tracks = field.tracks
    if field.deaths is None or not len(tracks):
        return None
    counts = np.bincount(tracks.frame)
    start_s = np.bincount(tracks.frame, tracks.time_s)[counts > 0] / counts[counts > 0]
    end_s = np.append(start_s[1:], start_s[-1] + field.interval_s)
    is_known = end_s <= field.now_s - DETECTION_DELAY_S
    if not is_known.any():
        return None
    edges_s = np.append(start_s[0], end_s) + field.interval_s / 2
    deaths, at_risk = np.histogram(field.deaths.time_s, edges_s)[0], counts[counts > 0]
    columns = end_s, end_s - start_s, np.maximum(at_risk, deaths), deaths
    return RiskSets._make(column[is_known] for column in columns)
