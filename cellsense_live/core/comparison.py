"""Stored records of each condition's effect relative to the control."""

from typing import Literal

from pydantic import Field

from cellsense_live.core.measures import Measure
from cellsense_live.core.serialization import StrictRecord

ReplicateUnit = Literal["well", "experiment", "run"]


class WellMeasurements(StrictRecord):
    """One well's measures, in the units of `MEASURES`. One with too little data is absent."""

    experiment: str
    well: str
    condition: str
    control: bool
    dose: float | None
    cells: float  # mean cell count per frame
    baseline: dict[Measure, float]  # before dosing
    response: dict[Measure, float]  # since dosing, or since the start
    raw_speed_um_min: float | None = None  # from frame to frame, with localisation noise
    omission: str | None = None  # why the well has no part in the effects


class Effect(StrictRecord):
    """One measure of one condition against the control.

    `effect` is `(value - baseline) - (control_value - control_baseline)`. In per cent it is the
    same with ratios, and the four are geometric means. The baselines are None if not used.
    """

    condition: str
    measure: Measure
    value: float  # mean of the condition's replicates, weighted as in the test
    control_value: float
    effect: float
    effect_unit: str  # "%", or the measure's unit
    interval: tuple[float, float] | None  # 95%; in a final comparison, adjusted over conditions
    wells: int
    control_wells: int
    differs: bool | None  # at a 5% family-wise error rate over the run; None if untestable
    found_at_s: float | None  # time after dosing at which `differs` became true
    reason: str | None  # why no test or no finding is possible
    baseline: float | None = None
    control_baseline: float | None = None
    p_value: float | None = None  # of the final test, adjusted over conditions
    degrees_of_freedom: int | None = None
    replicate_unit: ReplicateUnit | None = None
    replicates: int | None = None
    control_replicates: int | None = None
    confounders: list[str] = Field(default_factory=list)  # keys of `COVARIATES`


class DoseResponse(StrictRecord):
    """The Hill curve fitted to one compound's wells, or the reason why none was fitted."""

    compound: str | None
    measure: Measure
    dose_unit: str | None
    ec50: float | None = None
    interval: tuple[float, float] | None = None  # 95%
    hill: float | None = None
    points: list[tuple[float, float]] = Field(default_factory=list)  # dose and effect of each well
    curve: list[tuple[float, float]] = Field(default_factory=list)  # dose and fitted effect
    reason: str | None = None


class Comparison(StrictRecord):
    """Every condition against the control, as of one frame."""

    elapsed_s: float
    dosed_at_s: float | None = None
    control: str | None  # None if no comparison is possible; see `reason`
    reason: str | None = None
    from_baseline: bool = False  # effects are changes from each well's pre-dosing baseline
    wells: list[WellMeasurements] = Field(default_factory=list)
    effects: list[Effect] = Field(default_factory=list)
    dose_responses: list[DoseResponse] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)
    is_final: bool = False  # made at the planned end
    spent_alpha_fraction: float = 0.0  # of the 5%, by this test and the earlier ones
