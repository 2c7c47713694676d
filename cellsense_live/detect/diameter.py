"""Estimate the cell diameter from images.

The scale network classifies the diameter of the cells at each location, within two octaves. It runs
on an image pyramid, and the classes of all levels add up to one histogram of diameters. The
estimate is the geometric mean of its mode and the median size of the cells detected at that scale.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import softmax

from cellsense_live.core.arrays import Floats, Image
from cellsense_live.core.detections import HIGH_CONFIDENCE
from cellsense_live.detect.frames import validate_frame
from cellsense_live.detect.inference import run_network
from cellsense_live.detect.maps import NOMINAL_DIAMETER_PX, SCALE_DIAMETERS_PX, SCALE_STRIDE_PX
from cellsense_live.detect.mosaic import sample_active_tiles
from cellsense_live.detect.scaling import rescale_image, standardize_contrast
from cellsense_live.detect.specifications import NETWORKS
from cellsense_live.detect.weight_files import SCALE_WEIGHTS

TYPICAL_DIAMETER_UM = 22.0

_ZOOMS = 2.0 ** np.arange(2, -4, -1)
_CLASSES_PER_OCTAVE = (len(SCALE_DIAMETERS_PX) - 1) // 2
_DIAMETERS_PX = (SCALE_DIAMETERS_PX[0] / _ZOOMS[0]) * 2 ** (
    np.arange((len(_ZOOMS) + 1) * _CLASSES_PER_OCTAVE + 1) / _CLASSES_PER_OCTAVE
)
_TILE_PX = 192  # of the scaled image, like the next
_MIN_SIDE_PX = 32
_MIN_CELL_PROBABILITY = 0.3
_ENLARGEMENT, _MAX_ENLARGEMENT_COUNT, _MIN_COVERAGE_GAIN = 1.7, 2, 1.3
_MIN_SHEET_COVERAGE = 0.3
_FALLBACK_DIAMETERS_PX = (14.0, 22.0, 35.0, 55.0, 87.0)
_CERTAINTY_RANGE = (0.8, 1.0)  # confidences between which a cell counts from 0 to 1
_MIN_DIAMETER_PX = 4.0
_PRIOR_LOG_SD = 0.7


def estimate_diameter(frames: Iterable[Image], pixel_size_um: float | None = None) -> float | None:
    """Estimate the diameter of the disc with a typical cell's area.

    Parameters
    ----------
    frames : iterable of (rows, columns) arrays
        A few frames at one magnification, with cells of about 7 to 300 px.
    pixel_size_um : float, optional
        If known, it makes diameters that are implausible for a cultured cell less likely.

    Returns
    -------
    float or None
        The diameter in pixels, or None if no frame shows a cell.
    """
    validated = [validate_frame(frame) for frame in frames]
    mode_px = _classify_diameter(validated, pixel_size_um)
    if mode_px is None:
        return None
    trial = _run_trial(validated, mode_px)
    if not trial.is_convincing:  # debris dominates the histogram of a nearly empty field
        trials = (_run_trial(validated, diameter_px) for diameter_px in _FALLBACK_DIAMETERS_PX)
        trial = max(trials, key=lambda trial: (trial.is_convincing, trial.coverage))
    # So can small round objects that lie on a sheet of large flat cells.
    for _ in range(_MAX_ENLARGEMENT_COUNT):
        larger = _run_trial(validated, _ENLARGEMENT * trial.diameter_px)
        if larger.coverage < max(_MIN_COVERAGE_GAIN * trial.coverage, _MIN_SHEET_COVERAGE):
            break
        trial = larger
    if not trial.is_convincing:
        return None
    return round(max(math.sqrt(trial.diameter_px * trial.median_size_px), _MIN_DIAMETER_PX), 1)


class _Trial(NamedTuple):
    """What a network detects in samples of the frames at one assumed diameter."""

    diameter_px: float
    coverage: float  # the area fraction of the cells, weighted by confidence
    median_size_px: float
    is_convincing: bool  # some cells have a confidence that debris does not reach


def _run_trial(frames: Sequence[Image], diameter_px: float) -> _Trial:
    """Return the general network's trial or, if that is not convincing, the phase network's."""
    tile_px = round(_TILE_PX * diameter_px / NOMINAL_DIAMETER_PX)
    samples = [sample_active_tiles(frame, tile_px) for frame in frames]
    trials = []
    for network in (NETWORKS["general"], NETWORKS["phase"]):
        coverage, certain_count, sizes_px = 0.0, 0.0, list[float]()
        for sample in samples:
            output = network.apply(sample, diameter_px, HIGH_CONFIDENCE, sample.size)
            confidence, size_px = output.cells.confidence, output.cells.size_px
            coverage += float(confidence**3 @ size_px**2) / output.pixels.size / len(samples)
            certain_count += np.sum(np.interp(confidence, _CERTAINTY_RANGE, (0, 1)) ** 2)
            sizes_px.extend(size_px * output.scaled.step.mean())
        median_size_px = float(np.median(sizes_px)) if sizes_px else 0.0
        trials.append(_Trial(diameter_px, coverage, median_size_px, bool(certain_count >= 1)))
        if trials[-1].is_convincing:
            return trials[-1]
    return trials[0]


def _classify_diameter(frames: Sequence[Image], pixel_size_um: float | None) -> float | None:
    """Return the mode of the scale network's histogram, or None if that is empty."""
    histogram = np.zeros(len(_DIAMETERS_PX))
    for frame in frames:
        for level, zoom in enumerate(_ZOOMS):
            if min(frame.shape) * zoom >= _MIN_SIDE_PX:
                first = level * _CLASSES_PER_OCTAVE
                histogram[first : first + len(SCALE_DIAMETERS_PX)] += _classify_level(frame, zoom)
    if not histogram.any():
        return None
    score = gaussian_filter1d(histogram, 1.0, mode="constant")
    if pixel_size_um:
        log_ratio = np.log(_DIAMETERS_PX * pixel_size_um / TYPICAL_DIAMETER_UM)
        score *= np.exp(-(log_ratio**2) / (2 * _PRIOR_LOG_SD**2)) + 0.02
    is_near_mode = np.abs(np.arange(len(score)) - score.argmax()) <= _CLASSES_PER_OCTAVE // 2
    log_diameter = np.average(np.log(_DIAMETERS_PX), weights=histogram * is_near_mode)
    return float(np.exp(log_diameter))


def _classify_level(frame: Image, zoom: float) -> Floats:
    """Return for each of SCALE_DIAMETERS_PX the area fraction that has such cells at `zoom`."""
    sample = sample_active_tiles(frame, round(_TILE_PX / zoom))
    pixels = standardize_contrast(rescale_image(sample, zoom).pixels)
    height, width = (-(-length // SCALE_STRIDE_PX) for length in pixels.shape)
    probabilities = softmax(run_network(SCALE_WEIGHTS, pixels)[:, :height, :width], axis=0)[1:]
    cell_probability = probabilities.sum(axis=0)
    weights = np.where(cell_probability > _MIN_CELL_PROBABILITY, cell_probability, 0)
    return np.asarray((probabilities * weights).mean(axis=(1, 2)))
