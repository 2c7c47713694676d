"""Training batches. Each depends only on the seed and its step, so training resumes exactly."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from numpy.random import Generator

from cellsense_live.core.arrays import Floats, Image
from cellsense_live.detect.maps import NOMINAL_DIAMETER_PX, SCALE_DIAMETERS_PX
from training.detector import cultures
from training.detector.crops import Crop, sample_crop
from training.detector.random_fields import sample_log_uniform
from training.detector.scenes import Scene
from training.detector.targets import compute_scale_targets, compute_targets

SceneSources = Mapping[str, Sequence[Scene]]

SOURCE_WEIGHTS = {
    "3t3": 19,
    "brifiseg": 18,
    "u2os": 15,
    "phenix": 5,
    "oblique": 4,
    "cellapp": 3.5,
    "a549": 2,
    "live-dead": 2,
    "myoblast": 1.5,
    "phase map": 1.5,
    "pasted 3t3": 4,
    "pasted u2os": 2.5,
    "pasted phase map": 2.5,
    "spread": 4.5,
    "sheet": 6,
    "dish": 5,
    "empty": 2,
}
_DIAMETER_LOG_SD = 0.24  # users state diameters loosely


def add_synthetic_scenes(real: SceneSources, scene_count: int, seed: int) -> SceneSources:
    """Return `real` and `scene_count` scenes of each synthetic source."""
    cutouts = {
        name: [cutout for scene in real[name] for cutout in cultures.extract_cutouts(scene)]
        for name in ("3t3", "u2os", "phase map")
    }
    synthesizers = {
        "sheet": cultures.synthesize_sheet,
        "dish": cultures.synthesize_dish,
        "spread": partial(cultures.synthesize_spread_culture, cutouts=cutouts["3t3"]),
    } | {
        f"pasted {name}": partial(
            cultures.synthesize_pasted_culture,
            cutouts=cutouts[name],
            is_thickness=real[name][0].is_thickness,
        )
        for name in cutouts
    }
    rng = np.random.default_rng(seed)
    with ProcessPoolExecutor() as executor:
        results = {
            name: executor.map(synthesize, rng.spawn(scene_count), chunksize=16)
            for name, synthesize in synthesizers.items()
        }
        synthetic = {name: list(scenes) for name, scenes in results.items()}
    return {**real, **synthetic, "empty": [cultures.create_empty_scene()]}


def create_detection_sample(rng: Generator, scene: Scene) -> tuple[Image, Floats, Image]:
    """Return a crop near the nominal scale, its target maps, and its foreground classes."""
    factor = np.exp(np.clip(rng.normal(0.03, _DIAMETER_LOG_SD), -0.55, 0.65))
    crop = _sample_crop_with_cells(rng, scene, float(NOMINAL_DIAMETER_PX * factor), mirror=False)
    return crop.pixels[None], compute_targets(crop), crop.foreground[None]


def create_scale_sample(rng: Generator, scene: Scene) -> tuple[Image, Floats]:
    """Return a crop at any scale, and the scale network's target."""
    smallest_px, largest_px = SCALE_DIAMETERS_PX[[0, -1]]
    margin = 4 if rng.random() < 0.5 else 1.1
    diameter_px = sample_log_uniform(rng, smallest_px / margin, largest_px * margin)
    crop = _sample_crop_with_cells(rng, scene, diameter_px, mirror=True)
    return crop.pixels[None], compute_scale_targets(crop)


def _sample_crop_with_cells(
    rng: Generator, scene: Scene, diameter_px: float, *, mirror: bool
) -> Crop:
    """Return a crop, with a second attempt if the first is background only."""
    crop = sample_crop(rng, scene, diameter_px, mirror=mirror)
    return crop if crop.labels.any() else sample_crop(rng, scene, diameter_px, mirror=mirror)


class BatchDataset:
    """A map-style dataset whose item i is the batch of step i."""

    def __init__(
        self,
        sources: SceneSources,
        create_sample: Callable[[Generator, Scene], tuple[Image, ...]],
        batch_size: int,
        seed: Sequence[int],
    ) -> None:
        self._sources, self._create_sample = list(sources.values()), create_sample
        self._batch_size, self._seed = batch_size, seed
        weights = np.array([SOURCE_WEIGHTS[name] for name in sources])
        self._probabilities = weights / weights.sum()

    def __getitem__(self, step: int) -> list[Image]:
        rng = np.random.default_rng([*self._seed, step])
        samples = []
        for source in rng.choice(len(self._sources), self._batch_size, p=self._probabilities):
            scenes = self._sources[source]
            samples.append(self._create_sample(rng, scenes[rng.integers(len(scenes))]))
        return [np.stack(arrays) for arrays in zip(*samples, strict=True)]
