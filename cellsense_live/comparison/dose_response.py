"""Hill curve fitting, with an EC50 where the dose range supports one."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit, fdtrc, fdtri

from cellsense_live.core.arrays import Floats

MIN_DOSE_COUNT = 3  # besides the control

_HILL_SLOPES = np.geomspace(0.5, 4, 19)
_LOG_SEARCH_MARGIN = np.log(100)  # extension of the EC50 grid beyond the dose range
_EC50_GRID_SIZE = 401
_TREND_ALPHA = 0.05
_UNCONFIRMED_TREND_ALPHA = 0.005  # for an EC50 where no single dose differs from the control


def fit_hill_curve(
    doses: Floats,
    effects: Floats,
    *,
    to_effect_unit: Callable[[Any], Any],
    any_dose_differs: bool | None,
) -> dict[str, Any]:
    """Fit a Hill curve by grid search, with a profile-likelihood interval for the EC50.

    The curve is linear in its two plateaus, so a grid over EC50 and slope needs no initial value.

    Parameters
    ----------
    doses, effects
        (w,) dose and effect of each well. Control wells have dose 0.
    to_effect_unit
        Converts `effects` to the unit that is reported.
    any_dose_differs
        Whether any dose differs significantly from the control; None if none was testable.

    Returns
    -------
    dict[str, Any]
        Fields of a `DoseResponse`. It has `reason` in place of `ec50` if there is no EC50.
    """
    fields: dict[str, Any] = {"points": _zip_points(doses, to_effect_unit(effects))}
    log_doses = np.log(np.unique(doses[doses > 0]))
    if len(log_doses) < MIN_DOSE_COUNT:
        reason = (
            f"A curve takes {MIN_DOSE_COUNT} doses besides the control; there are {len(log_doses)}."
        )
        return fields | {"reason": reason}
    hill_slopes = _HILL_SLOPES if len(log_doses) > MIN_DOSE_COUNT + 1 else np.ones(1)
    log_ec50s = np.linspace(
        log_doses[0] - _LOG_SEARCH_MARGIN, log_doses[-1] + _LOG_SEARCH_MARGIN, _EC50_GRID_SIZE
    )
    responses = _evaluate_hill(doses, log_ec50s[:, None, None], hill_slopes[:, None])
    centred_responses = responses - responses.mean(axis=-1, keepdims=True)
    centred_effects = effects - effects.mean()
    total_sum = centred_effects @ centred_effects
    cross_products = centred_responses @ centred_effects
    amplitudes = cross_products / (centred_responses * centred_responses).sum(axis=-1)
    residual_sums = np.maximum(total_sum - amplitudes * cross_products, 0)
    best = np.unravel_index(residual_sums.argmin(), residual_sums.shape)
    log_ec50, hill = log_ec50s[best[0]], hill_slopes[best[1]]

    curve_doses = np.exp(np.linspace(log_doses[0], log_doses[-1], 50))
    curve = effects.mean() + amplitudes[best] * (
        _evaluate_hill(curve_doses, log_ec50, hill) - responses[best].mean()
    )
    fields["curve"] = _zip_points(curve_doses, to_effect_unit(curve))
    parameter_count = 2 + (len(hill_slopes) > 1)  # beyond those of a constant fit
    degrees_of_freedom = len(doses) - 1 - parameter_count
    residual_variance = residual_sums[best] / degrees_of_freedom
    curve_p_value = _compute_f_test(
        total_sum, residual_sums[best], parameter_count, degrees_of_freedom
    )
    # With few wells the curve leaves one degree of freedom, and a line has far more power.
    line_sum = total_sum * (1 - _compute_rank_fit(doses, centred_effects))
    trend_p_value = min(curve_p_value, _compute_f_test(total_sum, line_sum, 1, len(doses) - 2))
    if trend_p_value >= _TREND_ALPHA:
        if _is_monotonic(doses, effects):
            reason = "No EC50: the means change steadily with dose, but need more wells to tell."
        else:
            reason = "No EC50: the wells show no clear trend with dose."
        return fields | {"reason": reason}
    if any_dose_differs is False and trend_p_value >= _UNCONFIRMED_TREND_ALPHA:
        reason = "No EC50: there is a trend with dose, but no dose is confirmed to differ."
        return fields | {"reason": reason}
    max_residual_sum = residual_sums[best] + residual_variance * fdtri(1, degrees_of_freedom, 0.95)
    plausible = log_ec50s[residual_sums.min(axis=1) <= max_residual_sum]
    if log_ec50 > log_doses[-1] or plausible[-1] == log_ec50s[-1]:
        return fields | {"reason": "No EC50: the effect has not levelled off. Add higher doses."}
    if log_ec50 < log_doses[0] or plausible[0] == log_ec50s[0]:
        return fields | {
            "reason": "No EC50: the lowest dose has most of the effect. Add lower ones."
        }
    grid_step = log_ec50s[1] - log_ec50s[0]
    interval = np.exp([plausible[0] - grid_step / 2, plausible[-1] + grid_step / 2]).tolist()
    return fields | {"ec50": np.exp(log_ec50), "interval": interval, "hill": hill}


def _compute_f_test(
    total_sum: float, residual_sum: float, parameter_count: int, degrees_of_freedom: int
) -> float:
    """Return the p-value of a fit against a constant, from their sums of squared residuals."""
    explained = max(total_sum - residual_sum, 0) / parameter_count
    f_statistic = explained / max(residual_sum / degrees_of_freedom, 1e-18)
    return float(fdtrc(parameter_count, degrees_of_freedom, f_statistic))


def _compute_rank_fit(doses: Floats, centred_effects: Floats) -> float:
    """Return the R² of a straight line through the effects against the rank of the dose."""
    ranks = np.unique(doses, return_inverse=True)[1]
    centred_ranks = ranks - ranks.mean()
    sums = (centred_ranks @ centred_ranks) * (centred_effects @ centred_effects)
    return float((centred_ranks @ centred_effects) ** 2 / sums) if sums else 0.0


def _is_monotonic(doses: Floats, effects: Floats) -> bool:
    ranks = np.unique(doses, return_inverse=True)[1]
    steps = np.diff(np.bincount(ranks, effects) / np.bincount(ranks))
    return bool((steps > 0).all() or (steps < 0).all())


def _evaluate_hill(doses: Floats, log_ec50: Any, hill: Any) -> Floats:
    """Return the fraction of the maximal effect at each dose."""
    fractions: Floats = expit(hill * (np.log(np.maximum(doses, 1e-300)) - log_ec50))
    return fractions


def _zip_points(doses: Floats, effects: Floats) -> list[tuple[float, float]]:
    return list(zip(doses.tolist(), effects.tolist(), strict=True))
