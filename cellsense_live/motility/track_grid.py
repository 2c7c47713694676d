"""Tracks with one array slot per frame, so that a lag is an index shift and a gap is NaN."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numba import njit

from cellsense_live.core.arrays import Floats, Ints
from cellsense_live.core.tracks import Tracks


@dataclass(frozen=True)
class TrackGrid:
    """k tracks over m slots. Track i has the slots `starts[i]:starts[i + 1]`; NaN is a gap."""

    starts: Ints  # (k + 1,)
    y_um: Floats  # (m,)
    x_um: Floats  # (m,)
    time_min: Floats  # (m,)

    @classmethod
    def from_tracks(cls, tracks: Tracks) -> Self:
        """Lay out tracks with a slot for every frame from their first to their last."""
        first_frames = tracks.frame[tracks.starts[:-1]]
        starts = np.append(0, np.cumsum(tracks.frame[tracks.starts[1:] - 1] - first_frames + 1))
        slots: Ints | slice = slice(None)
        if starts[-1] > len(tracks.frame):
            slots = tracks.frame + np.repeat(starts[:-1] - first_frames, tracks.lengths)
        y_um, x_um, time_min = np.full((3, starts[-1]), np.nan)
        y_um[slots], x_um[slots] = tracks.yx_um.T
        time_min[slots] = tracks.time_s / 60
        return cls(starts, y_um, x_um, time_min)

    def __len__(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def _remaining_slots(self) -> Ints:
        remaining: Ints = self.repeat_per_slot(self.starts[1:]) - np.arange(self.starts[-1])
        return remaining

    def repeat_per_slot(self, values: np.ndarray) -> np.ndarray:
        """Broadcast (k,) per-track values to (m,) per-slot values."""
        return np.repeat(values, np.diff(self.starts))

    def shift_by_lag(self, values: Floats, lag: int) -> Floats:
        """Return, for (m,) values, the value `lag` slots later in the same track, or NaN."""
        shifted = np.empty_like(values)
        shifted[:-lag] = values[lag:]
        shifted[self._remaining_slots <= lag] = np.nan
        return shifted

    def subsample(self, max_length: int) -> "TrackGrid":
        """Keep at most `max_length` evenly spaced slots of each track."""
        last_offsets = np.diff(self.starts) - 1
        stride = last_offsets // max_length + 1
        lengths = last_offsets // stride + 1
        starts = np.append(0, np.cumsum(lengths))
        offsets = np.arange(starts[-1]) - np.repeat(starts[:-1], lengths)
        slots = np.repeat(self.starts[:-1], lengths) + offsets * np.repeat(stride, lengths)
        return TrackGrid(starts, self.y_um[slots], self.x_um[slots], self.time_min[slots])

    def find_window_starts(self, step_count: int, *, stride: int) -> Ints:
        """Return every `stride`-th slot that has `step_count` later slots in its track."""
        return np.flatnonzero(self._remaining_slots[::stride] > step_count) * stride

    def compute_velocity(self, lag: int = 1) -> tuple[Floats, Floats]:
        """Compute the velocity of the step from each slot to the one `lag` frames later.

        Parameters
        ----------
        lag
            Step length in frames.

        Returns
        -------
        vy, vx
            (m,) velocity in µm/min; NaN where either end is a gap or lies beyond the track.
        """
        vy, vx = np.full((2, len(self.y_um)), np.nan)
        _fill_velocity(self.y_um, self.x_um, self.time_min, self.starts, lag, vy, vx)
        return vy, vx

    def sum_per_track(self, values: np.ndarray) -> Floats:
        """Return the (k,) per-track sums of (m,) values that contain no NaN."""
        sums: Floats = np.add.reduceat(values, self.starts[:-1], dtype=np.float64)
        return sums

    def average_per_track(self, values: Floats) -> Floats:
        """Return the (k,) per-track means of (m,) values, ignoring NaN."""
        is_valid = ~np.isnan(values)
        return divide_or_nan(
            self.sum_per_track(np.where(is_valid, values, 0.0)), self.sum_per_track(is_valid)
        )

    def compute_centre_offsets(self) -> tuple[Floats, Floats]:
        """Return the (m,) y and x offsets, in µm, from the centroid of each slot's track."""
        y, x = (
            coordinate - self.repeat_per_slot(self.average_per_track(coordinate))
            for coordinate in (self.y_um, self.x_um)
        )
        return y, x


def divide_or_nan(numerator: np.ndarray, denominator: np.ndarray) -> Floats:
    """Return `numerator / denominator`, with NaN where `denominator` is not positive."""
    quotient: Floats = numerator / np.where(denominator > 0, denominator, np.nan)
    return quotient


def compute_norm(y: Floats, x: Floats) -> Floats:
    """Return the Euclidean norm of vectors; several times faster than `numpy.hypot`."""
    return np.sqrt(y * y + x * x)


@njit(cache=True, nogil=True, error_model="numpy")
def _fill_velocity(
    y: Floats, x: Floats, time_min: Floats, starts: Ints, lag: int, vy: Floats, vx: Floats
) -> None:
    for track in range(len(starts) - 1):
        for slot in range(starts[track], starts[track + 1] - lag):
            start, end = np.uint64(slot), np.uint64(slot + lag)
            duration_min = time_min[end] - time_min[start]
            rate = 1 / duration_min if duration_min > 0 else np.nan
            vy[start], vx[start] = (y[end] - y[start]) * rate, (x[end] - x[start]) * rate
