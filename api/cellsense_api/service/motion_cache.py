"""An LRU cache of per-track motion summaries, each of which needs all of a position's tracks."""

import threading
from typing import TYPE_CHECKING, Any

import numpy as np
from cachetools import LRUCache

from cellsense_live.runs.reader import RunReader

if TYPE_CHECKING:
    import pandas as pd

_MAX_CACHED_TRACKS = 100_000  # about 50 MB
_MAX_CACHED_TABLES = 2_000


MotionRecord = dict[str, Any]


class MotionCache:
    """Computes and caches the motion summaries of the run that `reader` reads."""

    def __init__(self, reader: RunReader) -> None:
        self._reader, self._lock = reader, threading.Lock()
        self._tables: LRUCache[tuple[str, int, int], list[MotionRecord]] = LRUCache(
            _MAX_CACHED_TRACKS, getsizeof=_get_cache_cost
        )

    def get_records(self, position_index: int, last_frame: int) -> list[MotionRecord]:
        """Return the motion summary of each track of a position.

        Parameters
        ----------
        position_index
            The position's index in the manifest.
        last_frame
            The last frame to use. It and all earlier frames must have been analysed.

        Returns
        -------
        list of dict
            The rows of `summarise_tracks`, with `parent_id` and `quality`. Do not modify them.
        """
        # Deferred: importing pandas would delay the service's first image.
        from cellsense_live.motility.summary import summarise_tracks
        from cellsense_live.track.quality_metrics import compute_track_quality

        reader = self._reader
        cache_key = reader.results.read_version().id, position_index, last_frame
        with self._lock:
            if cache_key not in self._tables:
                tracks = reader.read_tracks(position_index).truncate_after_frame(last_frame)
                table = summarise_tracks(
                    tracks,
                    interval_s=reader.manifest.interval_s,
                    cell_diameter_um=reader.get_cell_diameter_um(position_index),
                ).assign(parent_id=tracks.parent_ids, quality=compute_track_quality(tracks))
                self._tables[cache_key] = convert_to_records(table)
            return self._tables[cache_key]


def convert_to_records(table: "pd.DataFrame") -> list[MotionRecord]:
    """Return one dictionary for each row of `table`, with None for missing values."""
    names = list(map(str, table.columns))
    rows = np.where(table.notna(), table.to_numpy(dtype=object), np.array(None)).tolist()
    return [dict(zip(names, row, strict=True)) for row in rows]


def _get_cache_cost(records: list[MotionRecord]) -> int:
    """Return the number of tracks, clipped so that every table fits and none is free."""
    return min(max(len(records), _MAX_CACHED_TRACKS // _MAX_CACHED_TABLES), _MAX_CACHED_TRACKS)
