"""The frames at which snapshots are made, and the order in which they are made."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cellsense_live.store.results import SnapshotKey

SNAPSHOT_INTERVAL_FRAMES = 5
LAST_EVENLY_SPACED_FRAME = 750  # 12.5 hours at one frame a minute


class DueSnapshot(NamedTuple):
    """A snapshot to make. Unless it is `kept`, the next one replaces it."""

    frame: int
    kept: bool


def iter_retained_frames(last_frame: int) -> Iterator[int]:
    """Yield the frames up to `last_frame` whose snapshots are kept.

    The cost of a snapshot is proportional to the length of the tracks. The spacing therefore
    doubles with the length of a long run, which keeps the total cost linear in its frame count.
    """
    frame, step = 0, SNAPSHOT_INTERVAL_FRAMES
    while frame <= last_frame:
        yield frame
        if frame >= LAST_EVENLY_SPACED_FRAME * step // SNAPSHOT_INTERVAL_FRAMES:
            step *= 2
        frame += step


def select_next_snapshot(
    stored_keys: Sequence[SnapshotKey],
    input_fingerprint: str,
    *,
    complete_frame: int,
    final_frame: int | None,
    may_skip_ahead: bool = True,
) -> DueSnapshot | None:
    """Choose the snapshot to make next.

    Parameters
    ----------
    stored_keys
        The stored snapshots, by ascending frame.
    input_fingerprint
        The current fingerprint. Snapshots with another one are out of date.
    complete_frame
        The frame up to which every position is tracked.
    final_frame
        The last frame of any position if no more are expected for now, else None.
    may_skip_ahead
        Kept snapshots build on one another, so they are made in order. If True, the newest
        snapshot, which is the one displayed, is refreshed before an outdated history is redone.

    Returns
    -------
    DueSnapshot or None
        None if all snapshots are current.
    """
    current_frames = {
        key.frame for key in stored_keys if key.kept and key.input_fingerprint == input_fingerprint
    }
    due_frame = next(
        (frame for frame in iter_retained_frames(complete_frame) if frame not in current_frames),
        None,
    )
    if stored_keys and (may_skip_ahead or due_frame is None):
        displayed = stored_keys[-1]
        is_lagging = complete_frame - displayed.frame >= SNAPSHOT_INTERVAL_FRAMES and (
            due_frame is None or due_frame <= displayed.frame
        )
        if displayed.input_fingerprint != input_fingerprint or is_lagging:
            return DueSnapshot(max(displayed.frame, complete_frame), kept=False)
    if due_frame is not None:
        return DueSnapshot(due_frame, kept=True)
    if final_frame is None or final_frame in current_frames:
        return None
    last_written = max(stored_keys, key=lambda key: key.revision, default=None)
    if last_written and last_written.frame == final_frame:
        return None
    return DueSnapshot(final_frame, kept=False)
