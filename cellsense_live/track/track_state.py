"""The linker's inputs and per-track state, as column arrays."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cellsense_live.core.arrays import Floats, Ints
from cellsense_live.core.checkpoints import checkpoint_field
from cellsense_live.core.tracks import NO_PARENT
from cellsense_live.track.appearance import SIZE

TENTATIVE_ID = 0  # the ID of a track that is not yet confirmed
VELOCITY_RATE = 0.3


class ColumnArrays:
    """Base of dataclasses whose fields are all arrays with one row per item."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def take(self, rows: Ints) -> Self:
        """Return a copy of the given `rows`."""
        return type(self)(*[column.take(rows, axis=0) for column in vars(self).values()])

    def concatenate(self, *others: "ColumnArrays") -> Self:
        """Return these rows followed by those of `others`."""
        parts = [vars(part).values() for part in (self, *others)]
        return type(self)(*map(np.concatenate, zip(*parts, strict=True))) if others else self


@dataclass
class LinkCandidates(ColumnArrays):
    """m detections of one frame."""

    yx: Floats  # (m, 2)
    appearance: Floats  # (m, f); f is 0 if only positions are known
    confidence: Floats  # (m,)

    @classmethod
    def from_positions(cls, yx: Floats) -> Self:
        """Create candidates at `yx` (m, 2), with confidence 1 and no appearance."""
        return cls(yx, np.zeros((len(yx), 0)), np.ones(len(yx)))


@dataclass
class ActiveTracks(ColumnArrays):
    """n tracks that can still be linked.

    Time is in frame intervals, and motion is relative to the translation common to all cells.
    """

    ids: Ints = checkpoint_field("open_ids")
    parent_ids: Ints = checkpoint_field("open_parent_ids")
    # (n, 2) the last observed position, plus the common translation since.
    yx: Floats = checkpoint_field("open_yx")
    # (n, 2) the last displacement per interval, and its running mean.
    last_step: Floats = checkpoint_field("open_last_step")
    velocity: Floats = checkpoint_field("open_velocity")
    # The squared prediction error, relative to that of the population.
    relative_variance: Floats = checkpoint_field("open_restlessness")
    # (n, f) the running mean of the appearance features.
    appearance: Floats = checkpoint_field("open_looks")
    # The size in `appearance` with a lag of a few frames, and the decaying maximum of roundness.
    lagged_size: Floats = checkpoint_field("open_former_size")
    peak_roundness: Floats = checkpoint_field("open_roundest")
    # The running mean of the detection confidence.
    confidence: Floats = checkpoint_field("open_belief")
    first_time: Floats = checkpoint_field("open_first_seen")
    last_time: Floats = checkpoint_field("open_last_seen")
    observation_count: Ints = checkpoint_field("open_sightings")
    # Frames since the last observation, and those of them with another cell at `yx`.
    miss_count: Ints = checkpoint_field("open_misses")
    occluded_count: Ints = checkpoint_field("open_hidden")

    @classmethod
    def from_candidates(cls, time: float, cells: LinkCandidates) -> Self:
        """Start a tentative track at each of `cells`."""
        n = len(cells)
        return cls(
            ids=np.full(n, TENTATIVE_ID),
            parent_ids=np.full(n, NO_PARENT),
            yx=cells.yx.copy(),
            last_step=np.zeros((n, 2)),
            velocity=np.zeros((n, 2)),
            relative_variance=np.full(n, 1.5),
            appearance=cells.appearance.copy(),
            lagged_size=cells.appearance[:, SIZE].copy() if cells.appearance.size else np.zeros(n),
            peak_roundness=np.zeros(n),
            confidence=cells.confidence.copy(),
            first_time=np.full(n, float(time)),
            last_time=np.full(n, float(time)),
            observation_count=np.ones(n, np.int64),
            miss_count=np.zeros(n, np.int64),
            occluded_count=np.zeros(n, np.int64),
        )
