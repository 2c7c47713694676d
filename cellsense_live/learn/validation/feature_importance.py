"""Permutation importance of features, and accuracy by feature family, on held-out wells."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cellsense_live.core.arrays import Floats
from cellsense_live.core.evaluation import FeatureFamilyAccuracy, FeatureImportance
from cellsense_live.learn.algorithms.interface import Method
from cellsense_live.learn.dataset.samples import TrackSamples, WellSamples
from cellsense_live.learn.preparation.cohorts import Cohort
from cellsense_live.learn.validation.cross_validation import (
    TrainedFold,
    predict_held_out,
    train_folds,
)
from cellsense_live.learn.validation.metrics import compute_balanced_accuracy, compute_balanced_mean


def compute_feature_importances(
    method: Method, cohort: Cohort, folds: Sequence[TrainedFold], classes: tuple[str, ...]
) -> list[FeatureImportance]:
    """Compute the importance of each named feature, and of the image features as a whole.

    A feature is replaced with that of random tracks of the whole study, since a fold may contain
    only one condition.

    Parameters
    ----------
    method
        Names the features.
    cohort, folds
        The wells, and the classifiers trained on them.
    classes
        The class names.

    Returns
    -------
    list[FeatureImportance]
        In descending order of importance.
    """
    all_values = TrackSamples.concatenate([well.samples for well in cohort.wells]).values
    row_labels = np.repeat(cohort.labels, [len(well.samples.values) for well in cohort.wells])
    named_count = len(method.feature_names)
    columns = {name: slice(i, i + 1) for i, name in enumerate(method.feature_names)}
    if all_values.shape[1] > named_count:
        columns["appearance"] = slice(named_count, None)

    def score_with_permuted(permuted: slice) -> float:
        rng = np.random.default_rng(0)
        permuted_folds = []
        for fold in folds:
            rows = [
                rng.integers(len(all_values), size=len(w.samples.values)) for w in fold.test_wells
            ]
            tests = zip(fold.test_wells, rows, strict=True)
            wells = [
                _replace_columns(well, permuted, all_values[row, permuted]) for well, row in tests
            ]
            permuted_folds.append(replace(fold, test_wells=wells))
        predictions = predict_held_out(permuted_folds, "well", len(classes))
        true_labels = cohort.labels[predictions.well_index]
        return compute_balanced_mean(
            predictions.probabilities[np.arange(len(true_labels)), true_labels], true_labels
        )

    def compute_class_medians(column: int) -> dict[str, float | None]:
        is_finite = np.isfinite(all_values[:, column])
        parts = (
            all_values[is_finite & (row_labels == label), column] for label in range(len(classes))
        )
        values = (float(np.median(part)) if len(part) else None for part in parts)
        return dict(zip(classes, values, strict=True))

    baseline = score_with_permuted(slice(0))
    importances = [
        FeatureImportance(
            feature=name,
            loss=baseline - score_with_permuted(permuted),
            medians=compute_class_medians(permuted.start) if permuted.start < named_count else {},
        )
        for name, permuted in columns.items()
    ]
    return sorted(importances, key=lambda importance: -importance.loss)


def evaluate_feature_families(
    method: Method, cohort: Cohort, class_count: int
) -> list[FeatureFamilyAccuracy]:
    """Cross-validate on motion features alone and on image features alone, if both exist."""
    named_count = len(method.feature_names)
    if not 0 < named_count < cohort.wells[0].samples.values.shape[1]:
        return []
    accuracies = []
    for name, masked_columns in (
        ("motility", slice(named_count, None)),
        ("appearance", slice(named_count)),
    ):
        wells = [_replace_columns(well, masked_columns, np.nan) for well in cohort.wells]
        folds = train_folds(method, wells, cohort.design)
        track, well = (
            compute_balanced_accuracy(predict_held_out(folds, level, class_count), cohort.labels)
            for level in ("track", "well")
        )
        accuracies.append(FeatureFamilyAccuracy(name=name, track=track, well=well))
    return accuracies


def _replace_columns(well: WellSamples, columns: slice, values: Floats | float) -> WellSamples:
    replaced = well.samples.values.copy()
    replaced[:, columns] = values
    return replace(well, samples=replace(well.samples, values=replaced))
