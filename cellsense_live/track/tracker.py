"""The tracker of one position: linking combined with drift correction."""

from dataclasses import dataclass

import numpy as np

from cellsense_live.core.arrays import Checkpoint, Floats, Image, Ints
from cellsense_live.core.detections import HIGH_CONFIDENCE, Detections
from cellsense_live.core.methods import DEFAULT_LINKER, LinkerName
from cellsense_live.track.appearance import compute_appearance, is_noise
from cellsense_live.track.drift import DriftEstimator
from cellsense_live.track.linker import Linker
from cellsense_live.track.track_state import LinkCandidates


@dataclass(frozen=True)
class TrackedFrame:
    """The m observations of one frame, at `(yx_um + drift_um) / pixel_size_um` in the image."""

    track_id: Ints  # (m,), from 1
    parent_id: Ints  # (m,)
    detection_index: Ints  # (m,) into the detections of the frame
    yx_um: Floats  # (m, 2)
    drift_um: Floats  # (2,) the displacement of the dish since the first usable frame
    usable: bool  # False for a frame without cells, which changes no track


class Tracker:
    """Call `track_frame` for each frame in chronological order, and skip missing frames."""

    def __init__(
        self,
        *,
        pixel_size_um: float,
        cell_diameter_um: float,
        interval_s: float,
        linker: LinkerName = DEFAULT_LINKER,
    ) -> None:
        self._pixel_size_um, self._interval_s = pixel_size_um, interval_s
        self._diameter_px = cell_diameter_um / pixel_size_um
        self._linker = Linker(method=linker, diameter=self._diameter_px, interval_s=interval_s)
        self._uses_confidence = linker != "munkres"
        self._drift = DriftEstimator(self._diameter_px)

    def track_frame(self, time_s: float, image: Image, detections: Detections) -> TrackedFrame:
        """Link the detections of the next frame.

        Parameters
        ----------
        time_s
            The time of the frame since the start of the run.
        image : (rows, columns)
        detections
            The cells of `image`, preferably including those of low confidence.

        Returns
        -------
        TrackedFrame
            The observations, drift-corrected and in micrometres.
        """
        diameter_px, time = self._diameter_px, time_s / self._interval_s
        is_confident = detections.confidence >= HIGH_CONFIDENCE
        if not is_confident.any() or is_noise(image, detections.yx[is_confident], diameter_px):
            empty = np.zeros(0, np.int64)
            drift_um = self._drift.total_px * self._pixel_size_um
            return TrackedFrame(empty, empty, empty, np.zeros((0, 2)), drift_um, usable=False)
        yx = np.asarray(detections.yx, np.float64)
        appearance = compute_appearance(image, detections, diameter_px)
        if self._uses_confidence:
            selected, confidence = np.arange(len(yx)), np.asarray(detections.confidence, np.float64)
        else:
            selected, confidence = np.flatnonzero(is_confident), np.ones(len(yx))
        # Detectors lose a cell before its centre reaches the edge.
        margin = 0.25 * diameter_px
        bounds = np.array([[margin, margin], np.subtract(image.shape, 1 + margin)])
        candidates = LinkCandidates(yx, appearance, confidence).take(selected)
        links = self._linker.link_frame(time, candidates, bounds)
        self._drift.add_frame(time, image, detections, links.steps)
        drift_um = self._drift.total_px * self._pixel_size_um
        index = selected[links.candidate_index]
        yx_um = yx[index] * self._pixel_size_um - drift_um
        return TrackedFrame(links.track_id, links.parent_id, index, yx_um, drift_um, usable=True)

    def to_checkpoint(self) -> Checkpoint:
        """Return a copy of the state, from which `restore_checkpoint` continues identically."""
        return self._linker.to_checkpoint() | self._drift.to_checkpoint()

    def restore_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Replace the state. Raises `CheckpointError` if `checkpoint` lacks a key."""
        self._linker.restore_checkpoint(checkpoint)
        self._drift.restore_checkpoint(checkpoint)
