import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, confusion_matrix

from cellsense_live.learn.dataset.design import StudyDesign
from cellsense_live.learn.validation.cross_validation import HeldOutPredictions
from cellsense_live.learn.validation.metrics import compute_calibration_error, score_predictions

DESIGN = StudyDesign(np.tile([0, 1], 8), np.repeat(np.arange(4), 4), np.ones(16, bool))


def test_accuracy_and_confusion_match_scikit_learn():
    rng = np.random.default_rng(0)
    predictions = HeldOutPredictions(rng.dirichlet([1, 2], 300), rng.integers(15, size=300))
    true_labels, predicted = (
        DESIGN.labels[predictions.well_index],
        predictions.probabilities.argmax(axis=1),
    )
    result = score_predictions(predictions, DESIGN)
    assert result.balanced_accuracy == pytest.approx(
        balanced_accuracy_score(true_labels, predicted)
    )
    assert result.confusion == confusion_matrix(true_labels, predicted).tolist()


def test_interval_of_perfect_accuracy_depends_on_well_count_not_cell_count():
    well = np.repeat(np.arange(16), 500)
    low, high = score_predictions(
        HeldOutPredictions(np.eye(2)[DESIGN.labels[well]], well), DESIGN
    ).interval
    assert 0.7 < low < 0.85
    assert high == 1


def test_intervals_cover_the_truth_when_wells_and_experiments_differ():
    rng, covered = np.random.default_rng(0), []
    well = np.repeat(np.arange(16), 100)
    for _ in range(150):
        hit_probability = 0.7 + rng.uniform(-0.1, 0.1, 4).repeat(4) + rng.uniform(-0.15, 0.15, 16)
        predicted = DESIGN.labels[well] ^ (rng.random(1600) > hit_probability[well])
        low, high = score_predictions(
            HeldOutPredictions(np.eye(2)[predicted], well), DESIGN
        ).interval
        covered.append(low <= 0.7 <= high)
    assert np.mean(covered) > 0.88


def test_calibration_error_is_the_gap_between_confidence_and_accuracy():
    true_labels = np.repeat([0, 1], 10)
    predicted = true_labels ^ (np.arange(20) % 10 < 3)
    assert compute_calibration_error(
        np.eye(2)[predicted] * 0.9 + 0.05, true_labels
    ) == pytest.approx(0.95 - 0.7)
