"""The evaluation of one method on one study."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from cellsense_live.core.confounding import describe_confounders
from cellsense_live.core.evaluation import (
    SIGNIFICANCE_LEVEL,
    Evaluation,
    PaperScores,
    TimePointAccuracy,
)
from cellsense_live.core.progress import ProgressCallback
from cellsense_live.learn.algorithms.interface import Method
from cellsense_live.learn.estimators.outlier_detection import OutlierDetector
from cellsense_live.learn.methods import get_method
from cellsense_live.learn.preparation.cohorts import Cohort, PreparedStudy
from cellsense_live.learn.validation.class_separation import assess_class_separation
from cellsense_live.learn.validation.cross_validation import (
    HeldOutPredictions,
    PredictionLevel,
    TrainedFold,
    predict_held_out,
    train_folds,
    train_paper_folds,
)
from cellsense_live.learn.validation.feature_importance import (
    compute_feature_importances,
    evaluate_feature_families,
)
from cellsense_live.learn.validation.metrics import compute_balanced_accuracy, score_predictions
from cellsense_live.learn.validation.significance import get_untestable_reason, run_permutation_test

_LEVELS: tuple[PredictionLevel, ...] = ("track", "cluster", "well")


def evaluate_method(
    study: PreparedStudy,
    method_name: str,
    paper_scheme: Literal["cluster", "half"] | None,
    progress: ProgressCallback,
) -> Evaluation:
    """Cross-validate a method at each time point, and test it at the last.

    Parameters
    ----------
    study
        Features extracted by that method.
    method_name
        A key of `METHODS`.
    paper_scheme
        If given, the accuracy under this scheme of the papers is added.
    progress
        Called after each time point and each permutation.

    Returns
    -------
    Evaluation
        Accuracy, significance, feature importance and notes on the design.
    """
    method, cohort, class_count = get_method(method_name), study.cohorts[-1], len(study.classes)
    design = cohort.design
    over_time, folds = _cross_validate_over_time(method, study, progress)
    predictions = _predict_all_levels(folds, cohort, class_count)
    tested_classes = np.unique(cohort.labels[predictions["well"].well_index])
    results: dict[str, Any] = {
        level: score_predictions(predictions[level], design) for level in _LEVELS
    }
    reason = results["p_value_reason"] = get_untestable_reason(design)
    if results["well"]:
        results["labelled_share"] = _compute_labelled_fraction(folds)
        results["features"] = compute_feature_importances(method, cohort, folds, study.classes)
        results["families"] = evaluate_feature_families(method, cohort, class_count)
        if reason is None:
            test_result = run_permutation_test(method, cohort.wells, design, progress)
            results["p_value"], results["permutations"] = test_result
            if results["p_value"] <= SIGNIFICANCE_LEVEL:
                results |= _attribute_accuracy(predictions["well"], cohort, study.classes)
    elif reason is None:
        results["p_value_reason"] = "Too few held-out wells got a prediction to test the method."
    return Evaluation(
        method=method_name,
        classes=study.classes,
        simulated=study.simulated,
        experiments=design.experiments.max() + 1,
        wells=len(cohort.wells),
        fewest_wells=np.bincount(cohort.labels).min(),
        held_out=design.held_out,
        uses_control=not cohort.is_scored.all(),
        confounded=design.confounded,
        chance=1 / (len(tested_classes) if results["well"] else class_count),
        over_time=over_time,
        paper=_score_paper_scheme(method, cohort, paper_scheme, class_count)
        if paper_scheme
        else None,
        notes=[*study.notes, *_describe_design(cohort, study.classes, tested_classes.tolist())],
        **results,
    )


def _attribute_accuracy(
    predictions: HeldOutPredictions, cohort: Cohort, classes: tuple[str, ...]
) -> dict[str, Any]:
    """Return the fields of `Evaluation` that say what a significant accuracy rests on."""
    separation = assess_class_separation(predictions, cohort)
    fields: dict[str, Any] = {
        "distinct_classes": [classes[label] for label in separation.distinct_classes],
        "confounders": separation.confounders,
    }
    if separation.confounders:
        fields["confounding"] = describe_confounders(separation.confounders)
    if separation.is_explained:  # the permutation test then is no test of the treatment
        fields |= {"p_value": None, "p_value_reason": fields["confounding"]}
    return fields


def _predict_all_levels(
    folds: Sequence[TrainedFold], cohort: Cohort, class_count: int
) -> dict[PredictionLevel, HeldOutPredictions]:
    """Predict at each level. Clusters are dropped unless every class has some: chance differs."""
    predictions = {level: predict_held_out(folds, level, class_count) for level in _LEVELS}
    if set(cohort.labels[predictions["cluster"].well_index]) != set(
        cohort.labels[predictions["well"].well_index]
    ):
        predictions["cluster"] = predict_held_out([], "cluster", class_count)
    return predictions


def _cross_validate_over_time(
    method: Method, study: PreparedStudy, progress: ProgressCallback
) -> tuple[list[TimePointAccuracy], list[TrainedFold]]:
    """Return the accuracy at each time point, and the folds of the last."""
    points, folds = [], []
    for completed, cohort in enumerate(study.cohorts, 1):
        folds = train_folds(method, cohort.wells, cohort.design)
        predictions = _predict_all_levels(folds, cohort, len(study.classes))
        accuracies = {
            level: compute_balanced_accuracy(predictions[level], cohort.labels) for level in _LEVELS
        }
        if folds:
            points.append(TimePointAccuracy(elapsed_s=cohort.elapsed_s, **accuracies))
        progress("Holding out", completed, len(study.cohorts))
    return points, folds


def _compute_labelled_fraction(folds: Sequence[TrainedFold]) -> float:
    labelled = []
    for fold in folds:
        detector = OutlierDetector.from_wells(fold.training_wells)
        for well in fold.test_wells:
            is_predicted = ~np.isnan(fold.classifier.predict_tracks(well.samples)[:, 0])
            labelled.append(is_predicted & detector.find_inliers(well.samples.outlier_features))
    return float(np.concatenate(labelled).mean())


def _score_paper_scheme(
    method: Method, cohort: Cohort, scheme: Literal["cluster", "half"], class_count: int
) -> PaperScores:
    folds = train_paper_folds(method, cohort, scheme)
    track, cluster = (
        score_predictions(predict_held_out(folds, level, class_count), cohort.design)
        for level in _LEVELS[:2]
    )
    return PaperScores(scheme=scheme, track=track, cluster=cluster)


def _describe_design(
    cohort: Cohort, classes: tuple[str, ...], tested_classes: list[int]
) -> list[str]:
    design, notes = cohort.design, []
    if design.held_out == "well":
        cause = (
            "The conditions are not repeated across experiments"
            if design.experiments.any()
            else "The study has one experiment"
        )
        notes.append(
            f"{cause}, so whole wells were held out. Expect lower accuracy on another day's cells."
        )
    if design.confounded:
        mitigation = "Experiments were held out and shuffled whole, which guards against it."
        notes.append(
            "Condition and experiment are confounded: some conditions never share an experiment, "
            "so a difference between days can pass for one between conditions. "
            + (
                mitigation
                if design.held_out == "experiment"
                else "These figures may show only that."
            )
        )
    if not cohort.is_scored.all():
        notes.append(
            "Features are relative to each experiment's control. The control wells that served as "
            f"the reference ({(~cohort.is_scored).sum()}) are left out of the score."
        )
    if tested_classes and (
        untested := sorted(set(cohort.labels[cohort.is_scored].tolist()) - set(tested_classes))
    ):
        names = ", ".join(classes[label] for label in untested)
        notes.append(f"Not tested, for want of a second {design.held_out}: {names}.")
    return notes
