"""Recognises the cells that have rounded up or shrunk, relative to their own history."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from cellsense_live.core.arrays import Bools, Floats
from cellsense_live.core.records import RecordArray
from cellsense_live.core.tracks import NO_PARENT

_ROUNDNESS, _LOG_CONTRAST = 1, 2  # columns of the features; column 0 is the log size
_UNIT_CHANGES = np.array([-0.3, 0.3, 0.5])  # the change of each feature that scores 1
_MAX_CONTRAST_SCORE = 0.9  # contrast alone is not sufficient, since it depends on the focus
_MIN_SCORE = 1.1
_MIN_ROUNDNESS = 0.55
_MIN_CONTRAST_STEP = 0.2  # a larger median change in one frame is a change of light or focus
_REFERENCE_TIME_CONSTANT_S = 3600.0
_SPREADING_DURATION_S = 1800.0
_MAX_UNSEEN_S = 1800.0
_MAX_UNSEEN_FRAMES = 3

HISTORY_DTYPE = np.dtype(
    [
        ("track_id", "<i8"),
        ("seen_frame", "<i8"),
        ("seen_s", "<f8"),
        ("yx_um", "<f8", (2,)),
        ("born_s", "<f8"),  # minus infinity unless the track began with a division
        ("log_contrast", "<f8"),
        ("reference", "<f8", (3,)),  # the running mean of the features while not rounded
        ("reference_count", "<i8"),  # its observations; 0 while it is the population's median
        ("reference_yx_um", "<f8", (2,)),  # where it was last updated
    ]
)


class RoundingResult(NamedTuple):
    """The state of the m cells of one frame."""

    is_rounded: Bools  # (m,)
    has_history: Bools  # (m,) the cell was seen before it rounded
    history: RecordArray  # of HISTORY_DTYPE: the input for the next frame


def detect_rounding(
    history: RecordArray,
    observations: RecordArray,
    contrast: Floats,
    *,
    frame: int,
    time_s: float,
    cell_diameter_um: float,
) -> RoundingResult:
    """Compare the size, roundness and contrast of each cell with its reference.

    A new track continues the history of a track that was lost within one diameter. Without one,
    its first reference is the median of the population.

    Parameters
    ----------
    history
        From the previous frame; empty before the first.
    observations, contrast : (m,)
        At least one cell, of `OBSERVATION_DTYPE`, and the SD of the grey values of each.
    frame, time_s
        The frame's number, and its time in seconds.
    cell_diameter_um
        The scale of the distance thresholds.

    Returns
    -------
    RoundingResult
    """
    roundness, yx_um = observations["roundness"], observations["yx_um"]
    log_size, log_contrast = np.log(np.maximum([observations["size_um"], contrast], 1e-30))
    features = np.column_stack([log_size, np.nan_to_num(roundness, nan=1), log_contrast])
    _, rows, history_rows = np.intersect1d(
        observations["track_id"], history["track_id"], return_indices=True
    )
    history = history.copy()
    if len(rows) >= 5:
        step = np.median(log_contrast[rows] - history["log_contrast"][history_rows])
        if abs(step) > _MIN_CONTRAST_STEP:
            history["reference"][:, _LOG_CONTRAST] += step
    unseen = np.delete(history, history_rows)

    cells = np.zeros(len(observations), HISTORY_DTYPE)
    cells["reference"] = np.median(history["reference"] if len(history) else features, axis=0)
    cells["reference_yx_um"] = yx_um
    if len(unseen):
        distance_um, nearest = KDTree(unseen["yx_um"]).query(yx_um)
        is_near = distance_um < cell_diameter_um
        cells[is_near] = unseen[nearest[is_near]]
    cells["born_s"] = np.where(observations["parent_id"] == NO_PARENT, -np.inf, time_s)
    cells[rows] = history[history_rows]

    scores = (features - cells["reference"]) / _UNIT_CHANGES
    scores[:, _LOG_CONTRAST] = np.clip(scores[:, _LOG_CONTRAST], 0, _MAX_CONTRAST_SCORE)
    is_rounded = np.maximum(scores, 0).sum(axis=1) >= _MIN_SCORE
    is_rounded &= features[:, _ROUNDNESS] >= _MIN_ROUNDNESS
    # A cell that migrates in its rounded form is alive in that form, and so is a new daughter.
    has_migrated = np.hypot(*(yx_um - cells["reference_yx_um"]).T) > 1.5 * cell_diameter_um
    is_newborn = time_s - cells["born_s"] < _SPREADING_DURATION_S
    cells["reference_count"][(is_rounded & has_migrated) | is_newborn] = 0
    is_rounded &= ~has_migrated & ~is_newborn

    cells["reference_count"] += ~is_rounded
    decay = -np.expm1(-(time_s - cells["seen_s"]) / _REFERENCE_TIME_CONSTANT_S)
    weight = ~is_rounded * np.maximum(decay, 1 / np.maximum(cells["reference_count"], 1))
    cells["reference"] += weight[:, None] * (features - cells["reference"])
    cells["reference_yx_um"][~is_rounded] = yx_um[~is_rounded]
    cells["track_id"], cells["yx_um"] = observations["track_id"], yx_um
    cells["seen_frame"], cells["seen_s"], cells["log_contrast"] = frame, time_s, log_contrast
    is_recent = time_s - unseen["seen_s"] <= _MAX_UNSEEN_S
    is_recent |= frame - unseen["seen_frame"] <= _MAX_UNSEEN_FRAMES
    return RoundingResult(
        is_rounded, cells["reference_count"] > 0, np.concatenate([cells, unseen[is_recent]])
    )
