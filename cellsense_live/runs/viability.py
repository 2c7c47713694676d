"""The live and dead cells of a position over time."""

import numpy as np
import pandas as pd

from cellsense_live.core.field_of_view import FieldOfView
from cellsense_live.events.survival import build_risk_sets

SURVIVAL_COLUMNS = ["time_s", "at_risk", "deaths", "survival"]


def count_live_cells(field: FieldOfView) -> pd.DataFrame:
    """Tabulate each frame that has an observation, from what was known at that frame.

    Returns
    -------
    pandas.DataFrame
        `frame`, `live_count`, `dead_count` and `area_um2`, the mean area of the live cells. The
        counts are NaN if deaths are not measured, and the area if there are no images.
    """
    tracks = field.tracks
    counts = np.bincount(tracks.frame)
    is_dead = np.zeros(len(tracks.frame), bool)
    if field.deaths is not None:
        is_dead = field.deaths.find_known_dead(tracks)
    live_counts = np.bincount(tracks.frame[~is_dead], minlength=len(counts))
    columns = {"live_count": live_counts, "dead_count": counts - live_counts}
    table = pd.DataFrame({"frame": np.arange(len(counts))} | columns).assign(area_um2=np.nan)
    if tracks.area_um2 is not None:
        areas_um2 = np.bincount(tracks.frame, tracks.area_um2 * ~is_dead)
        table["area_um2"] = areas_um2 / table["live_count"]
    if field.deaths is None:
        table[list(columns)] = np.nan
    return table[counts > 0]


def tabulate_survival(live_field: FieldOfView) -> pd.DataFrame:
    """Return the Kaplan-Meier curve since dosing of a field without its dead cells.

    Returns
    -------
    pandas.DataFrame
        `SURVIVAL_COLUMNS`, for each frame whose deaths can be known.
    """
    risk_sets = build_risk_sets(live_field.select_response_window())
    return pd.DataFrame(
        {name: getattr(risk_sets, name) if risk_sets else np.zeros(0) for name in SURVIVAL_COLUMNS}
    ).astype({"at_risk": "int64", "deaths": "int64"})
