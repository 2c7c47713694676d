"""Checks that a study's recordings are consistent in classes, interval, duration and recipe."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.field_of_view import INTERVAL_TOLERANCE
from cellsense_live.core.study import Recording
from cellsense_live.core.treatments import find_treatment_conflicts
from cellsense_live.learn.algorithms.interface import MIN_TRACK_LENGTH, Method
from cellsense_live.phenomics.backbones import MissingWeightsError

MAX_CLASS_COUNT = 50

MIN_TIME_RATIO = 1.1
"""Time points closer than this ratio share one model."""


def get_study_classes(recordings: Sequence[Recording]) -> tuple[str, ...]:
    """Return the conditions in sheet order; raise `CellSenseError` unless there are 2 to 50."""
    classes = tuple(dict.fromkeys(recording.position.condition or "" for recording in recordings))
    if "" in classes:
        raise CellSenseError("A position of the study has no condition. Give each row one.")
    if not 2 <= len(classes) <= MAX_CLASS_COUNT:
        actual = f"only {classes[0]!r}" if len(classes) == 1 else len(classes)
        raise CellSenseError(
            f"A study needs 2 to {MAX_CLASS_COUNT} conditions, each in a well of its own, and this "
            f"one has {actual}. Check the sheet's `condition` column."
        )
    return classes


def get_study_interval_s(recordings: Sequence[Recording]) -> float:
    """Return the study's median frame interval, in seconds.

    Raises
    ------
    CellSenseError
        If the intervals differ by more than `INTERVAL_TOLERANCE`, or if a recording's frame numbers
        have a stride above 1.
    """
    intervals = [recording.interval_s for recording in recordings]
    if max(intervals) > min(intervals) * (1 + INTERVAL_TOLERANCE):
        shortest, longest = (
            recordings[intervals.index(extreme(intervals))] for extreme in (min, max)
        )
        raise CellSenseError(
            f"A study needs one frame interval, because measured speed changes with it, but "
            f"{_format_well(shortest)} has {shortest.interval_s:g} s and "
            f"{_format_well(longest)} has {longest.interval_s:g} s. "
            "Correct `interval_s` in the sheet, or make a study for each interval."
        )
    for recording in recordings:
        tracks = recording.tracks
        frame_steps = np.diff(tracks.frame)[np.diff(tracks.track_index) == 0]
        if (
            len(frame_steps) >= MIN_TRACK_LENGTH
            and (frame_stride := np.gcd.reduce(frame_steps)) > 1
        ):
            raise CellSenseError(
                f"Tracks need a row for each frame, but in {_format_well(recording)} the "
                f"frames are {frame_stride} apart. Divide the frame numbers by {frame_stride}, "
                f"and give `interval_s` as "
                f"{frame_stride * recording.interval_s:g}."
            )
    return float(np.median(intervals))


def _format_well(recording: Recording) -> str:
    return f"well {recording.position.well_name} of experiment {recording.experiment}"


def group_by_well(recordings: Sequence[Recording]) -> list[list[Recording]]:
    """Group recordings by experiment and well; raise `CellSenseError` if a well has two classes."""
    wells = defaultdict(list)
    for recording in recordings:
        wells[recording.experiment, recording.position.well_name].append(recording)
    conditions = [recording.position.condition for recording in recordings]
    keys = [(recording.experiment, recording.position.well_name) for recording in recordings]
    for first, second in find_treatment_conflicts(zip(keys, conditions, strict=True)):
        raise CellSenseError(
            f"A well holds one condition, but {_format_well(recordings[first])} has "
            f"{conditions[first]} and {conditions[second]}. Give each condition wells of its own "
            "in the sheet's `well` column."
        )
    # Sorted, so that the order of the sheet's rows changes no result.
    return [sorted(wells[key], key=lambda r: r.position.name) for key in sorted(wells)]


def trim_to_common_duration(
    wells: list[list[Recording]],
) -> tuple[float, list[list[Recording]], list[str]]:
    """Find the duration that every condition reaches, so that duration cannot predict a class.

    A well shorter than half its condition's median is excluded, and does not shorten the others.

    Parameters
    ----------
    wells
        The recordings of each well.

    Returns
    -------
    end_s
        The common duration after dosing, in seconds.
    wells
        The wells that are kept.
    notes
        Messages about exclusions and truncation.
    """
    durations_s = np.array(
        [max(map(_get_duration_s, well_recordings)) for well_recordings in wells]
    )
    conditions = np.array([well_recordings[0].position.condition for well_recordings in wells])
    is_kept, condition_ends_s = np.ones(len(wells), bool), []
    for in_condition in conditions == np.unique(conditions)[:, None]:
        is_kept[in_condition] = (
            durations_s[in_condition] >= np.median(durations_s[in_condition]) / 2
        )
        # In a table, a sparse well ends when its last cell leaves, so use a low quantile.
        condition_ends_s.append(
            float(np.quantile(durations_s[in_condition & is_kept], 0.2, method="lower"))
        )
    # A nearly empty condition is reported later; it must not truncate the others here.
    min_duration_s = MIN_TRACK_LENGTH * wells[0][0].interval_s
    end_s = min([end for end in condition_ends_s if end >= min_duration_s] or condition_ends_s)
    is_kept |= durations_s >= end_s
    notes = [
        f"Left out: {_format_well(wells[i][0])} lasts only {durations_s[i] / 3600:.2g} h."
        for i in np.flatnonzero(~is_kept)
    ]
    if durations_s.max() > MIN_TIME_RATIO * end_s:
        notes.append(f"Wells are cut at {end_s / 3600:.3g} h after dosing, where the shorter end.")
    return (
        end_s,
        [well_recordings for well_recordings, keep in zip(wells, is_kept, strict=True) if keep],
        notes,
    )


def _get_duration_s(recording: Recording) -> float:
    return max(0.0, float(recording.tracks.time_s.max(initial=0)) - (recording.dosed_at_s or 0))


def get_common_recipe(recordings: list[Recording], method: Method, notes: list[str]) -> str | None:
    """Return the recipe of the image features that all recordings share.

    Parameters
    ----------
    recordings
        All recordings of the study.
    method
        Its `appearance` says whether image features are unused, optional or needed.
    notes
        A message is appended if optional features cannot be used.

    Returns
    -------
    str | None
        The recipe's JSON; None if image features are not used.

    Raises
    ------
    CellSenseError
        If the features are needed, but absent or of different recipes.
    """
    sources = [(r, r.appearance_at) for r in recordings if r.appearance_at]
    if method.appearance == "unused":
        return None
    try:
        # The recipe does not depend on time, and the dosing time needs the fewest frames.
        usable_sources = sources if len(sources) == len(recordings) else []
        recipes = {source(r.dosed_at_s or 0).recipe for r, source in usable_sources}
    except MissingWeightsError as error:
        if method.appearance == "needed":
            raise
        notes.append(f"Image features are not used, only motion. {error}")
        return None
    if len(recipes) == 1:
        return recipes.pop()
    problem = (
        f"they were made in {len(recipes)} different ways"
        if len(recipes) > 1
        else f"{len(recordings) - len(sources)} of {len(recordings)} positions have none"
    )
    if method.appearance == "needed":
        raise CellSenseError(
            f"This method learns from image features, but {problem}. List runs or videos that were "
            "analysed alike in the sheet, or choose the method auto."
        )
    if sources:
        notes.append(f"Image features are not used: {problem}.")
    return None
