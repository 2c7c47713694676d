"""Trained classifiers as serializable records, independent of scikit-learn's version.

`compute_scores` maps (r, f) features to (r, classes) log-probabilities, up to a constant per row. A
missing feature is imputed with the training mean. A row of NaN is an abstention. The value of
`type` is stored, and selects the class on loading.
"""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from cellsense_live.core.arrays import Floats
from cellsense_live.core.serialization import Float32Array, StrictRecord
from cellsense_live.learn.dataset.samples import centre_features

_VOTE_SMOOTHING = 0.01  # added to each vote fraction, so that no probability is 0


class LinearScorer(StrictRecord):
    """A linear discriminant or support vector machine. An unused feature has weight 0."""

    type: Literal["linear"] = "linear"
    centre: Float32Array  # (f,)
    weights: Float32Array  # (f, classes)
    bias: Float32Array  # (classes,)

    def compute_scores(self, values: Floats) -> Floats:
        """Return the (r, classes) linear scores of (r, f) features."""
        return centre_features(values, self.centre) @ self.weights + self.bias


class QuadraticScorer(StrictRecord):
    """One Gaussian for each class."""

    type: Literal["quadratic"] = "quadratic"
    centre: Float32Array  # (f,)
    whitening: Float32Array  # (classes, f, f)
    means: Float32Array  # (classes, f), whitened
    bias: Float32Array  # (classes,)

    def compute_scores(self, values: Floats) -> Floats:
        """Return the (r, classes) Gaussian log densities of (r, f) features."""
        deviations = centre_features(values, self.centre) @ self.whitening - self.means[:, None]
        scores: Floats = self.bias - np.einsum("crf,crf->rc", deviations, deviations) / 2
        return scores


class SwitchScorer(StrictRecord):
    """Selects a scorer by the last feature's value (0, 1, ...). At least one case is set."""

    type: Literal["switch"] = "switch"
    cases: tuple[LinearScorer | QuadraticScorer | None, ...]

    def compute_scores(self, values: Floats) -> Floats:
        """Return (r, classes) scores of (r, f + 1) features; NaN where the case is None."""
        scorers = {case: scorer for case, scorer in enumerate(self.cases) if scorer}
        scores = np.full((len(values), len(scorers[min(scorers)].bias)), np.nan)
        for case, scorer in scorers.items():
            rows = values[:, -1] == case
            scores[rows] = scorer.compute_scores(values[rows, :-1])
        return scores


class ForestScorer(StrictRecord):
    """A random forest. Its features must not be missing."""

    type: Literal["forest"] = "forest"
    splits: Float32Array  # (trees, nodes, 4) feature, threshold, left child, right child
    shares: Float32Array  # (trees, nodes, classes) class fractions; a leaf's children are -1

    def compute_scores(self, values: Floats) -> Floats:
        """Return the (r, classes) log mean leaf fractions of (r, f) features."""
        trees, rows = np.arange(len(self.splits))[:, None], np.arange(len(values))
        node = np.zeros((len(trees), len(rows)), np.intp)
        for _ in range(self.splits.shape[1]):
            feature, threshold, left, right = self.splits[trees, node].transpose(2, 0, 1)
            if (left < 0).all():
                break
            child = np.where(values[rows, feature.astype(np.intp)] <= threshold, left, right)
            node = np.where(left < 0, node, child.astype(np.intp))
        return np.asarray(
            np.log(self.shares[trees, node].mean(axis=0, dtype=np.float64) + _VOTE_SMOOTHING)
        )


class NearestNeighbourScorer(StrictRecord):
    """The vote of the nearest training rows."""

    type: Literal["neighbours"] = "neighbours"
    centre: Float32Array  # (f,)
    gain: Float32Array  # (f,)
    rows: Float32Array  # (r, f) centred, and multiplied by `gain`
    votes: Float32Array  # (r, classes)
    count: int = Field(ge=1)

    def compute_scores(self, values: Floats) -> Floats:
        """Return the (r, classes) log vote fractions of (r, f) features."""
        from scipy.spatial import KDTree

        queries = centre_features(values, self.centre) * self.gain
        nearest = KDTree(self.rows).query(queries, np.arange(self.count) + 1)[1]
        votes = self.votes[nearest].sum(axis=1, dtype=np.float64)
        return np.asarray(np.log(votes / votes.sum(axis=1, keepdims=True) + _VOTE_SMOOTHING))


class FeatureSubsetScorer(StrictRecord):
    """Applies a scorer to a subset of the feature columns."""

    type: Literal["selected"] = "selected"
    columns: tuple[int, ...]
    scorer: LinearScorer | ForestScorer | NearestNeighbourScorer = Field(discriminator="type")

    def compute_scores(self, values: Floats) -> Floats:
        """Return the (r, classes) scores of the selected columns of (r, f) features."""
        return self.scorer.compute_scores(values[:, self.columns])


Scorer = Annotated[
    LinearScorer | QuadraticScorer | SwitchScorer | FeatureSubsetScorer, Field(discriminator="type")
]


def softmax(scores: Floats) -> Floats:
    """Convert scores to probabilities along the last axis."""
    odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
    probabilities: Floats = odds / odds.sum(axis=-1, keepdims=True)
    return probabilities
