"""The detection stage: a journal row in, the frame's image and detections out."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cellsense_live.analysis.diameter import DiameterEstimator
from cellsense_live.analysis.stage import AnalysisStage
from cellsense_live.core.arrays import Checkpoint, Image
from cellsense_live.core.detections import HIGH_CONFIDENCE, Detections
from cellsense_live.core.methods import NetworkName
from cellsense_live.detect.frames import validate_frame
from cellsense_live.detect.selection import select_network
from cellsense_live.runs.images import FRAME_READ_ERRORS, PositionImages
from cellsense_live.store.journal import STORED, JournalRow
from cellsense_live.store.manifest import Manifest

_NETWORK_KEY = "detection.network"
_STORED_NETWORKS: tuple[NetworkName | None, ...] = (None, "general", "phase", "compact")
_NETWORK_CHECK_INTERVAL = 30  # frames


class DetectedFrame(NamedTuple):
    """One frame with its detections."""

    row: JournalRow
    image: Image  # (rows, columns)
    detections: Detections
    cell_diameter_um: float | None  # None until a frame has shown a cell


class DetectionStage(AnalysisStage[JournalRow, Checkpoint, DetectedFrame | None]):
    """Detects cells, and estimates their diameter from the first frames unless it is given.

    The network is selected on the first frame with cells. A specialist is checked again at
    intervals, since cells may spread, and is replaced for good if it misses cells.

    Parameters
    ----------
    run_directory, manifest
        The run.
    rows
        The rows of one position that `advance` will receive, in order. Each frame is detected in
        the background while the caller links the one before it.
    checkpoint
        The position's tracking checkpoint; empty at the start.
    """

    def __init__(
        self,
        run_directory: Path,
        manifest: Manifest,
        rows: Sequence[JournalRow],
        checkpoint: Checkpoint,
    ) -> None:
        self._images = PositionImages(run_directory, manifest, rows[0].position)
        given_um = manifest.analysis.cell_diameter_um
        self._diameter = DiameterEstimator(given_um, manifest.pixel_size_um, checkpoint)
        self._next_rows = {
            row.frame: next_row
            for row, next_row in pairwise(row for row in rows if row.status == STORED)
        }
        self._executor = ThreadPoolExecutor(1)
        self._prefetched: dict[tuple[int, NetworkName | None], Future[DetectedFrame]] = {}
        self._network = _STORED_NETWORKS[
            checkpoint[_NETWORK_KEY].item() if _NETWORK_KEY in checkpoint else 0
        ]
        self._pixel_size_um = manifest.pixel_size_um

    @property
    def checkpoint(self) -> Checkpoint:
        """The diameter estimates and the selected network."""
        return self._diameter.checkpoint | {
            _NETWORK_KEY: np.array(_STORED_NETWORKS.index(self._network))
        }

    def advance(self, row: JournalRow, /) -> DetectedFrame | None:
        """Detect the cells of the frame of `row`. Return None if it is missing or damaged."""
        if row.status != STORED:
            return None
        try:
            if self._diameter.is_final:
                detected = self._detect_with_prefetch(row)
            else:
                detected = self._detect_and_estimate_diameter(row)
        except FRAME_READ_ERRORS:
            return None
        detections = detected.detections
        if detections.network and (detections.confidence >= HIGH_CONFIDENCE).any():
            self._network = detections.network
        return detected

    def _detect_and_estimate_diameter(self, row: JournalRow) -> DetectedFrame:
        image, network = self._images.read_frame(row.frame), self._network
        detections = self._images.detect_cells(row.frame, image, None, network)
        if self._diameter.add_estimate(detections):
            diameter_um = self._diameter.diameter_um
            detections = self._images.detect_cells(row.frame, image, diameter_um, network)
        return DetectedFrame(row, image, detections, self._diameter.diameter_um)

    def _detect_with_prefetch(self, row: JournalRow) -> DetectedFrame:
        future = self._prefetched.pop((row.frame, self._network), None)
        future = future or self._executor.submit(self._detect, row, self._network)
        self._prefetched.clear()
        if next_row := self._next_rows.get(row.frame):
            prefetch = self._executor.submit(self._detect, next_row, self._network)
            self._prefetched[next_row.frame, self._network] = prefetch
        return future.result()

    def _detect(self, row: JournalRow, network: NetworkName | None) -> DetectedFrame:
        image, diameter_um = self._images.read_frame(row.frame), self._diameter.diameter_um
        if network and diameter_um and row.frame % _NETWORK_CHECK_INTERVAL == 0:
            diameter_px = diameter_um / self._pixel_size_um
            network = select_network(validate_frame(image), diameter_px, current=network)
        detections = self._images.detect_cells(row.frame, image, diameter_um, network)
        return DetectedFrame(row, image, detections, diameter_um)
