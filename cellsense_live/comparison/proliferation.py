"""Doubling times and growth rate inhibition, derived from a comparison's growth rates.

GR, GR50 and GRmax are those of Hafner, Niepel, Chung and Sorger, Nature Methods 13:521 (2016).
"""

from statistics import fmean, stdev

import numpy as np
from pydantic import BaseModel, Field
from scipy.special import expit, stdtrit

from cellsense_live.core.arrays import Floats
from cellsense_live.core.comparison import Comparison, DoseResponse

_MIN_CONTROL_DOUBLINGS = 0.25  # GR divides by the control's growth, so counting noise must not rule
_MIN_DOSE_COUNT = 3
_HILL_SLOPES = np.geomspace(0.3, 5, 25)


class ConditionGrowth(BaseModel):
    """The growth of one condition. A doubling time is None unless its rate is positive."""

    condition: str
    control: bool
    dose: float | None
    wells: int
    doublings_per_day: float
    doubling_time_h: float | None
    low_95_h: float | None
    high_95_h: float | None = Field(description="Null if the wells are compatible with no growth.")
    gr: float | None = Field(description="1 is the control's growth, 0 arrest, and below 0 loss.")


class GrowthInhibition(BaseModel):
    """The GR metrics of one compound."""

    compound: str | None
    dose_unit: str | None
    gr50: float | None = Field(None, description="The dose at which the fitted GR is 0.5.")
    gr_max: float | None = Field(None, description="The mean GR at the highest dose.")
    reason: str | None = None


class Proliferation(BaseModel):
    """The growth of each condition, and the GR metrics of each compound."""

    conditions: list[ConditionGrowth]
    compounds: list[GrowthInhibition]
    reason: str | None = Field(description="Why there are no GR values.")


def summarise_proliferation(comparison: Comparison | None) -> Proliferation:
    """Derive doubling times, GR values, GR50 and GRmax.

    Parameters
    ----------
    comparison
        Supplies the growth rate of each well, and its effects against the control.

    Returns
    -------
    Proliferation
        Intervals are 95% t-intervals over wells. GR needs a control that has measurably grown.
    """
    wells = comparison.wells if comparison else []
    wells = [well for well in wells if "growth" in well.response and not well.omission]
    if comparison is None or not wells:
        return Proliferation(conditions=[], compounds=[], reason="Growth is not measured yet.")
    control_rates = [well.response["growth"] for well in wells if well.control]
    reason = _check_control_growth(control_rates, comparison.elapsed_s)
    control_rate = fmean(control_rates) if control_rates else np.nan
    effects = {e.condition: e for e in comparison.effects if e.measure == "growth"}
    conditions = []
    for (name, is_control), well in {(w.condition, w.control): w for w in wells}.items():
        rates = [
            w.response["growth"] for w in wells if (w.condition, w.control) == (name, is_control)
        ]
        interval, effect, gr = _compute_interval(rates), effects.get(name), None
        if not reason and (is_control or (effect and not effect.confounders)):
            difference = effect.effect if effect and not is_control else 0.0
            gr = float(compute_gr(np.array(control_rate + difference), control_rate))
        conditions.append(
            ConditionGrowth(
                condition=name,
                control=is_control,
                dose=well.dose,
                wells=len(rates),
                doublings_per_day=fmean(rates),
                doubling_time_h=_convert_to_doubling_time_h(fmean(rates)),
                low_95_h=_convert_to_doubling_time_h(interval[1]) if interval else None,
                high_95_h=_convert_to_doubling_time_h(interval[0]) if interval else None,
                gr=gr,
            )
        )
    compounds = [
        _summarise_compound(curve, control_rate, reason)
        for curve in comparison.dose_responses
        if curve.measure == "growth"
    ]
    return Proliferation(conditions=conditions, compounds=compounds, reason=reason)


def compute_gr(rates: Floats, control_rate: float) -> Floats:
    """Return the GR value of each of `rates`, which share the unit of `control_rate`."""
    return np.asarray(np.exp2(rates / control_rate) - 1)


def fit_gr50(doses: Floats, gr: Floats) -> float | None:
    """Fit a Hill curve that falls from a GR of 1, by least squares over a grid.

    Parameters
    ----------
    doses, gr : (w,)
        The positive dose and the GR value of each treated well.

    Returns
    -------
    float or None
        The dose at which the curve is 0.5. None if that is outside the range of `doses`.
    """
    log_doses = np.log(doses)
    log_ec50s = np.linspace(log_doses.min() - np.log(100), log_doses.max() + np.log(100), 401)
    fractions = expit(_HILL_SLOPES[:, None] * (log_doses - log_ec50s[:, None, None]))
    amplitudes = np.clip(fractions @ (1 - gr) / (fractions**2).sum(axis=-1), 0, 2)
    residual_sums = ((1 - gr - amplitudes[..., None] * fractions) ** 2).sum(axis=-1)
    best = np.unravel_index(residual_sums.argmin(), residual_sums.shape)
    if amplitudes[best] <= 0.5:
        return None
    log_gr50 = log_ec50s[best[0]] - np.log(2 * amplitudes[best] - 1) / _HILL_SLOPES[best[1]]
    return float(np.exp(log_gr50)) if log_doses.min() <= log_gr50 <= log_doses.max() else None


def _summarise_compound(
    curve: DoseResponse, control_rate: float, reason: str | None
) -> GrowthInhibition:
    result = GrowthInhibition(compound=curve.compound, dose_unit=curve.dose_unit, reason=reason)
    doses, differences = np.array(curve.points).reshape(-1, 2).T
    if reason:
        return result
    if not curve.curve or len(np.unique(doses[doses > 0])) < _MIN_DOSE_COUNT:
        result.reason = curve.reason  # too few doses, or a confounder
        return result
    gr = compute_gr(control_rate + differences, control_rate)
    result.gr_max = float(gr[doses == doses.max()].mean())
    result.gr50 = fit_gr50(doses[doses > 0], gr[doses > 0])
    if result.gr50 is None:
        result.reason = "No GR50: the fitted GR does not cross 0.5 within the tested doses."
    return result


def _check_control_growth(rates: list[float], elapsed_s: float) -> str | None:
    if not rates:
        return "GR values need a control."
    interval = _compute_interval(rates)
    doublings = fmean(rates) * elapsed_s / 86_400
    if doublings < _MIN_CONTROL_DOUBLINGS or (interval and interval[0] <= 0):
        return (
            f"GR values need a control that has grown by {_MIN_CONTROL_DOUBLINGS:g} doublings, "
            f"with an interval above 0. It has grown by {doublings:.2f}."
        )
    return None


def _compute_interval(rates: list[float]) -> tuple[float, float] | None:
    if len(rates) < 2:
        return None
    half_width = float(stdtrit(len(rates) - 1, 0.975)) * stdev(rates) / len(rates) ** 0.5
    return fmean(rates) - half_width, fmean(rates) + half_width


def _convert_to_doubling_time_h(doublings_per_day: float) -> float | None:
    return 24 / doublings_per_day if doublings_per_day > 1e-9 else None
