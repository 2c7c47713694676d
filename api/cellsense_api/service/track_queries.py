"""Reads that the routes for tracks, clusters and annotations share."""

from typing import Annotated, NamedTuple

from fastapi import Path

from cellsense_api.service.errors import NotFoundError
from cellsense_api.service.state import RunContext
from cellsense_live.core.records import Snapshot
from cellsense_live.core.tracks import Tracks
from cellsense_live.runs.reader import RunReader

TrackIdParameter = Annotated[int, Path(ge=0, le=2**53)]


class SnapshotSelection(NamedTuple):
    """A snapshot, with the item counts of the selected positions, by position index."""

    snapshot: Snapshot
    track_counts: dict[int, int]
    cluster_counts: dict[int, int]


def select_snapshot(
    run: RunContext, position_name: str | None, frame: int | None
) -> SnapshotSelection | None:
    """Select the snapshot and the positions that a list request covers.

    Parameters
    ----------
    run
        The run.
    position_name
        One position, or None for all.
    frame
        The last snapshot at or before this frame is used. None selects the latest.

    Returns
    -------
    SnapshotSelection or None
        None if there is no such snapshot.
    """
    results, selected_index = run.reader.results, run.get_position_index(position_name)
    snapshot = results.read_snapshot() if frame is None else results.read_snapshot(frame)
    if snapshot is None:
        return None
    selection = SnapshotSelection(snapshot, {}, {})
    for index, counts in results.count_tracks_and_clusters(snapshot.frame).items():
        if position_name is None or index == selected_index:
            selection.track_counts[index], selection.cluster_counts[index] = counts
    return selection


def read_track(reader: RunReader, position_index: int, track_id: int) -> Tracks:
    """Return only the track `track_id` of a position. Raise `NotFoundError` if it has none."""
    tracks = reader.read_tracks(position_index)
    if track_id not in tracks.ids:
        position_name = reader.position_names[position_index]
        raise NotFoundError(f"Position {position_name} has no track {track_id}.")
    return tracks.select_tracks(tracks.ids == track_id)
