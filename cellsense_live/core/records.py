"""The records that analysis stores: per-frame results, and snapshots of the whole plate.

Field names are stored keys. A field can be added: a pydantic one with a default, a dtype one as it
is, and one of `FrameMetrics` together with its column in `store/schema.py`.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from cellsense_live.core.comparison import Comparison
from cellsense_live.core.evaluation import ValidationSummary
from cellsense_live.core.predictions import GroupPrediction

OBSERVATION_DTYPE = np.dtype(
    [
        ("track_id", "<i8"),
        ("parent_id", "<i8"),
        ("yx_um", "<f8", (2,)),  # drift-corrected
        ("size_um", "<f4"),  # this and the following are NaN in a run without images
        ("roundness", "<f4"),
        ("confidence", "<f4"),
    ]
)

RecordArray = NDArray[Any]
"""A structured array."""

TRACKED = "tracked"
DAMAGED = "damaged"
BLANK = "no cells"


class FrameMetrics(NamedTuple):
    """One frame of one position. Image coordinates are `(yx_um + drift) / pixel_size_um`."""

    position: int
    frame: int
    time_s: float
    status: str  # TRACKED, BLANK, DAMAGED, or the journal's reason for a gap
    cells: int = 0
    cell_diameter_um: float | None = None  # as given, or as estimated so far
    drift_y_um: float = 0.0
    drift_x_um: float = 0.0
    confluence: float | None = None
    rounded_share: float | None = None
    brightness: float | None = None  # median grey value
    saturated_share: float | None = None
    sharpness: float | None = None  # fine over coarse contrast, at the scale of a cell
    unexplained_fraction: float | None = None  # see `Detections`
    image_noise: float | None = None  # SD of the pixel noise, over the brightness


class FrameResult(NamedTuple):
    """The output of tracking for one frame of one position."""

    metrics: FrameMetrics
    observations: RecordArray  # of OBSERVATION_DTYPE


class StageOutput(NamedTuple):
    """The rows that one cell stage produced from one frame."""

    stage: str
    kind: str  # "measure", "event" or "field"
    frame: int
    records: RecordArray  # with `track_id`, `frame` and the stage's own fields


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class ClusterRecord(_Record):
    """One cluster at a snapshot."""

    tracks: int  # their count
    outline_yx_um: list[tuple[float, float]]
    verdict: GroupPrediction


class PositionSummary(_Record):
    """The clusters and the prediction of one position at a snapshot."""

    clusters: dict[int, ClusterRecord]
    next_cluster_id: int
    verdict: GroupPrediction
    validation: ValidationSummary | None = None


class Snapshot(_Record):
    """The results of the whole plate, computed from the frames up to `frame`."""

    frame: int
    time_s: float
    kept: bool  # False for an interim snapshot, which the next one replaces
    basis: str  # the input fingerprint
    classes: tuple[str, ...] = ()
    trained_for_s: float | None = None
    wells: dict[str, GroupPrediction]
    comparison: Comparison


@dataclass(frozen=True)
class PositionSnapshot:
    """One position at a snapshot. `tracks` has a row for each track, by ascending ID."""

    summary: PositionSummary
    tracks: RecordArray  # of `make_track_prediction_dtype`


def make_track_prediction_dtype(class_count: int) -> np.dtype[Any]:
    """Return the dtype of per-track predictions.

    `reason` is an `AbstentionReason`; `probabilities` (class_count,) are NaN unless it is `NONE`.
    """
    return np.dtype(
        [
            ("track_id", "<i8"),
            ("cluster_id", "<i4"),
            ("reason", "<i4"),
            ("probabilities", "<f4", (class_count,)),
        ]
    )
