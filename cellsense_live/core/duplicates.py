"""Recognition of a recording by its content, whatever its name, track IDs or length."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from cellsense_live.core.arrays import Bools
from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.study import Recording
from cellsense_live.core.tracks import Tracks

RecordingSignature = list[tuple[float, float, float]]
"""A few observations of a recording, as (frame, y_um, x_um) in ascending frames."""

_SAMPLED_FRAMES = np.unique(np.geomspace(1, 2**15, 31).astype(np.int64)) - 1
_OBSERVATIONS_PER_FRAME = 2
_TOLERANCE_UM = 0.01  # above the rounding of an exported table
_MIN_MATCHED_COUNT = 3
_MIN_MATCHED_FRACTION = 0.7  # the other observations may belong to excluded tracks


def compute_signature(tracks: Tracks) -> RecordingSignature:
    """Sample the observations by which `match_signatures` recognises `tracks`."""
    points, rng = _select_sampled_points(tracks), np.random.default_rng(0)
    return [
        (frame, round(y_um, 3), round(x_um, 3))
        for sampled_frame in np.unique(points[:, 0])
        for frame, y_um, x_um in rng.permutation(points[points[:, 0] == sampled_frame])[
            :_OBSERVATIONS_PER_FRAME
        ].tolist()
    ]


def match_signatures(tracks: Tracks, signatures: Sequence[RecordingSignature]) -> Bools:
    """Test whether `tracks` are those of each of s recordings, over the frames that they share.

    Parameters
    ----------
    tracks
        The tracks of one position.
    signatures
        s results of `compute_signature`.

    Returns
    -------
    Bools
        (s,) True where most observations of the signature, and one in the last shared frame, are
        among those of `tracks`.
    """
    points = _select_sampled_points(tracks)
    if not len(points) or not any(signatures):
        return np.zeros(len(signatures), bool)
    probes = np.array([probe for signature in signatures for probe in signature])
    owners = np.repeat(np.arange(len(signatures)), [len(signature) for signature in signatures])
    is_shared = np.isin(probes[:, 0], points[:, 0])
    probes, owners = probes[is_shared], owners[is_shared]
    is_matched = np.isfinite(KDTree(points).query(probes, distance_upper_bound=_TOLERANCE_UM)[0])
    shared_counts, matched_counts = (
        np.bincount(indices, minlength=len(signatures)) for indices in (owners, owners[is_matched])
    )
    last_shared, last_matched = np.full((2, len(signatures)), -1.0)
    np.maximum.at(last_shared, owners, probes[:, 0])
    np.maximum.at(last_matched, owners[is_matched], probes[is_matched, 0])
    min_counts = np.maximum(_MIN_MATCHED_FRACTION * shared_counts, _MIN_MATCHED_COUNT)
    is_same: Bools = (matched_counts >= min_counts) & (last_matched == last_shared)
    return is_same


def drop_duplicate_recordings(recordings: Sequence[Recording]) -> tuple[list[Recording], list[str]]:
    """Keep the longest copy of each recording of a study, since a copy is no replicate.

    Returns
    -------
    recordings
        In their original order.
    notes
        One message if any was dropped.

    Raises
    ------
    CellSenseError
        If two copies have different conditions.
    """
    order = sorted(range(len(recordings)), key=lambda index: -len(recordings[index].tracks.frame))
    kept: list[int] = []
    signatures: list[RecordingSignature] = []
    pairs = []
    for index in order:
        recording = recordings[index]
        if not (matches := match_signatures(recording.tracks, signatures)).any():
            kept.append(index)
            signatures.append(compute_signature(recording.tracks))
            continue
        original = recordings[kept[matches.argmax()]]
        pairs.append(f"{_format_name(recording)} has the same tracks as {_format_name(original)}")
        if original.position.condition != recording.position.condition:
            raise CellSenseError(
                f"One recording cannot have two conditions, but {pairs[-1]}. "
                "Remove one of them from the study."
            )
    notes = [f"Left out {len(pairs)} duplicate recording(s): {pairs[0]}."] if pairs else []
    return [recordings[index] for index in sorted(kept)], notes


def _select_sampled_points(tracks: Tracks) -> np.ndarray:
    is_sampled = np.isin(tracks.frame, _SAMPLED_FRAMES)
    return np.column_stack([tracks.frame[is_sampled], tracks.yx_um[is_sampled]])


def _format_name(recording: Recording) -> str:
    position = recording.position
    return f"position {position.name} ({position.condition}, experiment {recording.experiment})"
