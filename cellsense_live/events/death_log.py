"""The append-only log of the death detector, and the deaths that it implies at a frame."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from cellsense_live.core.arrays import Ints
from cellsense_live.core.deaths import NEVER, Deaths
from cellsense_live.core.records import RecordArray, StageOutput
from cellsense_live.core.tracks import Tracks

DEATH_STAGE = "death"

CONFIRMATION_S = 2700.0
"""How long the image of a rounded cell must be constant."""

LOG_DTYPE = np.dtype(
    [("track_id", "<i8"), ("frame", "<i8"), ("candidate_id", "<i8"), ("change", "<i8")]
)


class Change(IntEnum):
    """The kind of a log entry. The values are stored."""

    OCCUPIED = 0  # from `frame` on, the candidate is `track_id`, or no track if that is negative
    DIED = 1
    FOUND_DEAD = 2  # it was never seen alive, so it has no time of death
    REVOKED = 3


def resolve_deaths(outputs: Sequence[StageOutput], tracks: Tracks) -> Deaths:
    """Replay the log of one position.

    Parameters
    ----------
    outputs
        The outputs of the death stage, by ascending frame, up to the last frame of `tracks`.
    tracks
        The position's tracks. The death of any other track is omitted.

    Returns
    -------
    Deaths
        A death is dated to the track's first observation since it began to round.
    """
    log = np.concatenate([output.records for output in outputs] or [np.zeros(0, LOG_DTYPE)])
    logged_frames = np.repeat(
        np.array([output.frame for output in outputs], np.int64),
        [len(output.records) for output in outputs],
    )
    order = np.flatnonzero(log["change"] == Change.OCCUPIED)
    order = order[np.argsort(log["candidate_id"][order], kind="stable")]
    spans = log[order]
    is_first = np.diff(spans["candidate_id"], prepend=-1) != 0

    def find_frames(*changes: Change) -> Ints:
        is_selected = np.isin(log["change"], changes)
        return _look_up_frames(log[is_selected], spans["candidate_id"])

    revoked_frames = find_frames(Change.REVOKED)
    died = spans[is_first & (find_frames(Change.DIED) != NEVER) & (revoked_frames == NEVER)]
    died = died[np.isin(died["track_id"], tracks.ids)]
    track_ends = tracks.starts[np.searchsorted(tracks.ids, died["track_id"]) + 1]
    rows = np.minimum(tracks.find_rows(died["track_id"], died["frame"]), track_ends - 1)
    # Only the first death of a track counts: it can move on to the body of another cell.
    rows = np.sort(rows)
    track_ids, first = np.unique(tracks.ids[tracks.track_index[rows]], return_index=True)
    return Deaths(
        track_ids=track_ids,
        frame=tracks.frame[rows[first]],
        time_s=tracks.time_s[rows[first]],
        span_track_ids=spans["track_id"],
        first_frames=spans["frame"],
        stop_frames=np.where(np.roll(is_first, -1), NEVER, np.roll(spans["frame"], -1)),
        suspected_frames=logged_frames[order],
        confirmed_frames=find_frames(Change.DIED, Change.FOUND_DEAD),
        revoked_frames=revoked_frames,
    )


def _look_up_frames(entries: RecordArray, candidate_ids: Ints) -> Ints:
    """Return the frame of each candidate's entry, or `NEVER` if it has none."""
    frames = dict(zip(entries["candidate_id"].tolist(), entries["frame"].tolist(), strict=True))
    return np.array([frames.get(key, NEVER) for key in candidate_ids.tolist()], np.int64)
