"""From a network's maps to cells: each pixel near a centre votes for the position of that centre.

A cell whose centre is hard to locate has a low, wide peak, but as many votes as any other. So the
confidence is the fraction of a full Gaussian's mass that agrees on one position, and the centre is
the mean of those votes. Lengths in this module are in map pixels unless named `_px`.
"""

import math
from dataclasses import dataclass, replace

import cv2
import numba
import numpy as np
from scipy.spatial import KDTree

from cellsense_live.core.arrays import Bools, Floats, Ints
from cellsense_live.core.detections import HIGH_CONFIDENCE
from cellsense_live.detect.maps import CENTRE_SIGMA, MAP_DIAMETER
from cellsense_live.detect.peaks import add_vote, find_peaks

_FULL_MASS = 2 * np.pi * CENTRE_SIGMA**2
_MIN_LOGIT = -4.0
_WINDOW_RADIUS = 5
_BANDWIDTH = 1.3
_MIN_SEPARATION = 2.0


@dataclass(frozen=True)
class Candidates:
    """n possible cells, in pixels of the network's input. The fields are those of `Detections`."""

    yx: Floats
    confidence: Floats
    size_px: Floats
    roundness: Floats

    @property
    def doubt(self) -> float:
        """0 if every candidate is certain, and towards 1 if none is."""
        return float(self.confidence @ (1 - self.confidence) / max(self.confidence.sum(), 1e-9))

    def select_where(self, keep: Bools) -> "Candidates":
        """Return the cells where `keep` (n,) is True."""
        return Candidates(
            self.yx[keep], self.confidence[keep], self.size_px[keep], self.roundness[keep]
        )

    def suppress_border(self, shape: tuple[int, ...], margin_px: float) -> "Candidates":
        """Return the cells with a confidence that falls linearly to 0 at the image's border."""
        distance_px = np.minimum(self.yx, np.subtract(shape, 1) - self.yx).min(axis=1)
        return replace(self, confidence=self.confidence * np.clip(distance_px / margin_px, 0, 1))


def count_votes(maps: Floats, stride_px: int, threshold_mass: float) -> Candidates:
    """Return the cells in `maps`, in row-major order.

    `threshold_mass` is the fraction of a full Gaussian that gives HIGH_CONFIDENCE.
    """
    accumulator = cv2.GaussianBlur(_accumulate_votes(maps), (3, 3), 0.7)
    _, seeds = find_peaks(accumulator, threshold=0.12, spacing=1)
    modes = _find_modes(maps, seeds)
    confidence = np.interp(modes[:, 2], [0, threshold_mass, 1], [0, HIGH_CONFIDENCE, 1])
    is_kept = _suppress_non_maxima(modes[:, :2], modes[:, 2])
    modes = modes[is_kept]
    return Candidates(
        yx=stride_px * modes[:, :2] + (stride_px - 1) / 2,
        confidence=confidence[is_kept],
        size_px=stride_px * MAP_DIAMETER * np.exp(modes[:, 3]),
        roundness=np.clip(modes[:, 4], 0, 1),
    )


def _suppress_non_maxima(yx: Floats, score: Floats) -> Bools:
    """Return False for each point that has one of a higher `score` within _MIN_SEPARATION."""
    tree = KDTree(yx, balanced_tree=False)
    pairs: Ints = tree.query_pairs(_MIN_SEPARATION, output_type="ndarray")
    first, second = pairs.T
    is_kept = np.ones(len(yx), bool)
    is_kept[np.where(score[first] < score[second], first, second)] = False
    return is_kept


@numba.njit(cache=True, nogil=True)
def _accumulate_votes(maps: Floats) -> Floats:
    _, rows, columns = maps.shape
    accumulator = np.zeros((rows, columns), np.float32)
    for row in range(rows):
        for column in range(columns):
            if maps[0, row, column] > _MIN_LOGIT:
                weight = 1 / (1 + np.exp(-maps[0, row, column]))
                y = min(max(row + maps[1, row, column], 0), rows - 1)
                x = min(max(column + maps[2, row, column], 0), columns - 1)
                add_vote(accumulator, y, x, weight)
    return accumulator


@numba.njit(cache=True, nogil=True)
def _find_modes(maps: Floats, seeds: Floats) -> Floats:
    """Return (n, 5) y, x, mass fraction, log size and roundness, by mean shift from each seed."""
    _, rows, columns = maps.shape
    modes = np.zeros((len(seeds), 5))
    for index in range(len(seeds)):
        y, x = seeds[index]
        top, left = round(y) - _WINDOW_RADIUS, round(x) - _WINDOW_RADIUS
        for _ in range(2):
            mass, sum_y, sum_x, sum_size, sum_roundness = 1e-9, 0.0, 0.0, 0.0, 0.0
            for row in range(max(top, 0), min(top + 2 * _WINDOW_RADIUS + 1, rows)):
                for column in range(max(left, 0), min(left + 2 * _WINDOW_RADIUS + 1, columns)):
                    if maps[0, row, column] > _MIN_LOGIT:
                        dy, dx = row + maps[1, row, column] - y, column + maps[2, row, column] - x
                        distance = (dy * dy + dx * dx) / (2 * _BANDWIDTH**2)
                        weight = 1 / ((1 + np.exp(-maps[0, row, column])) * (1 + distance**3))
                        mass += weight
                        sum_y += weight * dy
                        sum_x += weight * dx
                        sum_size += weight * maps[3, row, column]
                        sum_roundness += weight * maps[4, row, column]
            y, x = y + sum_y / mass, x + sum_x / mass
        full_mass = _FULL_MASS * _get_mass_inside(y, rows) * _get_mass_inside(x, columns)
        modes[index] = y, x, mass / full_mass, sum_size / mass, sum_roundness / mass
    return modes


@numba.njit(cache=True, nogil=True)
def _get_mass_inside(centre: float, length: int) -> float:
    """Return the fraction of a Gaussian at `centre` that lies on an axis of this `length`."""
    margin = max(min(centre, length - 1 - centre) + 0.5, 0.0)
    return 0.5 + 0.5 * math.erf(margin / (CENTRE_SIGMA * math.sqrt(2)))
