"""The image features of a study's recordings: computed on first use, and cached on disk."""

import io
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cellsense_live.analysis.appearance import AppearanceSettings, advance_appearance
from cellsense_live.analysis.worker_pool import WorkerPool
from cellsense_live.core.arrays import Checkpoint
from cellsense_live.core.atomic_write import write_atomically
from cellsense_live.core.cache import get_cache_directory
from cellsense_live.core.field_of_view import AppearanceFeatures
from cellsense_live.core.fingerprint import compute_fingerprint
from cellsense_live.core.progress import ProgressCallback
from cellsense_live.core.study import Recording
from cellsense_live.detect.frames import validate_frame
from cellsense_live.phenomics.backbones import get_crops_per_minute
from cellsense_live.phenomics.crops import estimate_polarity
from cellsense_live.phenomics.network import cache_custom_backbone, open_backbone
from cellsense_live.phenomics.recipe import AppearanceMeasure, AppearanceRecipe
from cellsense_live.runs.detector_weights import get_required_weights
from cellsense_live.runs.images import FRAME_READ_ERRORS, PositionImages, open_video_input
from cellsense_live.runs.reader import RunReader

_SHAPE_CROPS_PER_MINUTE = 10_000
_MAX_POLARITY_POSITIONS = 15
_SOFTWARE_VERSION = version("cellsense-live")


class ImagedRecording(NamedTuple):
    """A recording, and the run and position index that hold its images."""

    recording: Recording
    run: RunReader
    position: int


class StudyAppearance:
    """Computes image features for all recordings of a study, with one shared recipe.

    Parameters
    ----------
    recordings
        The recordings that have images.
    measure, backbone
        The kind of features, and the name or file of the network that computes them.
    scheduler
        The address of a Dask scheduler, or None to work in local threads.
    progress
        Called as recordings are finished.
    """

    def __init__(
        self,
        recordings: Sequence[ImagedRecording],
        measure: AppearanceMeasure,
        backbone: str | Path,
        scheduler: str | None,
        progress: ProgressCallback,
    ) -> None:
        self._recordings = recordings
        self._measure = measure
        self._backbone = backbone
        self._scheduler = scheduler
        self._progress = progress

    def attach_features(self, imaged: ImagedRecording) -> Recording:
        """Return the recording with an `appearance_at` that computes features when called."""
        return replace(imaged.recording, appearance_at=partial(self._get_features, imaged))

    @cached_property
    def _recipe(self) -> AppearanceRecipe:
        backbone = None
        if self._measure != "shape":
            cache_custom_backbone(network := open_backbone(self._backbone))
            backbone = network.backbone
        median_um = np.median([imaged.recording.cell_diameter_um for imaged in self._recordings])
        diameter_um = float(f"{median_um:.2g}")  # so that one more dish seldom changes the recipe
        ordered = sorted(self._recordings, key=lambda item: (item.run.directory, item.position))
        sample = ordered[:: len(ordered) // _MAX_POLARITY_POSITIONS + 1]
        polarity = np.median([_estimate_recording_polarity(item, diameter_um) for item in sample])
        crop_rate = get_crops_per_minute(backbone) if backbone else _SHAPE_CROPS_PER_MINUTE
        return AppearanceRecipe(
            measure=self._measure,
            backbone=backbone,
            cell_diameter_um=diameter_um,
            dark_cells=bool(polarity < 0),
            crops_per_minute=crop_rate,
        )

    def _get_features(self, imaged: ImagedRecording, time_s: float) -> AppearanceFeatures:
        elapsed_s = time_s - (imaged.recording.dosed_at_s or 0)
        entry = _AppearanceCacheEntry(self._recipe, imaged, elapsed_s)
        if not entry.path.exists():
            # Training requests every recording at this elapsed time, so all run in parallel now.
            self._compute_missing(
                [_AppearanceCacheEntry(self._recipe, item, elapsed_s) for item in self._recordings]
            )
        return entry.settings.build_accumulator(_read_checkpoint(entry.path)).get_features()

    def _compute_missing(self, entries: list["_AppearanceCacheEntry"]) -> None:
        missing, done_counter = [entry for entry in entries if not entry.path.exists()], count(1)
        with WorkerPool(self._scheduler) as workers:

            def compute_entry(entry: _AppearanceCacheEntry) -> None:
                entry.compute_checkpoint(workers)
                self._progress("Describing cells", next(done_counter), len(missing))

            try:
                workers.map(compute_entry, missing)
            finally:
                open_video_input.cache_clear()  # Windows cannot move or delete an open file


class _AppearanceCacheEntry:
    """The cached checkpoint of one recording, `elapsed_s` after dosing."""

    def __init__(self, recipe: AppearanceRecipe, imaged: ImagedRecording, elapsed_s: float) -> None:
        recording, self._run, self._position = imaged
        self.settings = AppearanceSettings(recipe, self._run.manifest, recording.dosed_at_s)
        end_s = (recording.dosed_at_s or 0) + elapsed_s + recording.interval_s / 2
        tracks = recording.tracks
        self._last_frame = int(tracks.frame[tracks.time_s < end_s].max(initial=-1))
        fingerprint = compute_fingerprint(
            software=_SOFTWARE_VERSION,
            results_id=self._run.results.read_version().id,  # identifies frames and tracks
            position=self._position,
            settings=self.settings.fingerprint,
            detector_weights=get_required_weights(self._run.manifest),  # shapes need outlines
        )
        self.path = get_cache_directory() / "appearance" / fingerprint / f"{self._last_frame}.npz"

    def compute_checkpoint(self, workers: WorkerPool) -> None:
        """Continue from the latest earlier entry, so that ascending times cost a single pass."""
        directory = self.path.parent
        cached_frames = [int(path.stem) for path in directory.glob("*.npz")]
        earlier = [frame for frame in cached_frames if frame < self._last_frame]
        checkpoint = workers.run_task(
            advance_appearance,
            self.settings,
            self._run.directory,
            self._position,
            _read_checkpoint(directory / f"{max(earlier)}.npz") if earlier else {},
            self._last_frame,
        )
        np.savez(buffer := io.BytesIO(), allow_pickle=False, **checkpoint)
        directory.mkdir(parents=True, exist_ok=True)
        write_atomically(self.path, [buffer.getvalue()])


def _read_checkpoint(path: Path) -> Checkpoint:
    with np.load(path) as archive:
        return dict(archive)


def _estimate_recording_polarity(imaged: ImagedRecording, diameter_um: float) -> float:
    recording, run, position = imaged
    first_frame = int(recording.tracks.frame.min()) if len(recording.tracks) else 0
    try:
        image = PositionImages(run.directory, run.manifest, position).read_frame(first_frame)
    except FRAME_READ_ERRORS:
        return 0.0
    diameter_px = diameter_um / run.manifest.pixel_size_um
    return estimate_polarity(validate_frame(image), diameter_px=diameter_px)
