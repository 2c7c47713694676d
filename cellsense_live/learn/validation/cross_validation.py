"""Cross-validation over experiments or wells, and the papers' within-video schemes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Literal

import numpy as np

from cellsense_live.core.arrays import Bools, Floats, Ints
from cellsense_live.learn.algorithms.interface import Method
from cellsense_live.learn.dataset.design import StudyDesign
from cellsense_live.learn.dataset.samples import TrackSamples, TrainingSet, WellSamples
from cellsense_live.learn.estimators.voting import FittedClassifier
from cellsense_live.learn.preparation.cohorts import Cohort

PredictionLevel = Literal["track", "cluster", "well"]

_MAX_CLUSTER_FOLD_COUNT = 40


@dataclass(frozen=True)
class HeldOutPredictions:
    """Predictions for n held-out tracks, clusters or wells, without the abstentions."""

    probabilities: Floats  # (n, classes)
    well_index: Ints  # (n,) index in the cohort


@dataclass(frozen=True)
class TrainedFold:
    """A fitted classifier, with its training wells and its held-out wells or parts of wells."""

    classifier: FittedClassifier
    training_wells: Sequence[WellSamples]
    trained_classes: Ints  # the study's class index of each of the classifier's columns
    test_well_indices: Ints  # (t,) of the test wells in the cohort
    test_wells: Sequence[WellSamples]

    def predict(self, level: PredictionLevel, class_count: int) -> HeldOutPredictions:
        """Predict the test data at `level`, with a column for each of the study's classes."""
        parts = [well.samples for well in self.test_wells]
        if level == "track":
            predicted, counts = (
                self.classifier.predict_tracks(TrackSamples.concatenate(parts)),
                list(map(len, parts)),
            )
        else:
            groups = [
                [well.samples] if level == "well" else well.clusters for well in self.test_wells
            ]
            counts = list(map(len, groups))
            predicted = (
                self.classifier.predict_groups([*chain(*groups)])
                if any(counts)
                else np.empty((0, 1))
            )
        well_index = np.repeat(self.test_well_indices, counts)
        is_predicted = ~np.isnan(predicted[:, 0])
        probabilities = np.zeros((is_predicted.sum(), class_count))
        probabilities[:, self.trained_classes] = predicted[is_predicted]
        return HeldOutPredictions(probabilities, well_index[is_predicted])


def train_folds(
    method: Method, wells: Sequence[WellSamples], design: StudyDesign, *, wells_only: bool = False
) -> list[TrainedFold]:
    """Fit a classifier for each fold of the design.

    Parameters
    ----------
    method
        The method to fit.
    wells, design
        w wells, and their labels and experiments.
    wells_only
        Whether only wells will be predicted, which lets a method skip its track classifier.

    Returns
    -------
    list[TrainedFold]
        The folds with at least two training classes and one test well.
    """
    splits = (
        (
            {i: wells[i] for i in np.flatnonzero(~is_held_out).tolist()},
            {i: wells[i] for i in np.flatnonzero(is_held_out & design.is_scored).tolist()},
        )
        for is_held_out in (design.make_folds() if design.held_out else [])
    )
    return _train_splits(method, design.labels, splits, wells_only)


def train_paper_folds(
    method: Method, cohort: Cohort, scheme: Literal["cluster", "half"]
) -> list[TrainedFold]:
    """Fit a classifier for each of the papers' folds, whose training and test sets share videos.

    Parameters
    ----------
    method
        The method to fit.
    cohort
        The wells.
    scheme
        "cluster" holds out clusters, with a video's unclustered tracks as one; "half" holds out the
        left or right half of every video.

    Returns
    -------
    list[TrainedFold]
        The folds with at least two training classes and one test well.
    """
    fold_indices: list[Ints] = [well.in_left_half.astype(np.int64) for well in cohort.wells]
    if scheme == "cluster":
        keys = [
            np.where(well.cluster_index < 0, -1 - well.video_index, well.cluster_index)
            for well in cohort.wells
        ]
        unique_keys = np.unique(np.concatenate(keys))
        fold_indices = [np.searchsorted(unique_keys, key) % _MAX_CLUSTER_FOLD_COUNT for key in keys]

    def select_wells(masks: list[Bools]) -> dict[int, WellSamples]:
        return {i: cohort.wells[i].select(mask) for i, mask in enumerate(masks) if mask.any()}

    splits = (
        (
            select_wells([fold != index for fold in fold_indices]),
            select_wells(
                [
                    (fold == index) & is_scored
                    for fold, is_scored in zip(fold_indices, cohort.is_scored, strict=True)
                ]
            ),
        )
        for index in np.unique(np.concatenate(fold_indices))
    )
    return _train_splits(method, cohort.labels, splits, False)


def predict_held_out(
    folds: Sequence[TrainedFold], level: PredictionLevel, class_count: int
) -> HeldOutPredictions:
    """Concatenate the held-out predictions of all folds at `level`."""
    parts = [fold.predict(level, class_count) for fold in folds]
    return HeldOutPredictions(
        np.concatenate([np.empty((0, class_count)), *(part.probabilities for part in parts)]),
        np.concatenate([np.empty(0, np.int64), *(part.well_index for part in parts)]),
    )


def _train_splits(
    method: Method,
    labels: Ints,
    splits: Iterator[tuple[dict[int, WellSamples], dict[int, WellSamples]]],
    wells_only: bool,
) -> list[TrainedFold]:
    folds = []
    for training, testing in splits:
        trained_classes, renumbered = np.unique(labels[list(training)], return_inverse=True)
        # Wells of a class that is absent from training cannot be tested.
        test_indices = [i for i in testing if labels[i] in trained_classes]
        if test_indices and len(trained_classes) > 1:
            training_set = TrainingSet(
                list(training.values()), renumbered, len(trained_classes), wells_only
            )
            test_wells = [testing[i] for i in test_indices]
            folds.append(
                TrainedFold(
                    method.fit(training_set),
                    training_set.wells,
                    trained_classes,
                    np.array(test_indices),
                    test_wells,
                )
            )
    return folds
