"""Linear discriminants with between-well and within-well variance components.

A feature that varies between wells of one condition gets little weight, however well it separates
the training cells. Only each well's moments are needed, so refitting is cheap.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cellsense_live.core.arrays import Bools, Floats, Ints
from cellsense_live.learn.dataset.samples import TrainingSet, centre_features, compute_finite_mean

_PRIOR_WELL_COUNT = 4.0  # weight of the prior variances, in wells
_PRIOR_VARIANCE_RATIO = 0.05  # prior between-well variance over within-well variance
_HALF_WEIGHT_TRACK_COUNT = 2.0  # track count at which a well has weight 0.5


@dataclass(frozen=True)
class DiscriminantSpec:
    """The features and regularisation of one ensemble member."""

    columns: Ints
    correlation: float = 0.0  # factor on the correlations; 0 gives a diagonal covariance
    top_feature_count: int | None = None  # keep only this many of the most separating columns


@dataclass(frozen=True)
class WellMoments:
    """Moments of f features in w wells, with cross products for the first c features."""

    means: Floats  # (w, f)
    squares: Floats  # (w, f) summed squares about the mean
    scatter: Floats  # (w, c, c) summed products about the mean
    track_weights: Floats  # (w,) summed weights
    labels: Ints  # (w,)
    is_scored: Bools  # (w,) False for a well that was normalised to itself
    systematic_errors: Floats  # (c,) smaller differences between classes are ignored

    @classmethod
    def from_training_set(cls, training_set: TrainingSet, systematic_errors: Floats) -> Self:
        """Compute each well's moments, with c = `len(systematic_errors)`."""
        correlated_count = len(systematic_errors)
        samples = [well.samples for well in training_set.wells]
        squares, products = zip(*(part.sums_of_squares for part in samples), strict=True)
        return cls(
            means=np.array([part.mean for part in samples]),
            squares=np.array(squares),
            scatter=np.array(products)[:, :correlated_count, :correlated_count],
            track_weights=np.array([part.weight.sum() for part in samples]),
            labels=training_set.labels,
            is_scored=np.array([not well.is_reference for well in training_set.wells]),
            systematic_errors=systematic_errors,
        )


@dataclass(frozen=True)
class ClassStatistics:
    """Class means, and the covariance of wells or tracks about them."""

    centre: Floats  # (f,)
    offsets: Floats  # (classes, f) from the centre
    scale: Floats  # (f,) standard deviations; infinite for a feature that never varies
    correlations: Floats  # (c, c)

    @classmethod
    def from_moments(cls, moments: WellMoments, is_training: Bools, *, per_track: bool) -> Self:
        """Estimate the statistics from a subset of the wells.

        Parameters
        ----------
        moments
            w wells.
        is_training
            (w,) the wells to use.
        per_track
            Whether to model the variance of single tracks, rather than of well means.

        Returns
        -------
        Self
            Variances are shrunk towards a prior of `_PRIOR_WELL_COUNT` wells.
        """
        labels, track_weights = moments.labels[is_training], moments.track_weights[is_training]
        centre = np.nan_to_num(compute_finite_mean(moments.means[is_training]))
        means = centre_features(moments.means[is_training], centre)
        precision = track_weights / (track_weights + _HALF_WEIGHT_TRACK_COUNT)
        class_weights = (labels == np.arange(labels.max() + 1)[:, None]) * precision
        offsets = class_weights @ means / class_weights.sum(axis=1, keepdims=True)
        weights = precision / precision.mean() * moments.is_scored[is_training]
        residuals = (means - offsets[labels]) * np.sqrt(weights[:, None])
        between_dof = (weights > 0).sum() - len(set(labels[weights > 0].tolist()))

        within_dof = max((track_weights - 1).clip(min=0).sum(), 1)
        within = is_training @ moments.squares / within_dof
        expected = within * (
            _PRIOR_VARIANCE_RATIO + np.average(1 / track_weights.clip(min=1), weights=precision)
        )
        prior = np.maximum(expected, means.var(axis=0) / 10)
        between = ((residuals * residuals).sum(axis=0) + _PRIOR_WELL_COUNT * prior) / (
            between_dof + _PRIOR_WELL_COUNT
        )

        correlated_count = moments.scatter.shape[1]
        within_covariance = np.tensordot(is_training * 1.0, moments.scatter, 1) / within_dof
        between_weight = between_dof / (
            between_dof + correlated_count
        )  # few wells cannot estimate correlations
        correlated_residuals = residuals[:, :correlated_count]
        correlations = (1 - between_weight) * _to_correlations(
            within_covariance
        ) + between_weight * _to_correlations(correlated_residuals.T @ correlated_residuals)
        variance = between
        if per_track:
            variance, between_sd = between + within, np.sqrt(between[:correlated_count])
            correlations = _to_correlations(
                within_covariance + correlations * np.outer(between_sd, between_sd)
            )
        scale = np.sqrt(variance)
        scale[scale <= 1e-6 * np.abs(centre) + 1e-12] = np.inf
        # A non-negative garrote: it removes small differences, and barely shrinks large ones.
        motion_offsets = offsets[:, :correlated_count]
        ranges = np.maximum(np.ptp(motion_offsets, axis=0), 1e-12)
        motion_offsets *= np.maximum(1 - (moments.systematic_errors / ranges) ** 2, 0)
        return cls(centre, offsets, scale, correlations)

    def fit_discriminant(self, spec: DiscriminantSpec) -> tuple[Floats, Floats]:
        """Fit one linear discriminant.

        Parameters
        ----------
        spec
            Its features and regularisation.

        Returns
        -------
        weights
            (f, classes), for features minus `centre`.
        biases
            (classes,)
        """
        columns = spec.columns
        if spec.top_feature_count:
            separation = (self.offsets[:, columns] / self.scale[columns]).var(axis=0)
            columns = columns[np.argsort(-separation, kind="stable")[: spec.top_feature_count]]
        scale = self.scale[columns, None]
        direction = standardised = self.offsets[:, columns].T / scale
        if spec.correlation:
            shrunk = spec.correlation * self.correlations[columns][:, columns]
            np.fill_diagonal(shrunk, 1)
            direction = np.linalg.solve(shrunk, standardised)
        weights = np.zeros(self.offsets.T.shape)
        weights[columns] = direction / scale
        return weights, -(direction * standardised).sum(axis=0) / 2


def _to_correlations(products: Floats) -> Floats:
    """Convert cross products to correlations, with 0 for a constant feature."""
    scale = np.sqrt(products.diagonal()) + 1e-9
    return products / np.outer(scale, scale)
