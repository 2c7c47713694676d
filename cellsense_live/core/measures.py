"""The registry of the measures by which conditions are compared with the control."""

from typing import Annotated, NamedTuple

from pydantic import AfterValidator, WithJsonSchema


class MeasureDefinition(NamedTuple):
    """How one measure is named, scaled and tested."""

    label: str
    unit: str
    column: str  # in the table of wells
    is_ratio: bool = False  # tested on the log scale, with its effect in per cent
    uses_baseline: bool = True  # each well's value before dosing is subtracted, if there is one
    needs_tracking: bool = True  # withheld if the frame interval is too long to track cells
    alpha_weight: float = 1.0  # its relative part of the false-positive rate
    min_effect: float = 0.0  # on the tested scale; a smaller one can be a bias of the estimator
    floor_fraction: float = 0.07  # of the mean over wells; the lower bound before the logarithm


MEASURES = {
    "speed": MeasureDefinition(
        "Speed", "µm/min", "speed_um_min", is_ratio=True, alpha_weight=6, min_effect=0.02
    ),
    "persistence": MeasureDefinition(
        "Persistence", "cosine of the turn", "persistence", min_effect=0.03
    ),
    "confined": MeasureDefinition(
        "Confined share", "share of cells", "confined_share", min_effect=0.04
    ),
    "directed": MeasureDefinition(
        "Directed share", "share of cells", "directed_share", min_effect=0.06
    ),
    # A baseline is too short to estimate a growth rate.
    "growth": MeasureDefinition(
        "Growth", "doublings/day", "doublings_per_day", uses_baseline=False, needs_tracking=False
    ),
    # The effect, in per cent, is 100 times the hazard ratio less 100.
    "death": MeasureDefinition(
        "Death",
        "deaths/cell/day",
        "deaths_per_cell_day",
        is_ratio=True,
        uses_baseline=False,
        alpha_weight=2,
        min_effect=0.3,
    ),
    "area": MeasureDefinition(
        "Area", "µm²", "area_um2", is_ratio=True, needs_tracking=False, min_effect=0.05
    ),
}
"""The values of each come from a function of `comparison.measurements.ESTIMATORS`."""


def _validate_measure(name: str) -> str:
    if name not in MEASURES:
        raise ValueError(f"expected one of {', '.join(MEASURES)}")
    return name


Measure = Annotated[
    str,
    AfterValidator(_validate_measure),
    WithJsonSchema({"type": "string", "enum": list(MEASURES)}),
]
"""A key of `MEASURES`."""
