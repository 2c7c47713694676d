"""The tracks of one position, as flat arrays."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cellsense_live.core.arrays import Bools, Floats, Ints

NO_PARENT = -1


@dataclass(frozen=True)
class Tracks:
    """k tracks with n observations in total, sorted by track ID and then by frame.

    Track i has the observations `starts[i]:starts[i + 1]`, at least one. A frame in which a cell
    was not detected has no row. Positions are drift-corrected.
    """

    ids: Ints  # (k,)
    parent_ids: Ints  # (k,), NO_PARENT if no division was detected
    starts: Ints  # (k + 1,)
    frame: Ints  # (n,)
    time_s: Floats  # (n,), since the start of the run
    yx_um: Floats  # (n, 2)
    area_um2: Floats | None = None  # (n,); None for tracks without images

    @classmethod
    def from_observations(
        cls,
        track_id: Ints,
        frame: Ints,
        time_s: Floats,
        yx_um: Floats,
        parent_id: Ints | None = None,
        area_um2: Floats | None = None,
    ) -> Self:
        """Group n observations, in any order, into tracks.

        Parameters
        ----------
        track_id, frame, time_s : (n,)
        yx_um : (n, 2)
        parent_id : (n,), optional
            NO_PARENT if omitted.
        area_um2 : (n,), optional
        """
        order = np.lexsort((frame, track_id))
        sorted_ids = np.asarray(track_id, np.int64)[order]
        first = np.flatnonzero(np.diff(sorted_ids, prepend=sorted_ids[:1] - 1))
        parents = np.full(len(first), NO_PARENT) if parent_id is None else parent_id[order[first]]
        return cls(
            ids=sorted_ids[first],
            parent_ids=np.asarray(parents, np.int64),
            starts=np.append(first, len(order)),
            frame=np.asarray(frame, np.int64)[order],
            time_s=np.asarray(time_s, np.float64)[order],
            yx_um=np.asarray(yx_um, np.float64).reshape(-1, 2)[order],
            area_um2=None if area_um2 is None else area_um2[order],
        )

    @classmethod
    def empty(cls) -> Self:
        """Return an instance with no tracks."""
        no_ids = np.empty(0, np.int64)
        return cls.from_observations(no_ids, no_ids, np.empty(0), np.empty((0, 2)))

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def lengths(self) -> Ints:
        """(k,) the observation count of each track."""
        return np.diff(self.starts)

    @property
    def track_index(self) -> Ints:
        """(n,) the index into `ids` of each observation's track."""
        return np.repeat(np.arange(len(self)), self.lengths)

    @property
    def duration_s(self) -> Floats:
        """(k,) the time from the first to the last observation."""
        return self.time_s[self.starts[1:] - 1] - self.time_s[self.starts[:-1]]

    def find_rows(self, track_ids: Ints, frames: Ints) -> Ints:
        """Return the row of each track's first observation from a frame on, or the row after it.

        All `track_ids` are in `ids`, and they broadcast with `frames`, which are below 2**31.
        """
        keys = (np.searchsorted(self.ids, track_ids) << 32) + frames
        return np.asarray(np.searchsorted((self.track_index << 32) + self.frame, keys))

    def select_observations(self, keep: Bools) -> "Tracks":
        """Return the observations where `keep` (n,) is True; empty tracks are dropped."""
        if keep.all():
            return self
        counts = np.add.reduceat(keep, self.starts[:-1], dtype=np.int64)
        is_nonempty = counts > 0
        return Tracks(
            ids=self.ids[is_nonempty],
            parent_ids=self.parent_ids[is_nonempty],
            starts=np.concatenate([[0], np.cumsum(counts[is_nonempty])]),
            frame=self.frame[keep],
            time_s=self.time_s[keep],
            yx_um=np.compress(keep, self.yx_um, axis=0),
            area_um2=None if self.area_um2 is None else self.area_um2[keep],
        )

    def select_tracks(self, keep: Bools) -> "Tracks":
        """Return the tracks where `keep` (k,) is True."""
        return self.select_observations(np.repeat(keep, self.lengths))

    def truncate_after_frame(self, frame: int) -> "Tracks":
        """Return the observations up to and including `frame`."""
        return self.select_observations(self.frame <= frame)

    def append_frames(self, later: "Tracks") -> "Tracks":
        """Merge in `later`, whose frames all follow these, in linear time."""
        if not len(self) or not len(later):
            return self if len(self) else later
        ids = np.union1d(self.ids, later.ids)
        parent_ids = np.empty_like(ids)
        lengths = np.zeros_like(ids)
        for part in (later, self):
            indices = np.searchsorted(ids, part.ids)
            parent_ids[indices] = part.parent_ids
            lengths[indices] += part.lengths
        ends = self.starts[np.searchsorted(self.ids, later.ids, side="right")]
        rows = np.repeat(ends, later.lengths)
        flat_rows = np.repeat(2 * rows, 2)
        return Tracks(
            ids=ids,
            parent_ids=parent_ids,
            starts=np.concatenate([[0], np.cumsum(lengths)]),
            frame=np.insert(self.frame, rows, later.frame),
            time_s=np.insert(self.time_s, rows, later.time_s),
            yx_um=np.insert(self.yx_um.ravel(), flat_rows, later.yx_um.ravel()).reshape(-1, 2),
            area_um2=None
            if self.area_um2 is None or later.area_um2 is None
            else np.insert(self.area_um2, rows, later.area_um2),
        )
