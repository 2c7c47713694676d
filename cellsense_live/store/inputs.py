"""The inputs of a run that was created from videos or track tables."""

import io
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from cellsense_live.core.atomic_write import write_atomically
from cellsense_live.core.tracks import Tracks

INPUTS_FILE = "inputs.json"
MASKS_DIRECTORY = "masks"
"""Holds the user's label masks, in the format of frames."""

_TRACKS_FILE = "tracks.npz"


class _InputRecord(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class VideoOptions(_InputRecord):
    """The arguments of `open_video` that select the planes of a video and their timing."""

    interval_s: float | None = None
    channel: str | None = None
    z: int | None = None
    time_axis: str | None = None


class VideoInput(_InputRecord):
    """One position of a file or directory."""

    path: Path
    place: int  # the index among the positions of `path`


class RunInputs(_InputRecord):
    """The video of each position, from which an interrupted import resumes."""

    videos: tuple[VideoInput, ...]
    masks: tuple[VideoInput, ...] = ()
    options: VideoOptions = VideoOptions()
    linked: bool = False  # True if frames are read from the videos and not copied into the run


def write_inputs(run_directory: Path, inputs: RunInputs) -> None:
    """Store `inputs` in the run."""
    write_atomically(run_directory / INPUTS_FILE, [inputs.model_dump_json(indent=2).encode()])


def read_inputs(run_directory: Path) -> RunInputs | None:
    """Return the inputs of the run, or None if it was not created from videos."""
    path = run_directory / INPUTS_FILE
    return RunInputs.model_validate_json(path.read_bytes()) if path.is_file() else None


def write_imported_tracks(run_directory: Path, positions: Mapping[int, Tracks]) -> None:
    """Store the tracks of a table in the run. `positions` is keyed by position index."""
    arrays: dict[str, NDArray[Any]] = {}
    for position, tracks in positions.items():
        arrays |= {
            f"{position}.ids": tracks.ids,
            f"{position}.parent_ids": tracks.parent_ids,
            f"{position}.starts": tracks.starts,
            f"{position}.frame": tracks.frame,
            f"{position}.time_s": tracks.time_s,
            f"{position}.yx_um": tracks.yx_um,
        }
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    write_atomically(run_directory / _TRACKS_FILE, [buffer.getvalue()])


def read_imported_tracks(
    run_directory: Path, positions: Iterable[int]
) -> Iterator[tuple[int, Tracks]]:
    """Yield each index in `positions` with the tracks that `write_imported_tracks` stored."""
    with np.load(run_directory / _TRACKS_FILE) as arrays:
        for position in positions:
            tracks = Tracks(
                ids=arrays[f"{position}.ids"],
                parent_ids=arrays[f"{position}.parent_ids"],
                starts=arrays[f"{position}.starts"],
                frame=arrays[f"{position}.frame"],
                time_s=arrays[f"{position}.time_s"],
                yx_um=arrays[f"{position}.yx_um"],
            )
            yield position, tracks
