"""Balanced accuracy with its confidence interval, and calibration error."""

import numpy as np
from scipy.special import stdtrit

from cellsense_live.core.arrays import Floats, Ints
from cellsense_live.core.evaluation import AccuracyScore
from cellsense_live.learn.dataset.design import StudyDesign
from cellsense_live.learn.dataset.samples import sum_by_group
from cellsense_live.learn.validation.cross_validation import HeldOutPredictions

_BOOTSTRAP_DRAWS = 500
_CALIBRATION_BINS = 10


def compute_balanced_mean(values: Floats, true_labels: Ints) -> float:
    """Return the mean of (n,) values, weighting each class of the (n,) labels equally."""
    return float(values @ compute_class_weights(true_labels))


def compute_balanced_accuracy(predictions: HeldOutPredictions, labels: Ints) -> float | None:
    """Return the mean recall, given the wells' (w,) labels; None with fewer than two classes."""
    true_labels = labels[predictions.well_index]
    if len(set(true_labels.tolist())) < 2:
        return None
    return min(
        1.0,
        round(
            compute_balanced_mean(
                predictions.probabilities.argmax(axis=1) == true_labels, true_labels
            ),
            12,
        ),
    )


def score_predictions(predictions: HeldOutPredictions, design: StudyDesign) -> AccuracyScore | None:
    """Compute the accuracy metrics of held-out predictions.

    Parameters
    ----------
    predictions
        Predictions at one level.
    design
        Gives the true labels, and the experiments for the bootstrap.

    Returns
    -------
    AccuracyScore | None
        None if the predictions cover fewer than two classes.
    """
    accuracy = compute_balanced_accuracy(predictions, design.labels)
    if accuracy is None:
        return None
    true_labels, predicted_labels = (
        design.labels[predictions.well_index],
        predictions.probabilities.argmax(axis=1),
    )
    confusion = np.zeros((predictions.probabilities.shape[1],) * 2, np.int64)
    np.add.at(confusion, (true_labels, predicted_labels), 1)
    return AccuracyScore(
        balanced_accuracy=accuracy,
        interval=_estimate_interval(
            accuracy, predicted_labels == true_labels, predictions.well_index, design
        ),
        count=len(true_labels),
        calibration_error=compute_calibration_error(predictions.probabilities, true_labels),
        confusion=confusion.tolist(),
    )


def compute_calibration_error(probabilities: Floats, true_labels: Ints) -> float:
    """Compute the class-balanced expected calibration error, over ten confidence bins.

    Parameters
    ----------
    probabilities
        (n, classes) predictions.
    true_labels
        (n,) class indices.

    Returns
    -------
    float
        The mean absolute difference between confidence and accuracy, 0 to 1.
    """
    confidence = probabilities.max(axis=1)
    gap = (probabilities.argmax(axis=1) == true_labels) - confidence
    bins = np.minimum(confidence * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(np.int64)
    return float(np.abs(np.bincount(bins, gap * compute_class_weights(true_labels))).sum())


def compute_class_weights(true_labels: Ints) -> Floats:
    """Return (n,) weights that sum to 1, with an equal total for each class that is present."""
    counts = np.bincount(true_labels)
    weights: Floats = 1 / (counts[true_labels] * np.count_nonzero(counts))
    return weights


def _estimate_interval(
    accuracy: float, is_correct: Floats, well_index: Ints, design: StudyDesign
) -> tuple[float, float]:
    """Return the Wilson interval for the effective sample size that a bootstrap estimates.

    The Bayesian bootstrap reweights experiments, and wells within them. Its own interval would have
    zero width at an accuracy of 1.
    """
    wells, inverse = np.unique(well_index, return_inverse=True)
    correct_counts, totals = sum_by_group(
        np.column_stack([is_correct, np.ones(len(well_index))]), inverse, len(wells)
    ).T
    rng = np.random.default_rng(0)
    weights = rng.exponential(size=(_BOOTSTRAP_DRAWS, len(wells)))
    weights *= rng.exponential(size=(_BOOTSTRAP_DRAWS, design.experiments.max() + 1))[
        :, design.experiments[wells]
    ]
    in_class = design.labels[wells, None] == np.unique(design.labels[wells])
    variance = (
        ((weights * correct_counts) @ in_class / ((weights * totals) @ in_class)).mean(axis=1).var()
    )
    binomial = accuracy * (1 - accuracy)
    max_size = 1 / (compute_class_weights(design.labels[well_index]) ** 2).sum()
    effective_size = (
        min(max_size, binomial / variance)
        if binomial * variance > 1e-12
        else min(max_size, len(wells))
    )
    t_squared_over_n = stdtrit(max(len(wells) - 1, 1), 0.975) ** 2 / effective_size
    centre = (accuracy + t_squared_over_n / 2) / (1 + t_squared_over_n)
    half_width = np.sqrt(t_squared_over_n * binomial + t_squared_over_n**2 / 4) / (
        1 + t_squared_over_n
    )
    return max(0.0, min(accuracy, centre - half_width)), min(
        1.0, max(accuracy, centre + half_width)
    )
