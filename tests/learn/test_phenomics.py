import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier

from cellsense_live.learn.algorithms import phenomics
from cellsense_live.learn.dataset.samples import TrackSamples, TrainingSet, WellSamples
from cellsense_live.learn.estimators.voting import FittedClassifier


def make_rows(seed, classes=3, count=300, features=200, effect=2.5):
    """Class c has a higher feature c."""
    labels = np.arange(count) % classes
    values = np.random.default_rng(seed).normal(size=(count, features)).astype(np.float32)
    values[np.arange(count), labels] += effect
    return values, labels


def make_training_set(values, labels):
    wells = []
    for label in np.unique(labels):
        class_values, zeros = values[labels == label], np.zeros((labels == label).sum(), int)
        wells.append(
            WellSamples(
                "one",
                TrackSamples.from_track_rows(class_values, class_values[:, :1]),
                zeros,
                zeros,
                zeros > 0,
            )
        )
    return TrainingSet(wells, np.unique(labels), len(wells))


def test_roc_auc_matches_scikit_learn_with_ties():
    values, labels = make_rows(0, features=4)
    values = values.round()
    expected = [[roc_auc_score(labels == c, column) for column in values.T] for c in range(3)]
    assert phenomics.compute_roc_auc(values, labels, 3) == pytest.approx(np.array(expected))


def test_selection_keeps_both_tails_or_the_top_fraction():
    areas = np.linspace(0.3, 0.9, 200)[None]
    assert phenomics.select_tail_features(areas).tolist() == [*range(20), *range(180, 200)]
    assert phenomics.select_top_features(areas).tolist() == [*range(195, 200)]


def test_perfect_features_are_kept_however_many_they_are():
    areas = np.r_[np.linspace(0.4, 0.6, 50), np.ones(50)][None]
    assert set(range(50, 100)) <= set(phenomics.select_tail_features(areas))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "name", ["phenomics", "phenomics-forest", "phenomics-lda", "phenomics-knn"]
)
def test_each_classifier_fits_and_round_trips_through_json(name, classes):
    fit = phenomics.VARIANTS[name].fit(make_training_set(*make_rows(0, classes)))
    values, labels = make_rows(1, classes)
    samples = TrackSamples.from_track_rows(values, values[:, :1])
    actual = FittedClassifier.model_validate_json(fit.model_dump_json()).predict_tracks(samples)
    assert (actual == fit.predict_tracks(samples)).all()
    assert np.mean(actual.argmax(axis=1) == labels) > 0.75


@pytest.mark.parametrize(
    "name", ["phenomics", "phenomics-forest", "phenomics-lda", "phenomics-knn"]
)
def test_a_few_constant_rows_give_probabilities(name):
    values = np.zeros((4, 10), np.float32)
    fit = phenomics.VARIANTS[name].fit(make_training_set(values, np.arange(4) % 2))
    assert fit.predict_tracks(TrackSamples.from_track_rows(values, values)).sum(
        axis=1
    ) == pytest.approx(1)


def test_forest_and_nearest_neighbours_match_scikit_learn(monkeypatch):
    (values, labels), (queries, _) = make_rows(0, features=4, effect=1), make_rows(1, features=4)
    fitted_forests, fit = [], RandomForestClassifier.fit
    monkeypatch.setattr(
        RandomForestClassifier, "fit", lambda *a: fitted_forests.append(a[0]) or fit(*a)
    )
    actual = np.exp(phenomics.fit_random_forest(values, labels, 3).compute_scores(queries)) - 0.01
    assert actual == pytest.approx(fitted_forests[0].predict_proba(queries), abs=1e-5)

    actual = (
        np.exp(phenomics.fit_nearest_neighbours(values, labels, 3).compute_scores(queries)) - 0.01
    )
    nearest = KNeighborsClassifier(9).fit(values / values.std(0), labels)
    assert actual == pytest.approx(nearest.predict_proba(queries / values.std(0)), abs=1e-5)
