"""Observations in a file's own units, and their conversion to calibrated tracks."""

from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
from natsort import natsorted

from cellsense_live.core.arrays import Floats, Ints
from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.tracks import NO_PARENT, Tracks
from cellsense_live.sources.units import require_calibration

MAX_FRAME = 1_000_000

_MIN_STEPS_FOR_STRIDE = 4


@dataclass(frozen=True)
class TrackTable:
    """Calibrated tracks by position name. `pixel_size_um` is 1 if the file gives only lengths."""

    positions: dict[str, Tracks]
    pixel_size_um: float
    interval_s: float
    wells: dict[str, str] = field(default_factory=dict)  # by position name, where stated
    conditions: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class RawObservations:
    """Observations in any order, with the units and calibration that their file states."""

    source: str
    position_names: list[str]
    position_index: Ints  # (n,) indices into position_names
    track_id: Ints  # (n,)
    parent_id: Ints  # (n,)
    frame: Ints  # (n,)
    yx: Floats  # (n, 2)
    um_per_unit: float | None = None  # length of one unit of yx; None if unknown
    units_per_pixel: float | None = 1.0  # None if yx is a length and the pixel size is unknown
    time_s: Floats | None = None  # (n,)
    wells: dict[str, str] = field(default_factory=dict)  # by position name, where stated
    conditions: dict[str, str] = field(default_factory=dict)


def get_stated_calibration(observations: RawObservations) -> tuple[float | None, float | None]:
    """Return the pixel size in µm and the interval in seconds that a file states, or None."""
    return _get_stated_pixel_size_um(observations), _estimate_interval_s(observations)


def calibrate_observations(
    observations: RawObservations, pixel_size_um: float | None, interval_s: float | None
) -> TrackTable:
    """Convert observations to tracks in µm and seconds.

    If only every k-th frame occurs, frames are renumbered and the interval is multiplied by k.

    Parameters
    ----------
    observations : RawObservations
        The rows of one file.
    pixel_size_um, interval_s : float or None
        User-specified calibration, which overrides the file's.

    Returns
    -------
    TrackTable
        Positions in natural sort order.

    Raises
    ------
    CellSenseError
        If there are no observations, a frame is out of range or calibration is missing.
    """
    if not len(observations.frame):
        raise CellSenseError(
            f"{observations.source} has no row with both x and y. Export the tracks again."
        )
    if observations.frame.min() < 0 or observations.frame.max() > MAX_FRAME:
        raise CellSenseError(
            f"{observations.source} has frames from {observations.frame.min()} to "
            f"{observations.frame.max()}. "
            f"Expected 0 to {MAX_FRAME:,}: check which column is the frame number."
        )
    observations = sort_observations(observations)[0]
    um_per_unit, units_per_pixel = observations.um_per_unit, observations.units_per_pixel
    pixel_um, step_s = require_calibration(
        observations.source,
        pixel_size_um or _get_stated_pixel_size_um(observations),
        interval_s or _estimate_interval_s(observations),
    )
    scale = pixel_um / units_per_pixel if units_per_pixel else um_per_unit or 1
    time_s = (
        observations.frame * step_s
        if interval_s or observations.time_s is None
        else observations.time_s
    )
    yx_um = observations.yx * scale
    stride = _detect_frame_stride(observations.frame)
    frame = observations.frame // stride if stride > 1 else observations.frame

    position_index, track_id = observations.position_index, observations.track_id
    parent_id = observations.parent_id
    bounds = np.searchsorted(position_index, np.arange(len(observations.position_names) + 1))
    positions = {}
    for name, (start, end) in zip(observations.position_names, pairwise(bounds), strict=True):
        if start < end:
            rows = slice(start, end)
            starts = np.append(0, np.flatnonzero(np.diff(track_id[rows])) + 1)
            positions[name] = _clear_invalid_parents(
                Tracks(
                    ids=track_id[rows][starts].astype(np.int64),
                    parent_ids=parent_id[rows][starts].astype(np.int64),
                    starts=np.append(starts, end - start),
                    frame=np.asarray(frame[rows], np.int64),
                    time_s=np.asarray(time_s[rows], np.float64),
                    yx_um=yx_um[rows],
                )
            )
    return TrackTable(
        {name: positions[name] for name in natsorted(positions)},
        pixel_um,
        step_s * stride,
        observations.wells,
        observations.conditions,
    )


def select_rows(observations: RawObservations, rows: Ints) -> RawObservations:
    """Return the observations at the indices `rows`, shape (n_selected,), in that order."""
    arrays: dict[str, Any] = {
        name: values.take(rows, axis=0)
        for name, values in vars(observations).items()
        if isinstance(values, np.ndarray)
    }
    return replace(observations, **arrays)


def sort_observations(observations: RawObservations) -> tuple[RawObservations, Ints]:
    """Sort observations by position, track and frame.

    Parameters
    ----------
    observations : RawObservations
        n rows in any order.

    Returns
    -------
    observations : RawObservations
        The sorted rows. Equal rows keep their order.
    order : ndarray of int, shape (n,)
        The original index of each.
    """
    order = _sort_rows(observations.position_index, observations.track_id, observations.frame)
    if order is None:
        return observations, np.arange(len(observations.frame))
    return select_rows(observations, order), order


def _sort_rows(position_index: Ints, track_id: Ints, times: Floats | Ints) -> Ints | None:
    """Return the stable order by position, track and time, or None if that is the rows' order."""
    is_ordered = times[1:] >= times[:-1]
    for key in (track_id, position_index):
        is_ordered = (key[1:] > key[:-1]) | ((key[1:] == key[:-1]) & is_ordered)
    if is_ordered.all():
        return None
    # NumPy sorts 16-bit keys by radix, in linear time.
    keys = [
        (key - key.min()).astype(np.uint16)
        if key.dtype.kind == "i" and np.ptp(key) < 1 << 16
        else key
        for key in (times, track_id, position_index)
    ]
    return np.lexsort(keys)


def find_consecutive_rows(
    position_index: Ints, track_id: Ints, times: Floats | Ints
) -> tuple[Ints, Ints]:
    """Find each pair of consecutive observations of one track.

    Parameters
    ----------
    position_index, track_id : ndarray of int, shape (n,)
        Together they identify each observation's track.
    times : ndarray, shape (n,)
        Frame numbers or times, in any unit.

    Returns
    -------
    previous_rows, next_rows : ndarray of int, shape (n_steps,)
        Row indices of the earlier and the later observation.
    """
    order = _sort_rows(position_index, track_id, times)
    order = np.arange(len(times)) if order is None else order
    is_same_track = (np.diff(track_id[order]) == 0) & (np.diff(position_index[order]) == 0)
    return order[:-1][is_same_track], order[1:][is_same_track]


def _get_stated_pixel_size_um(observations: RawObservations) -> float | None:
    um_per_unit = observations.um_per_unit
    return um_per_unit and um_per_unit * (observations.units_per_pixel or 1 / um_per_unit)


def _detect_frame_stride(frame: Ints) -> int:
    """Return k if only every k-th frame was tracked; otherwise every step would span a gap."""
    steps = np.diff(np.flatnonzero(np.bincount(frame)))
    return int(np.gcd.reduce(steps)) if len(steps) >= _MIN_STEPS_FOR_STRIDE else 1


def _estimate_interval_s(observations: RawObservations) -> float | None:
    if observations.time_s is None:
        return None
    previous_rows, next_rows = find_consecutive_rows(
        observations.position_index, observations.track_id, observations.frame
    )
    steps_s = (observations.time_s[next_rows] - observations.time_s[previous_rows]) / (
        observations.frame[next_rows] - observations.frame[previous_rows]
    )
    if not (steps_s > 0).any():
        return None
    if (steps_s <= 0).any():
        row = next_rows[np.argmax(steps_s <= 0)]
        raise CellSenseError(
            f"{observations.source}: time does not increase in track "
            f"{observations.track_id[row]} at frame {observations.frame[row]}. "
            "Correct it, or pass --interval-s to count time by frames."
        )
    return float(f"{np.median(steps_s):.9g}")


def _clear_invalid_parents(tracks: Tracks) -> Tracks:
    """Clear parent IDs that mean "no parent": 0, or a track that does not start earlier."""
    if (tracks.parent_ids != NO_PARENT).any():
        first_frames = tracks.frame[tracks.starts[:-1]]
        parent_indices = np.searchsorted(tracks.ids, tracks.parent_ids).clip(max=len(tracks) - 1)
        parent_exists = tracks.ids[parent_indices] == tracks.parent_ids
        is_valid = np.where(
            parent_exists, first_frames[parent_indices] < first_frames, tracks.parent_ids > 0
        )
        tracks.parent_ids[~is_valid] = NO_PARENT
    return tracks
