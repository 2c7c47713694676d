"""Pooling of positions into wells, which are the replicates."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from math import hypot

from cellsense_live.comparison.measurements import Estimates, PositionMeasurements
from cellsense_live.core.comparison import WellMeasurements
from cellsense_live.core.covariates import pool_covariates
from cellsense_live.core.layout import Position
from cellsense_live.core.measures import MEASURES
from cellsense_live.motility.denoised_motion import Estimate


@dataclass(frozen=True)
class Well:
    """A well's stored record, and what its tests need besides."""

    record: WellMeasurements
    position: Position  # one of its positions, for the treatment
    baseline: Estimates
    response: Estimates
    covariates: dict[str, float]


def get_condition_name(position: Position) -> str:
    """Return the name under which a position is compared."""
    if position.condition or position.control:
        return position.condition or "control"
    return position.compound or position.well_name


def omit_duplicates(measurements: Sequence[PositionMeasurements]) -> list[PositionMeasurements]:
    """Give an `omission` to each position that repeats the tracks of another of its condition.

    Distinct recordings of moving cells never agree in their count and speed to ten digits, whereas
    copies do under any file name, track numbering or row order.
    """
    originals: dict[tuple[object, ...], PositionMeasurements] = {}
    results = []
    for item in measurements:
        position = item.position
        if item.raw_speed_um_min and not item.omission:
            treatment = position.control or (get_condition_name(position), position.dose)
            key = treatment, item.mean_cell_count, f"{item.raw_speed_um_min:.10g}"
            if (original := originals.setdefault(key, item)) is not item:
                omission = f"it is a copy of {original.position.name} in {original.experiment}"
                item = item.model_copy(update={"omission": omission})
        results.append(item)
    return results


def pool_wells(measurements: Sequence[PositionMeasurements]) -> list[Well]:
    """Pool the positions of each well, without the omitted ones.

    A well whose positions are all omitted keeps their values, and has an `omission` itself. A
    condition that has several doses is split by dose.
    """
    items_by_well = defaultdict(list)
    for item in measurements:
        position = item.position
        condition = get_condition_name(position)
        key = item.experiment, position.well_name, position.control, condition, position.dose
        items_by_well[key].append(item)
    doses_by_condition = defaultdict(set)
    for *_, condition, dose in items_by_well:
        doses_by_condition[condition].add(dose)
    wells = []
    for (experiment, name, control, condition, dose), all_items in items_by_well.items():
        items = [item for item in all_items if not item.omission] or all_items
        position = items[0].position
        if dose is not None and len(doses_by_condition[condition]) > 1:
            condition = f"{condition} {dose:g} {position.dose_unit or ''}".strip()
        baseline = _pool_estimates([item.baseline for item in items])
        response = _pool_estimates([item.response for item in items])
        record = WellMeasurements(
            experiment=experiment,
            well=name,
            condition=condition,
            control=control,
            dose=dose,
            cells=sum(item.mean_cell_count for item in items),
            baseline={measure: estimate.value for measure, estimate in baseline.items()},
            response={measure: estimate.value for measure, estimate in response.items()},
            raw_speed_um_min=_pool_raw_speeds(items),
            omission=items[0].omission,
        )
        covariates = pool_covariates([item.covariates for item in items])
        wells.append(Well(record, position, baseline, response, covariates))
    return wells


def _pool_estimates(parts: Sequence[Estimates]) -> Estimates:
    return {
        measure: _compute_weighted_mean(estimates)
        for measure in MEASURES
        if (estimates := [part[measure] for part in parts if measure in part])
    }


def _compute_weighted_mean(estimates: Sequence[Estimate]) -> Estimate:
    total_weight = sum(item.weight for item in estimates)
    mean = sum(item.value * item.weight for item in estimates) / total_weight
    errors = [e.standard_error * e.weight for e in estimates if e.standard_error is not None]
    return Estimate(mean, total_weight, hypot(*errors) / total_weight if errors else None)


def _pool_raw_speeds(items: Sequence[PositionMeasurements]) -> float | None:
    speeds = [
        Estimate(item.raw_speed_um_min, item.response["speed"].weight)
        for item in items
        if "speed" in item.response and item.raw_speed_um_min is not None
    ]
    return _compute_weighted_mean(speeds).value if speeds else None
