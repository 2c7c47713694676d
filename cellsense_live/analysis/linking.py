"""The linking stage: a frame's detections in, their track IDs and corrected positions out."""

from cellsense_live.analysis.detection import DetectedFrame
from cellsense_live.analysis.stage import AnalysisStage
from cellsense_live.core.arrays import Checkpoint
from cellsense_live.store.manifest import Manifest
from cellsense_live.track.tracker import TrackedFrame, Tracker


class LinkingStage(AnalysisStage[DetectedFrame, Checkpoint, TrackedFrame | None]):
    """Runs the tracker, and rebuilds it from its state when the diameter estimate changes.

    Parameters
    ----------
    manifest
        Supplies the calibration and the linking method.
    checkpoint
        The tracker's keys of the tracking checkpoint; empty before the first cell.
    """

    def __init__(self, manifest: Manifest, checkpoint: Checkpoint) -> None:
        self._manifest = manifest
        self._initial_checkpoint = checkpoint
        self._tracker: Tracker | None = None
        self._cell_diameter_um: float | None = None

    @property
    def checkpoint(self) -> Checkpoint:
        """The state of the tracker."""
        return self._tracker.to_checkpoint() if self._tracker else self._initial_checkpoint

    def advance(self, frame: DetectedFrame, /) -> TrackedFrame | None:
        """Link the detections of `frame`. Return None while the cell diameter is unknown."""
        if frame.cell_diameter_um is None:
            return None
        if self._tracker is None or frame.cell_diameter_um != self._cell_diameter_um:
            self._tracker = self._build_tracker(frame.cell_diameter_um)
            self._cell_diameter_um = frame.cell_diameter_um
        return self._tracker.track_frame(frame.row.time_s, frame.image, frame.detections)

    def _build_tracker(self, cell_diameter_um: float) -> Tracker:
        tracker = Tracker(
            pixel_size_um=self._manifest.pixel_size_um,
            cell_diameter_um=cell_diameter_um,
            interval_s=self._manifest.interval_s,
            linker=self._manifest.analysis.linker,
        )
        if checkpoint := self.checkpoint:
            tracker.restore_checkpoint(checkpoint)
        return tracker
