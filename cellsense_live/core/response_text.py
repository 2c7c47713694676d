"""The sentences that say what each treatment did, by how much and since when."""

from cellsense_live.core.comparison import Comparison, Effect
from cellsense_live.core.effect_text import format_effect, format_number

_MAX_ARRESTED_FRACTION = 0.25  # of the control's growth rate

# By measure, in the order of presentation: the verb for a decrease and for an increase.
_VERBS = {
    "death": ("protects cells from death", "kills cells"),
    "growth": ("slows growth", "speeds up growth"),
    "speed": ("slows migration", "speeds up migration"),
    "area": ("shrinks cells", "enlarges cells"),
}


def summarise_response(comparison: Comparison) -> list[str]:
    """Return a sentence for each condition with a finding in death, growth, speed or area."""
    findings = {(e.condition, e.measure): e for e in comparison.effects if e.differs}
    origin = "the start" if comparison.dosed_at_s is None else "dosing"
    sentences = []
    for condition in dict.fromkeys(condition for condition, _ in findings):
        effects = [findings[condition, key] for key in _VERBS if (condition, key) in findings]
        if effects:
            clauses = "; ".join(_describe_finding(effect) for effect in effects)
            hours = min(effect.found_at_s or 0 for effect in effects) / 3600
            sentences.append(f"{condition} {clauses}. First found {hours:.2g} h after {origin}.")
    return sentences


def _describe_finding(effect: Effect) -> str:
    verb, text = _VERBS[effect.measure][effect.effect > 0], format_effect(effect)
    if effect.measure == "death":
        ratio, *bounds = (
            format_number(1 + percent / 100)
            for percent in (effect.effect, *(effect.interval or ()))
        )
        return f"{verb} (hazard ratio {ratio}, 95% interval {' to '.join(bounds)})"
    if effect.measure != "growth":
        return f"{verb} ({text.effect})"
    if effect.effect < 0 and effect.value < _MAX_ARRESTED_FRACTION * abs(effect.control_value):
        is_declining = effect.value < -_MAX_ARRESTED_FRACTION * abs(effect.control_value)
        verb = "reduces the live count" if is_declining else "arrests growth"
    return f"{verb} ({text.value} against {text.control_value} doublings a day)"
