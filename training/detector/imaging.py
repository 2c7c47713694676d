"""Random optics and cameras. Images are float32, about 1 on the background."""

import cv2
import numpy as np
from numpy.random import Generator

from cellsense_live.core.arrays import Image, Ints
from cellsense_live.simulate import optics
from training.detector.artifacts import draw_debris
from training.detector.random_fields import sample_log_uniform, sample_sign, sample_smooth_noise

_MODALITIES = {"brightfield": 0.55, "phase": 0.24, "dic": 0.11, "thickness": 0.06, "drawing": 0.04}
_MARGIN_PX = 16  # the optics treat a map as periodic
_BAND_SIGMAS_PX = (0.8, 1.6, 3.2, 6.4)


def measure_contrast(image: Image) -> float:
    """Return the amplitude of the image's strong features."""
    sample = image[::4, ::4]
    return max(float(np.percentile(np.abs(sample - cv2.blur(sample, (7, 7))), 97)), 0.004)


def render_thickness(rng: Generator, thickness: Image, labels: Ints, zoom: float) -> Image:
    """Return a random microscope's image of `thickness`, whose cells are 32 * `zoom` px wide."""
    modality = rng.choice(list(_MODALITIES), p=list(_MODALITIES.values()))
    debris = draw_debris(rng, thickness.shape, zoom)
    if modality == "drawing":
        return _render_drawing(rng, labels) + rng.uniform(-0.3, 0.3) * debris
    thickness = cv2.copyMakeBorder(thickness + debris, *[_MARGIN_PX] * 4, cv2.BORDER_REFLECT)
    if modality == "brightfield":
        image = optics.brightfield(
            thickness * sample_log_uniform(rng, 0.6, 5),
            pixel_size_um=0.55 / zoom,
            defocus_um=sample_sign(rng) * sample_log_uniform(rng, 1, 28),
            aperture=rng.uniform(0.25, 0.8),
        )
        image *= np.exp(-thickness * rng.uniform(0, 0.35) * (rng.random() < 0.4))
    elif modality == "phase":
        image = optics.phase_contrast(
            thickness * sample_log_uniform(rng, 0.5, 4.5),
            halo_px=zoom * sample_log_uniform(rng, 2, 12),
            transmission=rng.uniform(0.3, 0.7) * rng.choice([1, 1, 1, -1]),
        )
    elif modality == "dic":
        shear_px, angle = sample_log_uniform(rng, 1, 8), rng.uniform(0, 2 * np.pi)
        image = optics.dic(thickness, shear_px=shear_px, angle=angle, bias=rng.uniform(0.5, 1.5))
    else:
        image = 1 + thickness * rng.choice([2.0, 2.0, -0.4])
    return image[_MARGIN_PX:-_MARGIN_PX, _MARGIN_PX:-_MARGIN_PX].astype(np.float32)


def change_transfer_function(rng: Generator, image: Image) -> Image:
    """Return a real image as another focus, condenser or contrast method would show it.

    For a thin specimen these differ by a linear filter, so each frequency band gets a random gain.
    """
    blurred = [image, *(cv2.GaussianBlur(image, (0, 0), sigma) for sigma in _BAND_SIGMAS_PX)]
    bands = [fine - coarse for fine, coarse in zip(blurred, [*blurred[1:], 1], strict=True)]
    slope = rng.normal(-0.1, 0.35)
    gains = np.exp(slope * (np.arange(len(bands)) - 1.5) + rng.normal(0, 0.2, len(bands)))
    if rng.random() < 0.12:  # far from focus, the finest bands have the opposite sign
        gains[: rng.integers(1, 3)] *= -0.6
    contrast = sum(float(gain) * band for gain, band in zip(gains, bands, strict=True))
    if rng.random() < 0.2:  # oblique light or DIC
        angle = rng.uniform(0, 2 * np.pi)
        along_y, along_x = np.gradient(blurred[rng.integers(1, 3)])
        relief = float(np.cos(angle)) * along_y + float(np.sin(angle)) * along_x
        contrast = rng.uniform(0, 1) * contrast + rng.uniform(1, 3) * relief
    if rng.random() < 0.3:  # a weaker halo
        contrast = np.where(contrast > 0, contrast * rng.uniform(0.3, 1), contrast)
    sign = -1 if rng.random() < 0.35 else 1
    return 1 + sign * contrast * min(0.25 / measure_contrast(contrast), 1)


def apply_camera(rng: Generator, image: Image) -> Image:
    """Return `image` with random blur, shading, gamma, saturation, noise and undersampling."""
    if rng.random() < 0.3:
        image = cv2.GaussianBlur(image, (0, 0), sample_log_uniform(rng, 0.4, 1.8))
    contrast = measure_contrast(image)
    if rng.random() < 0.3:  # the contrast of cells varies with their distance from focus
        gain = np.exp(rng.uniform(0, 0.5) * sample_smooth_noise(rng, image.shape, 30))
        image = 1 + (image - 1) * gain
    shading = sample_smooth_noise(rng, image.shape, sample_log_uniform(rng, 15, 120))
    image = image + sample_log_uniform(rng, 0.02, 0.5) * contrast * shading
    if rng.random() < 0.4:
        image = np.maximum(image, 0.02) ** sample_log_uniform(rng, 0.5, 1.8)
    if rng.random() < 0.1:
        image = np.minimum(image, np.median(image[::8, ::8]) + contrast * rng.uniform(0.7, 2.5))
    if rng.random() < 0.8:
        noise = sample_smooth_noise(rng, image.shape, rng.choice([0.3, 0.3, 0.6, 1.0]))
        image = image + contrast * sample_log_uniform(rng, 0.015, 0.3) * noise
    if rng.random() < 0.15:  # cells of few pixels, which the detector enlarges
        side = int(len(image) * rng.uniform(0.3, 0.8))
        coarse = cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA)
        image = cv2.resize(coarse, image.shape)
    return image.astype(np.float32, copy=False)


def _render_drawing(rng: Generator, labels: Ints) -> Image:
    """Return uniform bodies with a rim, as stained cells, beads and test images have."""
    is_rim = cv2.morphologyEx(labels, cv2.MORPH_GRADIENT, np.ones((rng.integers(2, 6),) * 2)) > 0
    interior, rim = rng.uniform(-0.5, 0.5, 2)
    rim = rim + np.sign(rim) * 0.15 if rng.random() < 0.7 else 0.0
    interior += np.sign(interior) * 0.15 * (rim == 0)
    image = np.where(is_rim, 1 + rim, 1 + interior * (labels > 0)).astype(np.float32)
    return cv2.GaussianBlur(image, (0, 0), rng.uniform(0.6, 2.2))
