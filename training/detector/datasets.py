"""The real images that the shipped weights learn from. All have permissive licences.

No function here reads `mcf7-brightfield-stills`, the C2C12, T98G or HSC video, or the `val` or
`test` part of any set: the reported accuracy comes from those.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from cellsense_live.core.arrays import Image, Ints
from training.detector.scenes import (
    IGNORED,
    Scene,
    assign_masks_to_centres,
    create_point_scene,
    measure_median_diameter,
)

_VALIDATION_STILLS = (5, 15, 26, 35, 43)
_FIRST_STILL = 2  # still 1 shows the field of the T98G video
_PHASE_MAP_FRAMES = range(0, 220, 10)  # the benchmark uses frames from 280 on
_BRIFISEG_VALIDATION_STRIDE = 13


def load_training_scenes(data_directory: Path) -> dict[str, list[Scene]]:
    """Return the scenes of each source, without the validation images that set the thresholds."""

    def read_points(name: str, diameter_px: float) -> dict[str, Scene]:
        return dict(_read_point_scenes(data_directory / name, diameter_px))

    still_directory = data_directory / "3t3-phase-stills" / "train"
    stills = {
        number: _read_mask_scene(
            still_directory / f"{number:02}.png", still_directory / f"{number:02}_labels.png"
        )
        for number in range(_FIRST_STILL, 46)
        if number not in _VALIDATION_STILLS
    }
    brifiseg = list(read_points("brifiseg-brightfield-stills/train", 45).values())
    del brifiseg[::_BRIFISEG_VALIDATION_STRIDE]
    phenix = read_points("phenix-brightfield-stills", 45)  # v5_dense has unreliable points
    cellapp_directory = data_directory / "cellapp-phase-stills"
    return {
        "3t3": list(stills.values()),
        "brifiseg": brifiseg,
        "u2os": list(_read_u2os(data_directory / "u2os-brightfield-stills" / "train")),
        "phenix": [phenix["v7_hoechst.png"]] * 4 + [phenix["v1_sparse.png"]],
        "oblique": list(read_points("oblique-scratch-stills", 31).values()),
        "a549": list(read_points("a549-phase-stills", 50).values()),
        "myoblast": list(read_points("myoblast-uneven-stills", 38).values()),
        "live-dead": list(_read_round_cells(data_directory / "live-dead-brightfield-crops")),
        "cellapp": [
            _read_mask_scene(path, cellapp_directory / "labels" / path.name)
            for path in sorted((cellapp_directory / "images").iterdir())
        ],
        "phase map": [_read_phase_map(data_directory, frame) for frame in _PHASE_MAP_FRAMES],
    }


def _read_intensity(path: Path) -> Image:
    pixels = cv2.imread(path, cv2.IMREAD_GRAYSCALE | cv2.IMREAD_ANYDEPTH).astype(np.float32)
    return pixels / np.median(pixels)


def _read_labels(path: Path) -> Ints:
    return cv2.imread(path, cv2.IMREAD_UNCHANGED).astype(np.int16)


def _read_mask_scene(image_path: Path, labels_path: Path) -> Scene:
    labels = _read_labels(labels_path)
    return Scene(_read_intensity(image_path), labels, measure_median_diameter(labels))


def _read_annotated_images(directory: Path) -> Iterator[tuple[str, Image, pd.DataFrame]]:
    points = pd.read_csv(directory / "points.csv")
    for path in sorted((directory / "images").iterdir()):
        yield path.name, _read_intensity(path), points[points.image == path.name]


def _read_point_scenes(directory: Path, diameter_px: float) -> Iterator[tuple[str, Scene]]:
    for name, pixels, points in _read_annotated_images(directory):
        if "class" in points:
            points = points[points["class"] != "debris"]
        yield name, create_point_scene(pixels, points[["y", "x"]].to_numpy(), diameter_px)


def _read_u2os(directory: Path) -> Iterator[Scene]:
    for name, pixels, points in _read_annotated_images(directory):
        masks = _read_labels(directory / "labels" / f"{name.rpartition('_')[0]}.png")
        centres = points[["y", "x"]].to_numpy()
        labels = assign_masks_to_centres(masks, centres)
        yield Scene(pixels, labels, measure_median_diameter(masks), centres)


def _read_round_cells(directory: Path) -> Iterator[Scene]:
    """Yield scenes in which the outline of a cell is the ellipse inside its bounding box."""
    for _, pixels, boxes in _read_annotated_images(directory):
        labels = np.zeros(pixels.shape, np.int16)
        for value, box in enumerate(boxes.itertuples(), start=1):
            cv2.ellipse(labels, ((box.x, box.y), (box.width, box.height), 0), value, cv2.FILLED)
        yield Scene(pixels, labels, measure_median_diameter(labels, default_px=20))


def _read_phase_map(data_directory: Path, frame: int) -> Scene:
    """Return optical thickness, scaled so that a thick cell is about 1."""
    directory, name = data_directory / "mdamb231-qpi-video", f"t{frame:03}.png"
    grey = cv2.imread(directory / "frames" / name, cv2.IMREAD_UNCHANGED).astype(np.float32)
    thickness = (grey - np.median(grey)) / 150
    labels = _read_labels(directory / "labels" / name)
    scene = Scene(thickness, labels, measure_median_diameter(labels), is_thickness=True)
    # The instrument outlines no cell that touches the border, and misses a few others.
    is_outlined = cv2.dilate(labels, np.ones((7, 7))) > 0
    missed = cv2.dilate(((thickness > 0.14) & ~is_outlined).view(np.uint8), np.ones((9, 9)))
    return replace(scene, labels=np.where((missed > 0) & (labels == 0), np.int16(IGNORED), labels))
