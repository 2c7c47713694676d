"""A permutation test of held-out accuracy that refits the whole method for each permutation.

Permuting labels against fixed predictions would be cheaper, but folds share training wells, so its
false-positive rate is too high.
"""

from collections.abc import Sequence

import numpy as np

from cellsense_live.core.evaluation import SIGNIFICANCE_LEVEL
from cellsense_live.core.progress import ProgressCallback
from cellsense_live.learn.algorithms.interface import Method
from cellsense_live.learn.dataset.design import StudyDesign
from cellsense_live.learn.dataset.samples import WellSamples
from cellsense_live.learn.validation.cross_validation import predict_held_out, train_folds
from cellsense_live.learn.validation.metrics import compute_balanced_accuracy, compute_balanced_mean

_MIN_PARTITION_COUNT = round(1 / SIGNIFICANCE_LEVEL)
_MAX_EXCEEDANCES = 10  # permutations at least as good as the observed labels, at which to stop


def get_untestable_reason(design: StudyDesign) -> str | None:
    """Return why the design cannot reach `SIGNIFICANCE_LEVEL`, or None if it can."""
    if design.held_out is None:
        return "Nothing can be held out: that takes two conditions with two wells each."
    partition_count = 1 + len(design.make_permutations(_MIN_PARTITION_COUNT))
    if partition_count >= _MIN_PARTITION_COUNT:
        return None
    return (
        f"The design is too small to test: its wells can be grouped in only {partition_count} "
        f"{'way' if partition_count == 1 else 'ways'}, and p ≤ {SIGNIFICANCE_LEVEL:g} "
        f"takes {_MIN_PARTITION_COUNT}. "
        "Add wells or experiments, best with every condition in each experiment."
    )


def run_permutation_test(
    method: Method, wells: Sequence[WellSamples], design: StudyDesign, progress: ProgressCallback
) -> tuple[float, int]:
    """Test the well-level balanced accuracy against label permutations.

    The test stops early once the result is clearly not significant (Besag and Clifford 1991).

    Parameters
    ----------
    method
        The method to refit; it sets the maximum permutation count.
    wells, design
        w wells, and their labels and experiments.
    progress
        Called after each permutation.

    Returns
    -------
    p_value
        The one-sided p-value.
    permutation_count
        The number of permutations evaluated.
    """
    permutations = design.make_permutations(method.permutation_count)
    observed = _compute_test_statistic(method, wells, design)
    exceedances = 0
    for completed, permuted in enumerate(permutations, 1):
        exceedances += _compute_test_statistic(method, wells, permuted) >= observed
        should_stop = exceedances == _MAX_EXCEEDANCES
        progress(
            "Shuffling labels", len(permutations) if should_stop else completed, len(permutations)
        )
        if should_stop:
            return exceedances / completed, completed
    return (exceedances + 1) / (len(permutations) + 1), len(permutations)


def _compute_test_statistic(
    method: Method, wells: Sequence[WellSamples], design: StudyDesign
) -> tuple[float, float]:
    """Return the balanced accuracy and, to break ties, the mean probability of the true class."""
    folds = train_folds(method, wells, design, wells_only=True)
    predictions = predict_held_out(folds, "well", design.labels.max() + 1)
    accuracy = compute_balanced_accuracy(predictions, design.labels)
    if accuracy is None:
        return 0.0, 0.0
    true_labels = design.labels[predictions.well_index]
    true_probabilities = predictions.probabilities[np.arange(len(true_labels)), true_labels]
    return accuracy, round(compute_balanced_mean(true_probabilities, true_labels), 9)
