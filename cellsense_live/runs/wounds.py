"""The wound of a scratch assay over time, and its closure."""

import numpy as np
import pandas as pd

from cellsense_live.morphology.closure import estimate_closure_rate, find_half_closure_h
from cellsense_live.runs.reader import RunReader

WOUND_STAGE = "wound"

_DTYPE = np.dtype([("frame", "<i8"), ("wound_area_um2", "<f8"), ("wound_width_um", "<f8")])
_NO_WOUND_REASON = "No scratch was found: no frame has a smooth band, two cells wide, in a sheet."


def read_wound_sizes(run: RunReader, position: int) -> pd.DataFrame:
    """Return `frame`, `wound_area_um2` and `wound_width_um` for each frame with a wound."""
    outputs = run.results.read_stage_outputs(position, "field")
    records = [output.records for output in outputs if output.stage == WOUND_STAGE]
    return pd.DataFrame(np.concatenate([np.zeros(0, _DTYPE), *records]))


def summarise_closure(census: pd.DataFrame, dosed_at_s: float | None) -> pd.DataFrame:
    """Describe the closure of each position's wound since dosing.

    Returns
    -------
    pandas.DataFrame
        One row for each position of `census`.
    """
    rows = []
    for position, frames in census.groupby("position", sort=False):
        frames = frames[frames["wound_area_um2"].notna() & (frames["time_s"] >= (dosed_at_s or 0))]
        time_s, areas_um2, widths_um = (
            frames[name].to_numpy(float) for name in ("time_s", "wound_area_um2", "wound_width_um")
        )
        is_open = len(frames) > 0 and areas_um2[0] > 0
        rows.append(
            {
                "position": position,
                "initial_width_um": widths_um[0] if is_open else np.nan,
                "closed_percent": 100 * (1 - areas_um2[-1] / areas_um2[0]) if is_open else np.nan,
                "closure_um_per_h": estimate_closure_rate(time_s, widths_um),
                "closure_um2_per_h": estimate_closure_rate(time_s, areas_um2),
                "half_closure_h": find_half_closure_h(time_s, areas_um2),
                "reason": None if is_open else _NO_WOUND_REASON,
            }
        )
    return pd.DataFrame(rows)
