"""The cell motion sensors method: one classifier per motion type.

Tracks are split at minima of the interaction force, and each sub-track is classified by the
classifier of its motion type.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from cellsense_live.core.arrays import Bools, Floats, Ints
from cellsense_live.core.field_of_view import FieldOfView
from cellsense_live.learn.algorithms.interface import Method
from cellsense_live.learn.dataset.samples import TrackSamples, TrainingSet
from cellsense_live.learn.estimators.classifiers import ClassifierTrainer, fit_lda, fit_qda, fit_svm
from cellsense_live.learn.estimators.scorers import LinearScorer, QuadraticScorer, SwitchScorer
from cellsense_live.learn.estimators.voting import FittedClassifier
from cellsense_live.motility.interaction_force import compute_interaction_force, split_tracks
from cellsense_live.motility.kinematics import (
    KINEMATIC_FEATURES,
    compute_cluster_centres,
    compute_kinematic_features,
    compute_teacher_descriptors,
)
from cellsense_live.motility.motion_types import MOTION_TYPES, classify_motion_published

MIN_TRACK_DURATION_S = 2 * 3600.0

_MIN_QUARTILE_TRACKS = 20  # tracks
_MIN_ROWS_PER_CLASS = 3  # to fit a classifier


def extract_features(
    field: FieldOfView, selected: Bools, *, whole_tracks: bool = False
) -> TrackSamples:
    """Extract one row of features per sub-track.

    Parameters
    ----------
    field
        The position since dosing, with k tracks.
    selected
        (k,) mask.
    whole_tracks
        If True, tracks are not split, and all get motion type 0.

    Returns
    -------
    TrackSamples
        The 29 kinematic features, followed by the motion type.
    """
    tracks = field.tracks
    centres_um = compute_cluster_centres(tracks, field.cluster_ids)
    selected_tracks = tracks.select_tracks(selected)
    sub_tracks = selected_tracks
    source_index: Ints = np.flatnonzero(selected)
    if not whole_tracks:
        force = compute_interaction_force(
            tracks, field.cluster_ids, cell_diameter_um=field.cell_diameter_um
        )
        sub_tracks, source_index = split_tracks(tracks, force, selected)
    features, slopes = compute_kinematic_features(
        sub_tracks, centres_um[source_index], interval_s=field.interval_s
    )
    motion_types = np.zeros(len(slopes)) if whole_tracks else classify_motion_published(slopes)
    # The logarithm preserves quartile membership, and makes the outlier margins relative.
    log_offsets = 1e-3, field.cell_diameter_um, 1e-3, 1e-3
    outlier_features = np.log(
        compute_teacher_descriptors(selected_tracks, centres_um[selected]) + log_offsets
    )
    track_index = np.cumsum(selected)[source_index] - 1
    return TrackSamples(
        np.column_stack([features, motion_types]),
        track_index,
        outlier_features,
        np.ones(len(selected_tracks)),
    )


def select_good_teachers(descriptors: Floats, group_index: Ints) -> Bools:
    """Select the tracks within their group's interquartile range on every finite descriptor.

    Parameters
    ----------
    descriptors
        (j, d) descriptors; NaN where missing.
    group_index
        (j,) group of each track.

    Returns
    -------
    Bools
        (j,) mask.
    """
    is_teacher = np.ones(len(group_index), bool)
    for column in descriptors.T:
        order = np.lexsort((column, group_index))
        order = order[np.isfinite(column[order])]
        if len(order):
            _, first, sizes = np.unique(group_index[order], return_index=True, return_counts=True)
            sorted_values = column[order]
            quartile_ranks = first + np.outer([0.25, 0.75], sizes - 1)
            low, high = np.repeat(
                np.interp(quartile_ranks, np.arange(len(order)), sorted_values), sizes, axis=1
            )
            is_teacher[order] &= (low <= sorted_values) & (sorted_values <= high)
    return is_teacher


def fit_classifier(
    training_set: TrainingSet,
    *,
    trainer: ClassifierTrainer,
    select_teachers: bool,
    motion_type: str | None = None,
) -> FittedClassifier:
    """Fit one classifier per motion type.

    Parameters
    ----------
    training_set
        Wells with the features of `extract_features`.
    trainer
        Fits each classifier.
    select_teachers
        Whether to train on good teachers only, where each class has enough of them.
    motion_type
        If given, the classifier abstains on the other motion types.

    Returns
    -------
    FittedClassifier
        A classifier whose groups use a majority vote.
    """
    samples, labels = training_set.samples, training_set.row_labels
    values, motion_types = samples.values[:, :-1], samples.values[:, -1]
    is_teacher = np.ones(len(values), bool)
    if select_teachers:
        is_teacher = select_good_teachers(
            samples.outlier_features, _assign_quartile_groups(training_set)
        )[samples.track_index]

    def fit_first_sufficient(*row_masks: Bools) -> LinearScorer | QuadraticScorer | None:
        for rows in row_masks:
            if (
                np.bincount(labels[rows], minlength=training_set.class_count).min()
                >= _MIN_ROWS_PER_CLASS
            ):
                return trainer(values[rows], labels[rows], training_set.class_count)
        return None

    enabled = [motion_type in (None, name) for name in MOTION_TYPES]
    cases = [
        fit_first_sufficient(is_teacher & (motion_types == type_index), motion_types == type_index)
        if is_enabled
        else None
        for type_index, is_enabled in enumerate(enabled)
    ]
    if not any(cases):  # too few tracks to split by motion type
        shared = trainer(values, labels, training_set.class_count)
        cases = [shared if is_enabled else None for is_enabled in enabled]
    return FittedClassifier(scorer=SwitchScorer(cases=tuple(cases)))


def _assign_quartile_groups(training_set: TrainingSet) -> Ints:
    """Group each of j tracks by video or, with too few tracks, by well or experiment and class."""
    sizes = [len(well.samples) for well in training_set.wells]
    experiments = np.unique([well.experiment for well in training_set.wells], return_inverse=True)[
        1
    ]
    groups = np.repeat(experiments * training_set.class_count + training_set.labels, sizes)
    wells = np.repeat(np.arange(len(sizes)), sizes)
    for finer_groups in (wells, np.concatenate([well.video_index for well in training_set.wells])):
        is_large = np.bincount(finer_groups)[finer_groups] >= _MIN_QUARTILE_TRACKS
        groups = np.where(is_large, groups.max() + 1 + finer_groups, groups)
    return groups


def _build_variant(
    trainer: ClassifierTrainer = fit_qda,
    *,
    select_teachers: bool = True,
    motion_type: str | None = None,
) -> Method:
    fit = partial(
        fit_classifier, trainer=trainer, select_teachers=select_teachers, motion_type=motion_type
    )
    return Method(
        extract_features,
        fit,
        (*KINEMATIC_FEATURES, "motion_kind"),
        MIN_TRACK_DURATION_S,
        MIN_TRACK_DURATION_S,
        tracking_covariates=("localisation_noise", "track_length"),
    )


VARIANTS = {
    "cms": _build_variant(),
    "cms-lda": _build_variant(fit_lda),
    "cms-svm": replace(_build_variant(fit_svm), permutation_count=99),
    "cms-no-teachers": _build_variant(select_teachers=False),
    "cms-whole-track": replace(
        _build_variant(), describe=partial(extract_features, whole_tracks=True)
    ),
    **{f"cms-{type_name}": _build_variant(motion_type=type_name) for type_name in MOTION_TYPES},
}
