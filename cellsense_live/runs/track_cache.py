"""An incremental, size-limited cache of the tracks in a run's results."""

from collections import OrderedDict
from threading import Lock
from typing import NamedTuple

import numpy as np

from cellsense_live.core.records import FrameResult
from cellsense_live.core.tracks import Tracks
from cellsense_live.store.results import ResultsReader


class _CacheEntry(NamedTuple):
    results_id: str
    last_frame: int
    tracks: Tracks


class TrackCache:
    """Thread-safe cache that evicts the least recently read position first.

    Parameters
    ----------
    results
        The results to read from.
    max_observations
        Limit over all positions. The position that was read last is always retained.
    """

    def __init__(self, results: ResultsReader, max_observations: int) -> None:
        self._results = results
        self._max_observations = max_observations
        self._entries: OrderedDict[int, _CacheEntry] = OrderedDict()
        self._observation_count = 0
        self._lock = Lock()

    def read_tracks(self, position: int) -> Tracks:
        """Return all tracks of a position index, reading only frames that are not cached."""
        results_id = self._results.read_version().id
        entry = self._entries.get(position)
        if entry is None or entry.results_id != results_id:
            entry = _CacheEntry(results_id, -1, Tracks.empty())
        if frames := self._results.read_frames(position, entry.last_frame + 1):
            tracks = entry.tracks.append_frames(_convert_frames_to_tracks(frames))
            entry = _CacheEntry(results_id, frames[-1].metrics.frame, tracks)
        self._insert_entry(position, entry)
        return entry.tracks

    def _insert_entry(self, position: int, entry: _CacheEntry) -> None:
        with self._lock:
            if replaced := self._entries.pop(position, None):
                self._observation_count -= len(replaced.tracks.frame)
            self._entries[position] = entry
            self._observation_count += len(entry.tracks.frame)
            while self._observation_count > self._max_observations and len(self._entries) > 1:
                _, evicted = self._entries.popitem(last=False)
                self._observation_count -= len(evicted.tracks.frame)


def _convert_frames_to_tracks(frames: list[FrameResult]) -> Tracks:
    observations = np.concatenate([frame.observations for frame in frames])
    counts = [len(frame.observations) for frame in frames]
    area_um2 = np.float32(np.pi / 4) * observations["size_um"] ** 2
    return Tracks.from_observations(
        observations["track_id"],
        np.repeat([frame.metrics.frame for frame in frames], counts),
        np.repeat([frame.metrics.time_s for frame in frames], counts),
        observations["yx_um"],
        observations["parent_id"],
        None if np.isnan(area_um2).any() else area_um2,
    )
