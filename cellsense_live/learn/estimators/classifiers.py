"""Standard classifiers, fitted to standardised features with equal class priors.

Each takes (r, f) `values` with NaN for a missing feature, (r,) `labels` and `class_count`.
"""

import warnings
from collections.abc import Callable

import numpy as np

from cellsense_live.core.arrays import Floats, Ints
from cellsense_live.learn.dataset.samples import centre_features, compute_finite_mean
from cellsense_live.learn.estimators.scorers import LinearScorer, QuadraticScorer

ClassifierTrainer = Callable[[Floats, Ints, int], LinearScorer | QuadraticScorer]

SHRINKAGE = 0.3
"""The weight of the identity matrix in a shrunk covariance."""


def standardise_features(values: Floats) -> tuple[Floats, Floats, Floats]:
    """Convert features to z-scores.

    Parameters
    ----------
    values
        (r, f) features; NaN where missing.

    Returns
    -------
    standardised
        (r, f) z-scores; 0 where missing.
    centre, scale
        (f,) means and SDs. A constant or always missing feature has an infinite scale.
    """
    centre = np.nan_to_num(compute_finite_mean(values))
    deviations = centre_features(values, centre)
    scale = np.sqrt((deviations * deviations).mean(axis=0))
    scale[scale <= 1e-6 * np.abs(centre)] = np.inf
    return deviations / scale, centre, scale


def fit_qda(values: Floats, labels: Ints, class_count: int) -> QuadraticScorer:
    """Fit quadratic discriminant analysis with shrunk covariances."""
    standardised, centre, scale = standardise_features(values)
    means, covariances = _fit_gaussians(standardised, labels, class_count)
    whitening = np.linalg.inv(np.linalg.cholesky(covariances)).transpose(0, 2, 1)
    return QuadraticScorer(
        centre=centre,
        whitening=whitening / scale[:, None],
        means=np.einsum("cf,cfg->cg", means, whitening),
        bias=-np.linalg.slogdet(covariances)[1] / 2,
    )


def fit_lda(values: Floats, labels: Ints, class_count: int) -> LinearScorer:
    """Fit linear discriminant analysis with a shrunk covariance."""
    standardised, centre, scale = standardise_features(values)
    means, covariances = _fit_gaussians(standardised, labels, class_count)
    weights = np.linalg.solve(covariances.mean(axis=0), means.T)
    bias = -(means.T * weights).sum(axis=0) / 2
    return LinearScorer(centre=centre, weights=weights / scale[:, None], bias=bias)


def fit_svm(values: Floats, labels: Ints, class_count: int) -> LinearScorer:
    """Fit one-versus-rest linear support vector machines, whose scores are the margins."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.svm import LinearSVC

    standardised, centre, scale = standardise_features(values)
    svm = LinearSVC(C=1 / values.shape[1], class_weight="balanced", random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        svm.fit(standardised, labels)
    signs = np.array([-1, 1]) if class_count == 2 else 1
    weights = svm.coef_.T * signs / scale[:, None]
    return LinearScorer(centre=centre, weights=weights, bias=svm.intercept_ * signs)


def _fit_gaussians(standardised: Floats, labels: Ints, class_count: int) -> tuple[Floats, Floats]:
    means, covariances = [], []
    for label in range(class_count):
        rows = standardised[labels == label]
        means.append(rows.mean(axis=0))
        deviations = rows - means[-1]
        covariances.append(deviations.T @ deviations / len(rows))
    identity = np.eye(standardised.shape[1])
    return np.array(means), (1 - SHRINKAGE) * np.array(covariances) + SHRINKAGE * identity
