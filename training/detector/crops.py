"""Randomly warped and augmented crops of a scene."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from cellsense_live.core.arrays import Floats, Image, Ints
from cellsense_live.detect.maps import NOMINAL_DIAMETER_PX
from cellsense_live.detect.scaling import standardize_contrast
from training.detector import artifacts, imaging
from training.detector.random_fields import sample_sign, sample_smooth_noise
from training.detector.scenes import BACKGROUND, Scene

CROP_PX = 224
_SHAPE = (CROP_PX, CROP_PX)
_GRID = np.indices(_SHAPE, np.float32) - (CROP_PX - 1) / 2
_EMPTY_SCENE_ARTIFACT_RATE = 4.0


@dataclass(frozen=True)
class Crop:
    """A network input and the annotations of `scene`, warped alike. See `Scene` for the fields."""

    scene: Scene
    zoom: float  # crop pixels for each pixel of the scene
    pixels: Image
    labels: Ints
    depth_px: Image
    foreground: Image
    centres: Floats | None
    is_visible: Image  # 0 outside the scene and under opaque artifacts


def sample_crop(rng: Generator, scene: Scene, diameter_px: float, *, mirror: bool = False) -> Crop:
    """Return a random crop in which the typical cell is `diameter_px` wide.

    Beyond the scene the crop is zero, like a padded frame, or the scene's reflection if `mirror`.
    """
    step = scene.diameter_px / diameter_px
    y, x, centres = _sample_warp(rng, scene, step, diameter_px / NOMINAL_DIAMETER_PX)
    border = cv2.BORDER_REFLECT if mirror else cv2.BORDER_CONSTANT

    def warp_nearest(plane: Image) -> Image:
        return cv2.remap(plane, x, y, cv2.INTER_NEAREST, None, border)

    level = int(np.clip(np.ceil(np.log2(step / 1.6)), 0, len(scene.pyramid) - 1))
    level_x, level_y = ((axis + 0.5) / 2**level - 0.5 for axis in (x, y))
    interpolation = cv2.INTER_CUBIC if rng.random() < 0.4 else cv2.INTER_LINEAR
    image = cv2.remap(
        scene.pyramid[level], level_x, level_y, interpolation, None, cv2.BORDER_REFLECT
    )
    labels, depth_px = warp_nearest(scene.labels), warp_nearest(scene.depth_px)
    is_inside = depth_px > 0
    if not mirror and rng.random() < 0.15:  # frames are padded below and on the right
        is_inside[CROP_PX - rng.integers(32) :] = is_inside[:, CROP_PX - rng.integers(32) :] = False
    image, is_hidden = _augment_image(rng, scene, image, labels, diameter_px / NOMINAL_DIAMETER_PX)
    is_visible = is_inside & ~is_hidden
    pixels = standardize_contrast(image) * np.float32(rng.lognormal(0, 0.35)) * is_inside
    foreground = np.where(is_visible, warp_nearest(scene.foreground), np.uint8(BACKGROUND))
    return Crop(
        scene,
        1 / step,
        pixels,
        labels * is_visible,
        depth_px,
        foreground,
        centres,
        is_visible.view(np.uint8),
    )


def _sample_warp(
    rng: Generator, scene: Scene, step: float, zoom: float
) -> tuple[Image, Image, Floats | None]:
    """Return the scene coordinates of each crop pixel, and the scene's centres in the crop."""
    angle = rng.uniform(0, 360) if rng.random() < 0.6 else 90 * rng.integers(4)
    stretch = rng.lognormal(0, 0.12)
    linear = cv2.getRotationMatrix2D((0, 0), float(angle), step)[:, :2]
    linear = linear * (stretch, sample_sign(rng) / stretch)
    size = np.array(scene.labels.shape)
    max_shift = np.maximum(size - 0.85 * CROP_PX * step, 0.1 * size) / 2
    origin = size / 2 + rng.uniform(-max_shift, max_shift)
    amplitude_px = min(zoom, 1.5) * rng.uniform(0, 3)
    bend = amplitude_px * np.stack([sample_smooth_noise(rng, _SHAPE, 22) for _ in range(2)])
    v, u = _GRID + bend
    (a, b), (c, d) = linear.tolist()
    y, x = a * v + b * u + float(origin[0]), c * v + d * u + float(origin[1])
    if scene.centres is None:
        return y, x, None
    centres = unbent = (scene.centres - origin) @ np.linalg.inv(linear).T + (CROP_PX - 1) / 2
    for _ in range(3):  # fixed-point iteration inverts the smooth displacement
        centres = unbent - bend[:, *np.clip(np.rint(centres), 0, CROP_PX - 1).astype(int).T].T
    return y, x, centres


def _augment_image(
    rng: Generator, scene: Scene, image: Image, labels: Ints, zoom: float
) -> tuple[Image, Image]:
    if scene.is_thickness:
        image = imaging.render_thickness(rng, image, labels, zoom)
    elif rng.random() < 0.6:
        image = imaging.change_transfer_function(rng, image)
    rate = 1.0 if labels.any() else _EMPTY_SCENE_ARTIFACT_RATE
    image = artifacts.add_transparent_artifacts(
        rng, image, imaging.measure_contrast(image), zoom, rate
    )
    if scene.is_thickness or rng.random() < 0.85:
        image = imaging.apply_camera(rng, image)
    return artifacts.add_opaque_artifacts(rng, image, rate)
