"""The deaths in one position, and the observations that show dead cells."""

from dataclasses import dataclass

import numpy as np

from cellsense_live.core.arrays import Bools, Floats, Ints
from cellsense_live.core.tracks import Tracks

NEVER = 2**31 - 1
"""The frame number of something that has not happened."""


@dataclass(frozen=True)
class Deaths:
    """d confirmed deaths, and s spans of frames in which a track showed a possibly dead cell."""

    track_ids: Ints  # (d,) ascending
    frame: Ints  # (d,) when the cell began to round
    time_s: Floats  # (d,)
    span_track_ids: Ints  # (s,)
    first_frames: Ints  # (s,)
    stop_frames: Ints  # (s,) exclusive
    suspected_frames: Ints  # (s,) this and the following are the frames at which it became known
    confirmed_frames: Ints  # (s,)
    revoked_frames: Ints  # (s,)

    def find_dead_or_dying(self, tracks: Tracks) -> Bools:
        """Mark the n observations of dead and unconfirmed cells, back to their rounding."""
        stop_frames = np.where(self.revoked_frames == NEVER, self.stop_frames, 0)
        return self._mark_observations(tracks, self.first_frames, stop_frames)

    def find_known_dead(self, tracks: Tracks, *, include_unconfirmed: bool = False) -> Bools:
        """Mark the n observations of cells that were known to be dead at that frame."""
        known_frames = self.suspected_frames if include_unconfirmed else self.confirmed_frames
        return self._mark_observations(
            tracks,
            np.maximum(self.first_frames, known_frames),
            np.minimum(self.stop_frames, self.revoked_frames),
        )

    def _mark_observations(self, tracks: Tracks, first_frames: Ints, stop_frames: Ints) -> Bools:
        is_valid = (first_frames < stop_frames) & np.isin(self.span_track_ids, tracks.ids)
        row_count = len(tracks.frame)
        if not is_valid.any():
            return np.zeros(row_count, bool)
        frames = np.array([first_frames[is_valid], stop_frames[is_valid]])
        starts, stops = tracks.find_rows(self.span_track_ids[is_valid], frames)
        changes = np.bincount(starts, None, row_count + 1) - np.bincount(stops, None, row_count + 1)
        return np.cumsum(changes[:-1]) > 0
