"""Time series of a run's measures, effects and predictions, built from its snapshots."""

import threading
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from pydantic import BaseModel, Field

from cellsense_live.core.measures import MEASURES, Measure
from cellsense_live.core.records import Snapshot
from cellsense_live.runs.reader import RunReader

TimeSeries = list[float | None]


class ConditionCurve(BaseModel):
    condition: str
    control: bool
    value: TimeSeries = Field(description="The mean of the condition's wells.")
    effect: TimeSeries = Field(description="The effect against the control.")
    low: TimeSeries = Field(description="The lower bound of the effect's pointwise 95% interval.")
    high: TimeSeries = Field(description="Its upper bound.")


class MeasureCurves(BaseModel):
    """Each value covers the period from dosing, or from the start, up to its `time_s`."""

    simulated: bool
    measure: Measure
    unit: str
    effect_unit: str | None
    time_s: list[float]
    conditions: list[ConditionCurve]


class PredictionHistory(BaseModel):
    simulated: bool
    well: str
    time_s: list[float]
    probabilities: dict[str, TimeSeries]
    well_accuracy: TimeSeries = Field(description="On held-out wells, at that time after dosing.")


class _CurvePoint(NamedTuple):
    value: float | None = None
    effect: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class _CondensedSnapshot:
    """The values of one snapshot that the time series use."""

    time_s: float
    is_control_by_condition: dict[str, bool]
    points: dict[tuple[Measure, str], _CurvePoint]  # by measure and condition
    effect_units: dict[Measure, str]
    probabilities_by_well: dict[str, dict[str, float]]


class SnapshotHistory:
    """Caches the snapshots of the run that `reader` reads, so that each is parsed once."""

    def __init__(self, reader: RunReader) -> None:
        self._reader, self._lock = reader, threading.Lock()
        self._snapshots_by_frame: dict[int, _CondensedSnapshot] = {}
        self._analysis_id, self._revision = "", 0

    def get_curves(self, measure: Measure) -> MeasureCurves:
        """Return each condition's value of `measure`, and its effect, at each snapshot."""
        snapshots = list(self._read_current_snapshots().values())
        latest = snapshots[-1] if snapshots else None
        curves = []
        for condition, is_control in (latest.is_control_by_condition if latest else {}).items():
            points = [
                snapshot.points.get((measure, condition), _CurvePoint()) for snapshot in snapshots
            ]
            value, effect, low, high = map(list, zip(*points, strict=True))
            curves.append(
                ConditionCurve(
                    condition=condition,
                    control=is_control,
                    value=value,
                    effect=effect,
                    low=low,
                    high=high,
                )
            )
        return MeasureCurves(
            simulated=self._reader.manifest.simulated,
            measure=measure,
            unit=MEASURES[measure].unit,
            effect_unit=latest.effect_units.get(measure) if latest else None,
            time_s=[snapshot.time_s for snapshot in snapshots],
            conditions=curves,
        )

    def get_predictions(self, position_index: int) -> PredictionHistory:
        """Return the class probabilities of the well of `position_index` at each snapshot."""
        snapshots = self._read_current_snapshots()
        well = self._reader.read_annotations().positions[position_index].well_name
        rows = [snapshot.probabilities_by_well.get(well, {}) for snapshot in snapshots.values()]
        labels = dict.fromkeys(label for row in rows for label in row)
        validations = self._reader.results.read_validations(position_index)
        return PredictionHistory(
            simulated=self._reader.manifest.simulated,
            well=well,
            time_s=[snapshot.time_s for snapshot in snapshots.values()],
            probabilities={label: [row.get(label) for row in rows] for label in labels},
            well_accuracy=[
                validation.well_accuracy if row and (validation := validations.get(frame)) else None
                for frame, row in zip(snapshots, rows, strict=True)
            ],
        )

    def _read_current_snapshots(self) -> dict[int, _CondensedSnapshot]:
        """Return, by frame, the snapshots with the input fingerprint of the last one written."""
        results = self._reader.results
        with self._lock:
            version, keys = results.read_version(), results.read_snapshot_keys()
            if version.id != self._analysis_id:
                self._snapshots_by_frame, self._revision = {}, 0
            cached = self._snapshots_by_frame | {
                snapshot.frame: _condense_snapshot(snapshot)
                for snapshot in results.read_snapshots(after=self._revision)
            }
            fingerprint = max(keys, key=lambda key: key.revision).input_fingerprint if keys else ""
            keys = [key for key in keys if key.frame in cached]
            self._snapshots_by_frame = {key.frame: cached[key.frame] for key in keys}
            self._analysis_id, self._revision = version.id, version.revision
            return {
                key.frame: cached[key.frame] for key in keys if key.input_fingerprint == fingerprint
            }


def _condense_snapshot(snapshot: Snapshot) -> _CondensedSnapshot:
    comparison = snapshot.comparison
    well_values: dict[tuple[Measure, str], list[float]] = {}
    for well in (well for well in comparison.wells if not well.omission):
        for measure, value in (well.response or well.baseline).items():
            well_values.setdefault((measure, well.condition), []).append(value)
    points = {key: _CurvePoint(fmean(values)) for key, values in well_values.items()}
    for effect in comparison.effects:
        point = _CurvePoint(effect.value, effect.effect, *(effect.interval or ()))
        points[effect.measure, effect.condition] = point
    control_conditions = {well.condition for well in comparison.wells if well.control}
    for effect in reversed(comparison.effects):  # the control is weighted as for the first effect
        for condition in control_conditions:
            points[effect.measure, condition] = _CurvePoint(effect.control_value)
    return _CondensedSnapshot(
        time_s=snapshot.time_s,
        is_control_by_condition={well.condition: well.control for well in comparison.wells},
        points=points,
        effect_units={effect.measure: effect.effect_unit for effect in comparison.effects},
        probabilities_by_well={
            well_name: prediction.probabilities
            for well_name, prediction in snapshot.wells.items()
            if prediction.probabilities
        },
    )
