"""Random values and smooth random fields for synthesis and augmentation."""

import cv2
import numpy as np
from numpy.random import Generator

from cellsense_live.core.arrays import Image


def sample_log_uniform(rng: Generator, low: float, high: float) -> float:
    """Return a value whose logarithm is uniform between those of `low` and `high`."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def sample_sign(rng: Generator) -> float:
    """Return -1 or 1 with equal probability."""
    return 1.0 if rng.random() < 0.5 else -1.0


def sample_smooth_noise(rng: Generator, shape: tuple[int, ...], sigma_px: float) -> Image:
    """Return float32 noise of unit variance with a correlation length of about `sigma_px`."""
    step = max(sigma_px / 1.5, 1)
    padding = 3 if step > 1 else 0
    coarse = rng.standard_normal([int(length / step) + padding for length in shape], np.float32)
    coarse = cv2.GaussianBlur(coarse, (0, 0), sigma_px / step)
    return cv2.resize(coarse / coarse.std(), shape[::-1], interpolation=cv2.INTER_CUBIC)
