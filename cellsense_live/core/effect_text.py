"""The wording and rounding of effects, shared by the terminal, the report and the dashboard."""

from pydantic import BaseModel

from cellsense_live.core.comparison import Comparison, Effect
from cellsense_live.core.covariates import COVARIATES

_MIN_P_VALUE = 0.0001
_MAX_DECIMALS = 9  # hides floating-point error around 0


class EffectText(BaseModel):
    """The columns of one effect, as they are displayed. A missing value is an empty string."""

    value: str
    control_value: str
    baseline: str
    control_baseline: str
    effect: str
    interval: str
    replicates: str
    p_value: str
    test: str  # the p-value with its degrees of freedom
    outcome: str


def format_number(value: float | None, *, signed: bool = False) -> str:
    """Round `value` to three significant digits, without an exponent from 0.0001 upwards."""
    if value is None:
        return ""
    return f"{float(f'{round(value, _MAX_DECIMALS):.3g}') + 0.0:{'+' if signed else ''}.10g}"


def format_effect(effect: Effect) -> EffectText:
    """Return the displayed form of `effect`."""
    suffix = "%" if effect.effect_unit == "%" else ""
    bounds = (format_number(bound, signed=True) + suffix for bound in effect.interval or ())
    p_value, test = format_number(effect.p_value), ""
    if effect.p_value is not None:
        is_small = effect.p_value < _MIN_P_VALUE
        p_value = f"< {_MIN_P_VALUE}" if is_small else p_value
        test = f"p {'' if is_small else '= '}{p_value}, {effect.degrees_of_freedom} df"
    counts = effect.replicates or effect.wells, effect.control_replicates or effect.control_wells
    return EffectText(
        value=format_number(effect.value),
        control_value=format_number(effect.control_value),
        baseline=format_number(effect.baseline),
        control_baseline=format_number(effect.control_baseline),
        effect=format_number(effect.effect, signed=True) + suffix,
        interval=" to ".join(bounds),
        replicates=f"{counts[0]} against {counts[1]} {effect.replicate_unit or 'well'}s",
        p_value=p_value,
        test=test,
        outcome=describe_outcome(effect),
    )


def excludes_zero(effect: Effect) -> bool:
    """Return True if `effect` has an interval that lies on one side of 0."""
    return effect.interval is not None and effect.interval[0] * effect.interval[1] > 0


def describe_outcome(effect: Effect) -> str:
    """Return the outcome in words. It names a direction exactly if the interval excludes 0."""
    if effect.differs is None:
        return "no test possible"
    direction = "higher" if effect.effect > 0 else "lower"
    if effect.differs:
        return f"differs: {direction}"
    if not excludes_zero(effect):
        return "not shown to differ"
    if effect.confounders:
        labels = " and ".join(COVARIATES[name].label for name in effect.confounders)
        return f"{direction}, but confounded with {labels}"
    return f"{direction}, but not confirmed"


def list_caveats(comparison: Comparison) -> list[str]:
    """Return the sentences that explain the tests of `comparison`, followed by its notes."""
    caveats = []
    if any(effect.interval for effect in comparison.effects):
        caveats.append(
            "Final test: p-values and 95% intervals are adjusted over the conditions."
            if comparison.is_final
            else "Interim result: the final test, with p-values, is made at the planned end."
        )
    if any(excludes_zero(e) and not (e.differs or e.confounders) for e in comparison.effects):
        caveats.append(
            "An effect that is not confirmed has an interval that excludes 0, but is too small or "
            "too uncertain to count as a finding among all the measures and times that are tested."
        )
    return caveats + comparison.notes
