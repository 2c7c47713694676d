import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.preprocessing import scale
from sklearn.svm import LinearSVC

from cellsense_live.learn.estimators.classifiers import SHRINKAGE, fit_lda, fit_qda, fit_svm
from cellsense_live.learn.estimators.scorers import softmax


def make_rows(classes):
    rng = np.random.default_rng(0)
    labels = rng.choice(classes, 900, p=np.arange(1, classes + 1) / sum(range(classes + 1)))
    values = rng.normal(labels[:, None] / 2, 1 + labels[:, None] / 3, (900, 4))
    return values @ rng.normal(size=(4, 4)) * [1, 10, 100, 0.1] + 7, labels


def test_qda_matches_scikit_learn_with_equal_priors():
    values, labels = make_rows(3)
    reference = QuadraticDiscriminantAnalysis(priors=[1 / 3] * 3, reg_param=SHRINKAGE)
    expected = reference.fit(scale(values), labels).predict_proba(scale(values))
    assert softmax(fit_qda(values, labels, 3).compute_scores(values)) == pytest.approx(
        expected, abs=0.01
    )


def test_lda_is_gaussians_with_one_covariance():
    values, labels = make_rows(3)
    parts = [scale(values)[labels == label] for label in range(3)]
    pooled = np.mean([np.cov(part.T, bias=True) for part in parts], axis=0)
    shrunk = (1 - SHRINKAGE) * pooled + SHRINKAGE * np.eye(4)
    densities = [
        multivariate_normal(part.mean(axis=0), shrunk).logpdf(scale(values)) for part in parts
    ]
    actual = softmax(fit_lda(values, labels, 3).compute_scores(values))
    assert actual == pytest.approx(softmax(np.array(densities).T), abs=1e-4)


@pytest.mark.parametrize("classes", [2, 3])
def test_exported_svm_matches_scikit_learn(classes):
    values, labels = make_rows(classes)
    reference = LinearSVC(C=1 / 4, class_weight="balanced").fit(scale(values), labels)
    actual = fit_svm(values, labels, classes).compute_scores(values).argmax(axis=1)
    assert actual.tolist() == reference.predict(scale(values)).tolist()


@pytest.mark.parametrize("classifier", [fit_qda, fit_lda, fit_svm])
def test_missing_and_constant_features_are_ignored(classifier):
    values, labels = make_rows(2)
    padded = np.column_stack([values, np.full(900, np.nan), np.full(900, 3.3)])
    scorer = classifier(padded, labels, 2)
    queries = np.column_stack([values, np.full((900, 2), 1e6)])
    assert scorer.compute_scores(queries) == pytest.approx(scorer.compute_scores(padded))
