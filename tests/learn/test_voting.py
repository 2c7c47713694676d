import numpy as np
import pytest

from cellsense_live.learn.dataset.samples import TrackSamples
from cellsense_live.learn.estimators.scorers import LinearScorer, SwitchScorer
from cellsense_live.learn.estimators.voting import FittedClassifier, GroupClassifier

IDENTITY_SCORER = LinearScorer(centre=[0, 0], weights=np.eye(2), bias=[0, 0])


def make_samples(first_class, track_index=None):
    """Rows whose scores give the first class these probabilities."""
    values = np.log(np.column_stack([first_class, 1 - np.array(first_class)]))
    track_index = np.arange(len(values)) if track_index is None else np.array(track_index)
    return TrackSamples(
        values, track_index, np.zeros((track_index[-1] + 1, 1)), np.ones(track_index[-1] + 1)
    )


def test_a_track_takes_the_mean_of_its_sub_tracks():
    probabilities = FittedClassifier(scorer=IDENTITY_SCORER).predict_tracks(
        make_samples([0.9, 0.2, 0.4, 0.7], [0, 0, 0, 1])
    )
    assert probabilities[:, 0] == pytest.approx([0.5, 0.7])


def test_the_majority_wins_and_a_tie_goes_to_the_mean_score():
    probabilities = FittedClassifier(scorer=IDENTITY_SCORER).predict_groups(
        [make_samples([0.51, 0.51, 0.01]), make_samples([0.6, 0.1])]
    )
    assert probabilities[:, 0] == pytest.approx([2 / 3, 1 / 2], abs=1e-3)
    assert probabilities.argmax(axis=1).tolist() == [0, 1]


def test_motion_type_without_a_classifier_abstains():
    values = np.array([[2.0, 0, 0], [0, 2, 1], [0, 2, 1]])
    samples = TrackSamples.from_track_rows(values, values)
    fit = FittedClassifier(scorer=SwitchScorer(cases=(IDENTITY_SCORER, None)))
    assert np.isnan(fit.predict_tracks(samples)[:, 0]).tolist() == [False, True, True]
    assert fit.predict_groups([samples])[0] == pytest.approx([1, 0], abs=1e-3)


def test_group_confidence_saturates_with_track_count():
    fit = FittedClassifier(
        scorer=IDENTITY_SCORER, pool=GroupClassifier(scorer=IDENTITY_SCORER, half=10)
    )
    confidence = fit.predict_groups([make_samples([0.8] * n) for n in (10, 10_000)])[:, 0]
    assert confidence == pytest.approx([2 / 3, 0.8], abs=1e-3)


def test_tracks_that_lack_a_feature_do_not_dilute_it():
    fit, complete = (
        FittedClassifier(
            scorer=IDENTITY_SCORER, pool=GroupClassifier(scorer=IDENTITY_SCORER, half=0)
        ),
        make_samples([0.8] * 4),
    )
    sampled = make_samples([0.8, np.nan, np.nan, np.nan])
    assert fit.predict_groups([complete, sampled])[:, 0] == pytest.approx([0.8, 0.8])
