"""Estimates the times of frames that carry none, and keeps the record of those estimates."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from cellsense_live.core.atomic_write import write_atomically
from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.migration import FORMAT_VERSION
from cellsense_live.store.journal_records import Slot

ESTIMATED_TIMES_FILE = "estimated_times.json"


class _EstimatedTimesDocument(BaseModel):
    format_version: int = FORMAT_VERSION
    frames: list[tuple[int, int, float]]  # position index, frame index, time_s


def read_estimated_times(run_directory: Path) -> dict[Slot, float]:
    """Return the time in seconds of each stored frame whose time is an estimate."""
    path = run_directory / ESTIMATED_TIMES_FILE
    if not path.is_file():
        return {}
    try:
        document = _EstimatedTimesDocument.model_validate_json(path.read_bytes())
    except ValueError:
        raise CellSenseError(
            f"{path} is damaged. Restore it from a backup, or delete it."
        ) from None
    return {(position, frame): time_s for position, frame, time_s in document.frames}


def write_estimated_times(run_directory: Path, times_s: Mapping[Slot, float]) -> None:
    """Record the estimates beside the journal, so that they survive another loss of it."""
    frames = [(*slot, time_s) for slot, time_s in sorted(times_s.items())]
    text = _EstimatedTimesDocument(frames=frames).model_dump_json()
    write_atomically(run_directory / ESTIMATED_TIMES_FILE, [text.encode()])


def estimate_start_timestamp(
    modified_timestamps: Mapping[Slot, float], times_s: Mapping[Slot, float], interval_s: float
) -> float | None:
    """Estimate when slot 0 was due from the modification times of the frames' files.

    Parameters
    ----------
    modified_timestamps
        The POSIX modification time of each frame's file.
    times_s
        The known times of frames, in seconds since the start.
    interval_s
        The spacing of the slots, in seconds.

    Returns
    -------
    float or None
        A POSIX timestamp. None if the modification times do not follow the slots, as after a
        copy that did not preserve them.
    """
    slots = list(modified_timestamps)
    if len({frame for _, frame in slots}) < 2:
        return None
    starts = np.array([modified_timestamps[slot] - slot[1] * interval_s for slot in slots])
    is_on_grid = np.abs(starts - np.median(starts)) < 0.45 * interval_s
    if is_on_grid.mean() <= 0.5:
        return None
    known_starts = [modified_timestamps[slot] - times_s[slot] for slot in slots if slot in times_s]
    if known_starts:
        return float(np.median(known_starts))
    first_position = min(position for position, _ in slots)  # it is imaged when its slot is due
    is_first = np.array([position == first_position for position, _ in slots])
    return float(np.median(starts[is_first]))


def interpolate_time_s(frame: int, times_s: Mapping[int, float], interval_s: float) -> float:
    """Return a time for `frame` between the known `times_s` of its position.

    Before the first and after the last known frame, slots are `interval_s` seconds apart.
    """
    known = {0: 0.0} | dict(times_s)
    previous = max(index for index in known if index <= frame)
    following = min((index for index in known if index > frame), default=None)
    if following is not None:
        interval_s = (known[following] - known[previous]) / (following - previous)
    return known[previous] + (frame - previous) * interval_s
