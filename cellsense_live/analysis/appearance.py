"""The appearance stage: image features of each tracked cell, accumulated from dosing on.

The dosing time can be annotated at any moment, so this stage reads the stored observations and
can restart without the tracking being redone.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from cellsense_live.analysis.stage import AnalysisStage
from cellsense_live.core.arrays import Checkpoint, Ints
from cellsense_live.core.fingerprint import compute_fingerprint
from cellsense_live.core.records import TRACKED, FrameResult
from cellsense_live.learn.model import Model
from cellsense_live.phenomics.accumulator import AppearanceAccumulator
from cellsense_live.phenomics.recipe import AppearanceRecipe
from cellsense_live.runs.images import FRAME_READ_ERRORS, PositionImages
from cellsense_live.store.manifest import Manifest
from cellsense_live.store.results import ResultsReader


@dataclass(frozen=True)
class AppearanceSettings:
    """The inputs of a run's image features, besides its frames and tracks."""

    recipe: AppearanceRecipe
    manifest: Manifest
    dosed_at_s: float | None
    frame_stride: int = 1
    duration_s: float = np.inf  # from dosing

    @classmethod
    def from_model(cls, model: Model, manifest: Manifest, dosed_at_s: float | None) -> Self:
        """Sample as `model` was trained: at its frame interval, and up to its last time point."""
        recipe = AppearanceRecipe.from_text(model.appearance_recipe or "")
        frame_stride = max(1, round(model.interval_s / manifest.interval_s))
        return cls(recipe, manifest, dosed_at_s, frame_stride, model.card.elapsed_s[-1])

    @property
    def max_cell_count(self) -> int:
        """The number of cells of one position that can be processed in each sampled frame."""
        return self.recipe.get_max_cell_count(
            positions=len(self.manifest.positions),
            interval_s=self.manifest.interval_s * self.frame_stride,
        )

    @property
    def fingerprint(self) -> str:
        """A checkpoint with another fingerprint is discarded."""
        return compute_fingerprint(
            recipe=self.recipe.text,
            dosed_at_s=self.dosed_at_s,
            frame_stride=self.frame_stride,
            duration_s=self.duration_s,
            max_cell_count=self.max_cell_count,
        )

    def build_accumulator(self, checkpoint: Checkpoint) -> AppearanceAccumulator:
        """Return the accumulator in the state of `checkpoint`, which may be empty."""
        return AppearanceAccumulator(
            self.recipe,
            pixel_size_um=self.manifest.pixel_size_um,
            max_cell_count=self.max_cell_count,
            state=checkpoint,
        )


class AppearanceStage(AnalysisStage[FrameResult, Checkpoint, None]):
    """Adds the cells of each sampled frame to an accumulator, whose state is the checkpoint."""

    def __init__(
        self, settings: AppearanceSettings, images: PositionImages, checkpoint: Checkpoint
    ) -> None:
        self._settings = settings
        self._images = images
        self._accumulator = settings.build_accumulator(checkpoint)
        self.last_frame = int(checkpoint["frame"]) if checkpoint else -1

    @property
    def checkpoint(self) -> Checkpoint:
        """The accumulator's state, the fingerprint of the settings and the last frame."""
        progress = {"key": np.array(self._settings.fingerprint), "frame": np.array(self.last_frame)}
        return self._accumulator.get_state() | progress

    def advance(self, frame: FrameResult, /) -> None:
        """Add the cells of `frame`, unless it is not sampled or its image is unreadable."""
        settings, (metrics, observations) = self._settings, frame
        self.last_frame = metrics.frame
        start_s = settings.dosed_at_s or 0.0
        end_s = start_s + settings.duration_s + settings.manifest.interval_s / 2
        is_sampled = start_s <= metrics.time_s < end_s and not metrics.frame % settings.frame_stride
        if not is_sampled or metrics.status != TRACKED or not len(observations):
            return

        def compute_labels() -> Ints:
            diameter_um = settings.recipe.cell_diameter_um
            return self._images.detect_cells(metrics.frame, image, diameter_um).labels

        yx_um = observations["yx_um"] + (metrics.drift_y_um, metrics.drift_x_um)
        yx_px = yx_um / settings.manifest.pixel_size_um
        try:
            image = self._images.read_frame(metrics.frame)
            self._accumulator.add_frame(image, observations["track_id"], yx_px, compute_labels)
        except FRAME_READ_ERRORS:
            return


def advance_appearance(
    settings: AppearanceSettings,
    run_directory: Path,
    position: int,
    checkpoint: Checkpoint,
    last_frame: int,
) -> Checkpoint:
    """Return a position's appearance checkpoint at `last_frame`.

    The work continues from `checkpoint` if that has the same settings and is not past
    `last_frame`, and otherwise starts from the first frame.
    """
    is_reusable = (
        checkpoint
        and checkpoint["key"] == settings.fingerprint
        and checkpoint["frame"] <= last_frame
    )
    images = PositionImages(run_directory, settings.manifest, position)
    stage = AppearanceStage(settings, images, checkpoint if is_reusable else {})
    results = ResultsReader(run_directory)
    for frame in results.read_frames(position, stage.last_frame + 1, last_frame):
        stage.advance(frame)
    return stage.checkpoint


def prepare_appearance_model(model: Model, manifest: Manifest) -> str:
    """Load, and if necessary download, the network of `model`. Return its sampling rule."""
    settings = AppearanceSettings.from_model(model, manifest, None)
    settings.build_accumulator({})
    backbone, stride = settings.recipe.backbone, settings.frame_stride
    method = backbone.name if backbone else "outline and texture"
    frequency = "in every frame" if stride == 1 else f"in one of {stride} frames"
    fallback = "are judged by motion alone" if model.method == "auto" else "get no label"
    return (
        f"The model looks at cells ({method}) {frequency}, and at no more than "
        f"{settings.max_cell_count:,} at once in each position. Where there are more, a fixed "
        "sample spread over the field is followed from the start of each track, and the rest "
        f"{fallback}."
    )
