"""Images with known cells that the detector never learned from, and how detections are scored."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import tifffile
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from benchmarks.timing import DATA_DIRECTORY
from cellsense_live.core.arrays import Floats, Image, Ints
from cellsense_live.core.detections import Detections
from cellsense_live.detect.masks import cells_from_labels
from cellsense_live.simulate import optics
from cellsense_live.simulate.dish import Dish, DishSettings

HELD_OUT_PHASE_MAPS = range(280, 360, 10)
_MARGIN_PX = 30  # the optics treat a map as periodic


@dataclass(frozen=True)
class Example:
    """An image, its true centres, the diameter that a user would give, and any true mask."""

    image: Image
    yx: Floats
    diameter_px: float
    labels: Ints | None = None

    @classmethod
    def from_labels(cls, image: Image, labels: Ints, diameter_px: float) -> "Example":
        return cls(image, cells_from_labels(labels).yx, diameter_px, labels)


def match_centres(yx: Floats, example: Example) -> tuple[Ints, Ints]:
    """Return the indices of detected and true centres, matched within half a diameter."""
    distance = cdist(yx, example.yx) / (example.diameter_px / 2)
    detected, true = linear_sum_assignment(np.where(distance <= 1, distance, 1e6))
    is_match = distance[detected, true] <= 1
    return detected[is_match], true[is_match]


def compute_f1(results: Iterable[tuple[Floats, Example]]) -> float:
    """Return F1 over all cells of all pairs of detected centres and their example."""
    counts = [
        (len(match_centres(yx, example)[0]), len(yx) + len(example.yx)) for yx, example in results
    ]
    match_count, total_count = np.sum(counts, axis=0)
    return float(2 * match_count / total_count)


def compute_mask_ious(detections: Detections, example: Example) -> Floats:
    """Return for each matched cell its IoU with the true mask that it overlaps best."""
    true_count = int(example.labels.max()) + 1
    pair_indices = detections.labels.ravel() * true_count + example.labels.ravel()
    intersection = np.bincount(pair_indices, minlength=(len(detections) + 1) * true_count)
    intersection = intersection.reshape(-1, true_count)
    union = intersection.sum(axis=1, keepdims=True) + intersection.sum(axis=0) - intersection
    ious = intersection / np.maximum(union, 1)
    return ious[match_centres(detections.yx, example)[0] + 1, 1:].max(axis=1)


def load_point_set(name: str, diameter_px: float) -> Iterator[Example]:
    """Yield the images of a directory with `images` and `points.csv`."""
    points = pd.read_csv(DATA_DIRECTORY / name / "points.csv")
    for path in sorted((DATA_DIRECTORY / name / "images").iterdir()):
        yx = points.loc[points.image == path.name, ["y", "x"]].to_numpy()
        yield Example(read_image(path), yx, diameter_px)


def load_3t3() -> Iterator[Example]:
    for path in sorted((DATA_DIRECTORY / "3t3-phase-stills" / "val").glob("??.png")):
        labels = read_image(path.with_stem(f"{path.stem}_labels"))
        yield Example.from_labels(read_image(path), labels, 41)


def load_t98g(frame_step: int = 4) -> Iterator[Example]:
    for path in sorted((DATA_DIRECTORY / "t98g-phase-video").glob("*.tif"))[::frame_step]:
        labels = read_image(DATA_DIRECTORY / "t98g-reference-masks" / f"{path.stem}.png")
        yield Example.from_labels(tifffile.imread(path), labels, 70)


def load_c2c12(frame_step: int = 2) -> Iterator[Example]:
    truth = pd.read_csv(DATA_DIRECTORY / "c2c12-phase-video" / "truth.csv")
    paths = sorted((DATA_DIRECTORY / "c2c12-phase-video" / "frames").iterdir())
    for frame, path in list(enumerate(paths))[::frame_step]:
        yield Example(read_image(path), truth.loc[truth.frame == frame, ["y", "x"]].to_numpy(), 28)


REAL_SETS: dict[str, Callable[[], Iterator[Example]]] = {
    "U2OS": partial(load_point_set, "u2os-brightfield-stills/val", 74),
    "BriFiSeg": partial(load_point_set, "brifiseg-brightfield-stills/test", 45),
    "MCF-7": partial(load_point_set, "mcf7-brightfield-stills/test", 75),
    "3T3": load_3t3,
    "C2C12": load_c2c12,
    "T98G": load_t98g,
}


def tile_examples(examples: Iterable[Example], shape: tuple[int, int]) -> Example:
    """Return a frame of `shape`, filled with `examples` in turn at one brightness."""
    examples = list(examples)
    tile_shape = np.min([example.image.shape for example in examples], axis=0)
    grid = -(-np.array(shape) // tile_shape)
    image, centres = np.empty(grid * tile_shape, np.uint8), []
    for index, grid_index in enumerate(np.ndindex(*grid)):
        example, origin = examples[index % len(examples)], tile_shape * grid_index
        tile = example.image[: tile_shape[0], : tile_shape[1]]
        image[*map(slice, origin, origin + tile_shape)] = np.clip(
            tile + (120 - np.median(tile)), 0, 255
        )
        centres.append(example.yx[(example.yx < tile_shape).all(axis=1)] + origin)
    yx = np.concatenate(centres)
    image = image[: shape[0], : shape[1]].copy()
    return Example(image, yx[(yx < shape).all(axis=1)], examples[0].diameter_px)


def render_phase_maps(mode: str, frames: Iterable[int] = HELD_OUT_PHASE_MAPS) -> Iterator[Example]:
    """Yield real cancer cells through simulated optics; brightfield alternates sides of focus."""
    for index, frame in enumerate(frames):
        grey, labels = (
            read_image(DATA_DIRECTORY / "mdamb231-qpi-video" / part / f"t{frame:03}.png")
            for part in ("frames", "labels")
        )
        phase = np.pad(grey.astype(np.float32) / 60, _MARGIN_PX, mode="reflect")
        if mode == "brightfield":
            light = optics.brightfield(phase, pixel_size_um=0.65, defocus_um=12 * (-1) ** index)
        elif mode == "DIC":
            light = optics.dic(phase, shear_px=1.5, angle=index)
        else:
            light = 0.3 + phase / 3
        light = light[_MARGIN_PX:-_MARGIN_PX, _MARGIN_PX:-_MARGIN_PX]
        noise = np.random.default_rng(frame).normal(0, 1.5, light.shape)
        yield Example.from_labels(np.clip(100 * light + noise, 0, 255).astype(np.uint8), labels, 26)


def render_dishes(seeds: Iterable[int] = range(3), **settings: object) -> Iterator[Example]:
    """Yield a simulated dish for each seed, two hours after seeding."""
    defaults = {"shape_px": (1024, 1024), "pixel_size_um": 0.65, "cells": 300}
    for seed in seeds:
        dish = Dish(DishSettings.model_validate({**defaults, "seed": seed, **settings}))
        dish.advance_to(7200)
        diameter_px = dish.settings.cell_diameter_um / dish.settings.pixel_size_um
        yield Example(dish.render(), dish.yx_px[dish.in_view], diameter_px, dish.labels())


def read_image(path: Path) -> Image:
    return np.asarray(cv2.imread(str(path), cv2.IMREAD_UNCHANGED))
