"""The interface of a stage that adds a per-cell measure or a kind of event."""

from collections.abc import Mapping
from typing import Any, ClassVar, Generic, Literal, NamedTuple, TypeVar

from numpy.typing import ArrayLike

from cellsense_live.analysis.stage import AnalysisStage
from cellsense_live.core.arrays import Image, Ints
from cellsense_live.core.detections import Detections
from cellsense_live.core.records import FrameMetrics, RecordArray
from cellsense_live.store.manifest import Manifest

CheckpointT = TypeVar("CheckpointT")

Columns = Mapping[str, ArrayLike]
"""Table columns by name: numeric, one-dimensional and of equal length."""


class CellFrame(NamedTuple):
    """The m tracked cells of one frame. The last three fields are None for imported tracks."""

    metrics: FrameMetrics
    observations: RecordArray  # (m,) of OBSERVATION_DTYPE
    image: Image | None = None  # (rows, columns)
    detections: Detections | None = None
    detection_index: Ints | None = None  # (m,) into `detections`


class CellStage(AnalysisStage[CellFrame, CheckpointT, Columns], Generic[CheckpointT]):
    """Base class of the stages that receive every frame with the status `TRACKED`.

    `advance` returns a `track_id` column and, for a measure, its own columns, which appear in
    `Run.spots`. For an event it returns a row for each occurrence, which appears in `Run.events`;
    columns `frame` and `time_s` date an event that is recognised later than it happened. A stage
    of the kind `field` returns one row for the whole frame, without `track_id`. Any stage may
    return no columns at all.

    Attributes
    ----------
    name
        Stored with the results; for an event, the value of the `event` column. Adding, removing
        or renaming a stage makes the next analysis start from frame 0.
    kind
        The table that the output goes to.
    checkpoint_type
        A dataclass of `checkpoint_field`s, whose defaults are the state before the first frame.
    """

    name: ClassVar[str]
    kind: ClassVar[Literal["measure", "event", "field"]]
    checkpoint_type: ClassVar[type[Any]]

    def __init__(self, manifest: Manifest, checkpoint: CheckpointT) -> None:
        self.manifest = manifest
        self._checkpoint = checkpoint

    @property
    def checkpoint(self) -> CheckpointT:
        """The stage's state, which `advance` updates in place."""
        return self._checkpoint
