"""Linear-model contrasts between each group of wells and a reference group."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from cellsense_live.core.arrays import Bools, Floats, Ints
from cellsense_live.core.comparison import ReplicateUnit

MIN_EXPERIMENT_COUNT = 3
"""From this many experiments with both groups, the replicates are experiments."""

_MIN_DEGREES_OF_FREEDOM = 2
_MAX_UNWEIGHTED_VARIANCE_RATIO = 2.0  # up to this, weights gain nothing over the ordinary t-test
_VARIANCE_ITERATIONS = 4


@dataclass(frozen=True)
class Contrast:
    """A difference from the reference group, with its standard error."""

    difference: float
    coefficients: Floats  # (w,) `difference` is their dot product with the wells' values
    standard_error: float
    residual_sd: float  # of one replicate
    degrees_of_freedom: int
    replicate_unit: ReplicateUnit
    replicate_counts: tuple[int, int]  # of the group and of the reference
    reason: str | None  # why no test is possible

    def compute_p_value(self, comparison_count: int = 1, *, margin: float = 0.0) -> float:
        """Return the two-sided p-value, with Šidák's adjustment for `comparison_count` tests.

        The null hypothesis is that the true difference is at most `margin` in size.
        """
        t_statistic = max(abs(self.difference) - margin, 0) / max(self.standard_error, 1e-300)
        p_value = min(2 * stdtr(self.degrees_of_freedom, -t_statistic), 1 - 1e-16)
        return float(-np.expm1(comparison_count * np.log1p(-p_value)))

    def compute_interval(self, comparison_count: int = 1) -> tuple[float, float]:
        """Return the 95% interval, which excludes 0 exactly if `compute_p_value` is below 0.05."""
        quantile = (1 + 0.95 ** (1 / comparison_count)) / 2
        half_width = float(stdtrit(self.degrees_of_freedom, quantile)) * self.standard_error
        return self.difference - half_width, self.difference + half_width


def estimate_contrasts(
    values: Floats,
    groups: Ints,
    experiments: Ints,
    *,
    sampling_variances: Floats | None = None,
    covariate: Floats | None = None,
    pool_experiments: bool = True,
) -> dict[int, Contrast]:
    """Estimate each group's contrast with group 0, the reference.

    The replicates are wells, blocked by experiment; or the means of experiments, for a group that
    shares `MIN_EXPERIMENT_COUNT` of them with the reference. For a group that shares none, the
    difference includes the experiment effect, so the replicates are whole runs, unblocked.

    Parameters
    ----------
    values
        (w,) one value per well.
    groups, experiments
        (w,) group and experiment index of each well.
    sampling_variances
        (w,) variance of each value from the sampling of cells. A replicate's weight is the inverse
        of this plus the estimated variance between replicates. By default weights are equal.
    covariate
        (w,) a linear term for which the contrasts are adjusted.
    pool_experiments
        If False, wells remain the replicates in any number of experiments.

    Returns
    -------
    dict[int, Contrast]
        The contrast of each group other than 0, in the unit of `values`.
    """
    variances = np.ones(len(values)) if sampling_variances is None else sampling_variances
    wells = _Wells(values, groups, experiments, variances, covariate)
    has_reference = np.isin(experiments, experiments[groups == 0])
    contrasts = wells.fit_contrasts(has_reference, "well")
    repeated_groups = [
        group
        for group in contrasts
        if len(np.unique(experiments[has_reference & (groups == group)])) >= MIN_EXPERIMENT_COUNT
    ]
    if pool_experiments and repeated_groups:
        is_repeated = has_reference & np.isin(groups, [0, *repeated_groups])
        contrasts |= wells.fit_contrasts(is_repeated, "experiment")
    for group in sorted(set(groups.tolist()) - {0, *contrasts}):
        contrasts |= wells.fit_contrasts(np.isin(groups, [0, group]), "run")
    return dict(sorted(contrasts.items()))


@dataclass(frozen=True)
class _Wells:
    """The arguments of `estimate_contrasts`."""

    values: Floats
    groups: Ints
    experiments: Ints
    variances: Floats
    covariate: Floats | None

    def fit_contrasts(self, is_included: Bools, unit: ReplicateUnit) -> dict[int, Contrast]:
        """Average the included wells into replicates, and fit group and block effects to those."""
        well_keys = np.arange(len(self.values)) * (unit == "well")
        keys = np.array([self.groups, self.experiments, well_keys])[:, is_included]
        (groups, blocks, _), replicate_index = np.unique(keys, axis=1, return_inverse=True)
        averaging = np.zeros((len(groups), len(self.values)))
        averaging[replicate_index.ravel(), np.flatnonzero(is_included)] = 1
        averaging /= averaging.sum(axis=1, keepdims=True)
        values, blocks = averaging @ self.values, blocks * (unit != "run")

        compared_groups = np.unique(groups[groups > 0])
        columns = [groups[:, None] == compared_groups, blocks[:, None] == np.unique(blocks)]
        if self.covariate is not None:
            columns.append(averaging @ (self.covariate - self.covariate.mean()))
        design = np.column_stack(columns).astype(float)
        degrees_of_freedom = len(values) - design.shape[1]
        weights = _estimate_weights(design, values, averaging**2 @ self.variances)
        estimator = _compute_estimator(design, weights)
        residuals = values - design @ (estimator @ values)
        variance = weights @ residuals**2 / max(degrees_of_freedom, 1)

        reason = None
        if degrees_of_freedom < _MIN_DEGREES_OF_FREEDOM:
            replicates = (
                f"so few {unit}s" if degrees_of_freedom else f"one {unit} for each condition"
            )
            reason = (
                f"No test is possible with {replicates}: cells of one {unit} are not replicates."
            )
        elif variance <= 1e-18 * (1 + values @ values):
            reason = f"No test is possible: the {unit}s do not vary."
        return {
            group: Contrast(
                difference=float(row @ values),
                coefficients=row @ averaging,
                standard_error=float(np.sqrt(variance * (row**2 / weights).sum())),
                residual_sd=float(np.sqrt(variance)),
                degrees_of_freedom=degrees_of_freedom,
                replicate_unit=unit,
                replicate_counts=(int((groups == group).sum()), int((groups == 0).sum())),
                reason=reason,
            )
            for group, row in zip(compared_groups.tolist(), estimator, strict=False)
        }


def _compute_estimator(design: Floats, weights: Floats) -> Floats:
    """Return the (p, r) matrix that maps r values to their weighted least-squares coefficients."""
    weighted_design = design.T * weights
    estimator: Floats = np.linalg.pinv(weighted_design @ design, hermitian=True) @ weighted_design
    return estimator


def _estimate_weights(design: Floats, values: Floats, sampling_variances: Floats) -> Floats:
    """Return (r,) weights of mean 1. The between-replicate variance is a moment estimate."""
    variances = sampling_variances
    for _ in range(_VARIANCE_ITERATIONS if len(values) > design.shape[1] else 0):
        if _are_similar(sampling_variances):
            break
        estimator = _compute_estimator(design, variances.min() / variances)
        residuals = values - design @ (estimator @ values)
        information = (1 - np.einsum("rp,pr->r", design, estimator)) / variances
        excess = (residuals**2 / variances).sum() - information @ sampling_variances
        variances = sampling_variances + max(excess / information.sum(), 0)
    weights: Floats = np.ones(len(values)) if _are_similar(variances) else 1 / variances
    weights /= weights.mean()
    return weights


def _are_similar(variances: Floats) -> bool:
    return not 0 < _MAX_UNWEIGHTED_VARIANCE_RATIO * variances.min() < variances.max()
