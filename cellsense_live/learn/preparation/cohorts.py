"""A study as cohorts: the samples of its wells at each training time point."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import NamedTuple

import numpy as np

from cellsense_live.core.arrays import Bools, Ints
from cellsense_live.core.duplicates import drop_duplicate_recordings
from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.field_of_view import FieldOfView, is_trackable
from cellsense_live.core.layout import Position
from cellsense_live.core.progress import ProgressCallback
from cellsense_live.core.study import Recording
from cellsense_live.learn.algorithms.interface import MIN_TRACK_LENGTH, Method
from cellsense_live.learn.dataset.design import StudyDesign
from cellsense_live.learn.dataset.samples import TrackSamples, WellSamples
from cellsense_live.learn.preparation.study_validation import (
    MIN_TIME_RATIO,
    get_common_recipe,
    get_study_classes,
    get_study_interval_s,
    group_by_well,
    trim_to_common_duration,
)
from cellsense_live.learn.preparation.well_covariates import measure_well_covariates
from cellsense_live.track.clusters import find_clusters


@dataclass(frozen=True)
class Cohort:
    """The w wells that have eligible tracks at one time after dosing."""

    elapsed_s: float
    wells: Sequence[WellSamples]
    labels: Ints  # (w,)
    is_control: Bools  # (w,)
    covariates: Sequence[Mapping[str, float]]  # of each well, by key of `COVARIATES`

    @property
    def is_scored(self) -> Bools:
        """The (w,) mask of wells that are not a normalisation reference."""
        return np.array([not well.is_reference for well in self.wells])

    @cached_property
    def design(self) -> StudyDesign:
        """The classes and experiments of the wells."""
        experiments = np.unique([well.experiment for well in self.wells], return_inverse=True)[1]
        return StudyDesign(self.labels, experiments, self.is_scored)

    def normalise_to_control(self) -> "Cohort | None":
        """Subtract each experiment's control; return None if an experiment has no control.

        Every second control well is used as the reference, and is excluded from scoring.
        """
        wells = list(self.wells)
        for experiment in np.unique(self.design.experiments):
            well_indices = np.flatnonzero(self.design.experiments == experiment)
            reference_indices = well_indices[self.is_control[well_indices]][::2]
            if not len(reference_indices):
                return None
            controls = [self.wells[i].samples for i in reference_indices]
            for i in well_indices:
                samples = wells[i].samples.subtract_controls(controls)
                wells[i] = replace(wells[i], samples=samples, is_reference=i in reference_indices)
        return replace(self, wells=wells)


@dataclass(frozen=True)
class PreparedStudy:
    """The input of training and evaluation."""

    classes: tuple[str, ...]
    interval_s: float
    simulated: bool
    appearance_recipe: str | None
    cohorts: Sequence[Cohort]  # ascending in time; each has every class
    notes: tuple[str, ...]

    def normalise_to_control(self) -> "PreparedStudy | None":
        """Normalise each cohort that allows it; return None if the last one does not."""
        cohorts = [cohort.normalise_to_control() for cohort in self.cohorts]
        usable = [cohort for cohort in cohorts if cohort]
        return replace(self, cohorts=usable) if cohorts[-1] else None


class _DescribedWell(NamedTuple):
    samples: WellSamples
    position: Position
    covariates: Mapping[str, float]


def prepare_study(
    recordings: Sequence[Recording], method: Method, progress: ProgressCallback
) -> PreparedStudy:
    """Extract every recording's features at each time point, exactly as a live run would.

    Parameters
    ----------
    recordings
        One entry per position.
    method
        Extracts the features.
    progress
        Called after each well.

    Returns
    -------
    PreparedStudy
        One cohort per time point at which every class has a well.

    Raises
    ------
    CellSenseError
        If the recordings are inconsistent, or a class has no eligible track.
    """
    recordings, duplicate_notes = drop_duplicate_recordings(recordings)
    classes, interval_s = get_study_classes(recordings), get_study_interval_s(recordings)
    wells = group_by_well(recordings)
    end_s, wells, notes = trim_to_common_duration(wells)
    notes += duplicate_notes
    if not is_trackable(interval_s):
        notes.append(
            f"Frames {interval_s / 60:.0f} min apart are too far apart to track cells reliably: "
            "the motion features are not speeds or turns of the cells."
        )
    recipe = get_common_recipe([r for well in wells for r in well], method, notes)
    times_s = _choose_time_points(
        max(method.first_prediction_s, (MIN_TRACK_LENGTH + 2) * interval_s), end_s
    )
    covariates = measure_well_covariates(wells, method, end_s)
    wells_by_time: list[list[_DescribedWell]] = [[] for _ in times_s]
    video_counter, cluster_counter = count(), count()
    for well_index, well_recordings in enumerate(wells):
        progress("Describing wells", well_index, len(wells))
        indexed_recordings = [(next(video_counter), recording) for recording in well_recordings]
        for elapsed_s, cohort_wells in zip(times_s, wells_by_time, strict=True):
            if well := _extract_well_samples(
                indexed_recordings, method, elapsed_s, recipe, cluster_counter
            ):
                position = well_recordings[0].position
                cohort_wells.append(_DescribedWell(well, position, covariates[well_index]))
    progress("Describing wells", len(wells), len(wells))

    _require_classes(classes, [well.position for well in wells_by_time[-1]], method, end_s)
    if empty_count := len(wells) - len(wells_by_time[-1]):
        notes.append(f"{empty_count} of {len(wells)} wells have no track that is long enough.")
    cohorts = [_build_cohort(*pair, classes) for pair in zip(times_s, wells_by_time, strict=True)]
    complete_cohorts = [cohort for cohort in cohorts if len(set(cohort.labels)) == len(classes)]
    simulated = any(recording.simulated for recording in recordings)
    return PreparedStudy(classes, interval_s, simulated, recipe, complete_cohorts, tuple(notes))


def _choose_time_points(first_s: float, end_s: float) -> list[float]:
    """Return 1, 1.5, 2, 3, 4, 6, 8, 12 ... hours, in seconds from `first_s`, and `end_s`."""
    candidates_s = 3600 * np.outer(2.0 ** np.arange(10), [1, 1.5]).ravel()
    return [
        *candidates_s[(candidates_s >= first_s) & (candidates_s * MIN_TIME_RATIO < end_s)].tolist(),
        end_s,
    ]


def _build_response_field(
    recording: Recording, elapsed_s: float, recipe: str | None
) -> FieldOfView:
    now_s = (recording.dosed_at_s or 0) + elapsed_s
    tracks = recording.tracks.select_observations(
        recording.tracks.time_s < now_s + recording.interval_s / 2
    )
    diameter_um, source = recording.cell_diameter_um, recording.appearance_at
    return FieldOfView(
        position=recording.position,
        tracks=tracks,
        cluster_ids=find_clusters(tracks, cell_diameter_um=diameter_um).cluster_ids,
        interval_s=recording.interval_s,
        cell_diameter_um=diameter_um,
        now_s=now_s,
        dosed_at_s=recording.dosed_at_s,
        appearance=source(now_s) if recipe and source else None,
    ).select_response_window()


def _extract_well_samples(
    well_recordings: list[tuple[int, Recording]],
    method: Method,
    elapsed_s: float,
    recipe: str | None,
    cluster_counter: Iterator[int],
) -> WellSamples | None:
    samples, columns = [], []
    for video_index, recording in well_recordings:
        field = _build_response_field(recording, elapsed_s, recipe)
        if (eligible := method.find_eligible_tracks(field)).any():
            samples.append(method.describe(field, eligible))
            ids, inverse = np.unique(field.cluster_ids[eligible], return_inverse=True)
            cluster_indices = np.array([next(cluster_counter) if id_ >= 0 else -1 for id_ in ids])
            columns.append(
                (
                    np.full(len(inverse), video_index),
                    cluster_indices[inverse],
                    _find_left_half(field)[eligible],
                )
            )
    if not samples:
        return None
    videos, clusters, in_left_half = (
        np.concatenate(column) for column in zip(*columns, strict=True)
    )
    return WellSamples(
        well_recordings[0][1].experiment,
        TrackSamples.concatenate(samples),
        videos,
        clusters,
        in_left_half,
    )


def _find_left_half(field: FieldOfView) -> Bools:
    """Return whether each of k tracks' cluster (or unclustered track) starts left of centre."""
    x = field.tracks.yx_um[field.tracks.starts[:-1], 1]
    group = np.maximum(field.cluster_ids + 1, 0)
    centres = np.bincount(group, x)[group] / np.bincount(group)[group]
    in_left_half: Bools = np.where(group > 0, centres, x) < (x.min() + x.max()) / 2
    return in_left_half


def _require_classes(
    classes: tuple[str, ...], positions: list[Position], method: Method, end_s: float
) -> None:
    present = {position.condition for position in positions}
    if missing := [name for name in classes if name not in present]:
        duration_text = (
            f" over {method.min_track_duration_s / 60:g} minutes"
            if method.min_track_duration_s
            else ""
        )
        raise CellSenseError(
            f"This method needs tracks of {MIN_TRACK_LENGTH} or more frames{duration_text} after "
            f"dosing, and there is none for {', '.join(missing)}. "
            f"The study lasts {end_s / 60:.0f} min. "
            "Check `interval_s` and `dosed_at_s` in the sheet, or use longer recordings."
        )


def _build_cohort(
    elapsed_s: float, wells: list[_DescribedWell], classes: tuple[str, ...]
) -> Cohort:
    positions = [well.position for well in wells]
    return Cohort(
        elapsed_s=elapsed_s,
        wells=[well.samples for well in wells],
        labels=np.array([classes.index(str(p.condition)) for p in positions], np.int64),
        is_control=np.array([p.control for p in positions], bool),
        covariates=[well.covariates for well in wells],
    )
