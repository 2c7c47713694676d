"""Sequential comparison of each condition with the control.

Effects are updated at every call. Tests are made only at fixed times after dosing and at the
planned end, and the 5% false-positive rate is divided among those, the measures and the conditions.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cellsense_live.comparison.alignment import align_measurements
from cellsense_live.comparison.alpha_spending import compute_spent_fraction
from cellsense_live.comparison.effects import MeasureTable, SequentialTest
from cellsense_live.comparison.measurements import (
    PositionMeasurements,
    measure_position,
)
from cellsense_live.comparison.wells import get_condition_name, omit_duplicates, pool_wells
from cellsense_live.core.comparison import Comparison, DoseResponse, Effect, WellMeasurements
from cellsense_live.core.evaluation import SIGNIFICANCE_LEVEL
from cellsense_live.core.field_of_view import MAX_TRACKABLE_INTERVAL_S, FieldOfView, is_trackable
from cellsense_live.core.measures import MEASURES
from cellsense_live.core.study import Recording
from cellsense_live.track.clusters import NO_CLUSTER

_MIN_BASELINE_S = 1200.0


def compare_with_control(
    measurements: Sequence[PositionMeasurements],
    *,
    load_field: Callable[[int], FieldOfView] | None = None,
    previous: Comparison | None = None,
    is_final: bool = False,
    extension_count: int = 0,
) -> Comparison:
    """Compare every condition with the control, as of one frame.

    Parameters
    ----------
    measurements
        One entry per position, including those of control runs.
    load_field
        Returns the field behind an index of `measurements`, for `align_measurements`. It may be
        omitted only if all positions have one interval and one period.
    previous
        The run's previous comparison. Its findings persist, and its alpha is already spent.
    is_final, extension_count
        Whether the run is at its planned end, and how many planned ends it has passed before.

    Returns
    -------
    Comparison
        The effects and dose-response curves, or the reason why there are none.
    """
    if not measurements:
        return Comparison(elapsed_s=0, control=None, reason="No position has been observed yet.")
    notes: list[str] = []
    if load_field:
        measurements, notes = align_measurements(measurements, load_field)
    measurements = omit_duplicates(measurements)
    notes += _describe_omissions(measurements)
    included = [item for item in measurements if not item.omission]
    reference = max(
        included or measurements,
        key=lambda item: (not item.position.control, bool(item.response), item.elapsed_s),
    )
    if previous and previous.dosed_at_s != reference.dosed_at_s:
        previous = None  # a new dosing time starts a new sequence of tests
    already_spent = previous.spent_alpha_fraction if previous else 0.0
    all_wells = pool_wells(measurements)
    wells = [well for well in all_wells if not well.record.omission]
    records = [well.record for well in wells]
    fields: dict[str, Any] = {
        "elapsed_s": reference.elapsed_s,
        "dosed_at_s": reference.dosed_at_s,
        "wells": [well.record for well in all_wells],
        "is_final": is_final,
    }
    if reason := _get_unavailable_reason(records, reference):
        return Comparison(
            control=None, reason=reason, notes=notes, spent_alpha_fraction=already_spent, **fields
        )

    from_baseline = all((item.dosed_at_s or 0) >= _MIN_BASELINE_S for item in included)
    tables = [
        table
        for measure in MEASURES
        if (table := MeasureTable.from_wells(measure, wells, from_baseline))
    ]
    spent = compute_spent_fraction(
        reference.elapsed_s, is_final=is_final, extension_count=extension_count
    )
    alpha = SIGNIFICANCE_LEVEL * max(spent - already_spent, 0)
    total_weight = sum(table.definition.alpha_weight for table in tables)
    previous_effects = {(e.condition, e.measure): e for e in previous.effects} if previous else {}
    effects: list[Effect] = []
    curves: list[DoseResponse] = []
    for table in tables:
        measure_alpha = alpha * table.definition.alpha_weight / total_weight
        test = SequentialTest(measure_alpha, reference.elapsed_s, is_final, previous_effects)
        measure_effects = table.estimate_effects(test)
        effects += measure_effects
        curves += table.fit_dose_responses(measure_effects)
    if any(effect.replicate_unit == "run" for effect in effects):
        notes.append("The control is from other runs, so an effect includes the change of day.")
    return Comparison(
        control=" + ".join(dict.fromkeys(well.condition for well in records if well.control)),
        from_baseline=from_baseline,
        effects=effects,
        dose_responses=curves,
        notes=notes,
        spent_alpha_fraction=max(spent, already_spent),
        **fields,
    )


def compare_recordings(recordings: Sequence[Recording]) -> Comparison:
    """Compare the conditions of a finished study with its control, in one final test."""
    fields = [convert_to_field(recording) for recording in recordings]
    measurements = [
        measure_position(field, experiment=recording.experiment)
        for field, recording in zip(fields, recordings, strict=True)
    ]
    return compare_with_control(measurements, load_field=fields.__getitem__, is_final=True)


def convert_to_field(recording: Recording) -> FieldOfView:
    """Return the whole of `recording` as a field without clusters."""
    tracks = recording.tracks
    return FieldOfView(
        recording.position,
        tracks,
        np.full(len(tracks), NO_CLUSTER),
        recording.interval_s,
        recording.cell_diameter_um,
        float(tracks.time_s.max(initial=0)),
        recording.dosed_at_s,
        imaging=recording.imaging,
        excluded_time_s=recording.excluded_time_s,
        deaths=recording.deaths,
    )


def _describe_omissions(measurements: Sequence[PositionMeasurements]) -> list[str]:
    notes = {}
    for item in measurements:
        label = f"{get_condition_name(item.position)} in {item.experiment}"
        if item.omission:
            notes[label] = f"A recording of {label} is left out: {item.omission}."
        elif not is_trackable(item.interval_s):
            notes[""] = (
                f"Motion is not measured: frames are {item.interval_s / 60:.3g} min apart, and "
                f"cells cannot be followed beyond {MAX_TRACKABLE_INTERVAL_S / 60:g} min."
            )
        elif "growth" in item.response and "speed" not in item.response:
            note = f"A recording of {label} has too few consecutive frames to measure motion."
            notes[note] = note
    return list(notes.values())


def _get_unavailable_reason(
    wells: Sequence[WellMeasurements], reference: PositionMeasurements
) -> str | None:
    if not any(well.control for well in wells):
        return "There is no control. Mark a well as the control, or name earlier control runs."
    if all(well.control for well in wells):
        return "Every well is a control, so there is nothing to compare."
    if reference.elapsed_s <= 0:
        return "Waiting for frames after dosing."
    if not any(well.response for well in wells if well.control):
        return "No cells have been tracked in the control yet."
    return None
