"""Merges a plan's sources of well contents into its positions."""

from collections import Counter
from pathlib import Path
from typing import Any

from cellsense_hardware.plan.resolved_plan import ImagingSite
from cellsense_hardware.plan.schema import Plan, Treatment
from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.layout import Position
from cellsense_live.core.treatments import (
    complete_treatment,
    find_treatment_conflicts,
    get_treatment,
)
from cellsense_live.sources.wells import normalize_well_name

_WellContents = dict[str, dict[str, Any]]
"""The fields of `Treatment`, by normalised well name."""


def assign_treatments(
    sites: list[ImagingSite], plan: Plan, problems: list[str]
) -> list[ImagingSite]:
    """Return `sites` with the plan's `plate_map`, `wells` and `control` added to their labels.

    Contradictions and unknown names are appended to `problems`.
    """
    listed_wells = {
        normalize_well_name(name): well.model_dump() for name, well in plan.wells.items()
    }
    mapped_wells = _read_plate_map(plan, problems)
    well_names = [_get_well_name(site.position, {*listed_wells, *mapped_wells}) for site in sites]
    imaged_wells = set(map(normalize_well_name, well_names))
    unused_names = [name for name in plan.wells if normalize_well_name(name) not in imaged_wells]
    if sites and unused_names:
        problems.append(f"`wells` names {', '.join(unused_names[:5])}, which no position is in.")
    if mapped_wells and (unmapped := sorted(imaged_wells - mapped_wells.keys())):
        problems.append(f"{plan.plate_map} has no entry for {', '.join(unmapped[:5])}. Add them.")
    positions = [
        _merge_labels(site.position, well_name, [mapped_wells, listed_wells], problems)
        for site, well_name in zip(sites, well_names, strict=True)
    ]
    if plan.control is not None:
        positions = _flag_controls(positions, plan.control, problems)
    problems += _describe_conflicts(positions)
    return [s.model_copy(update={"position": p}) for s, p in zip(sites, positions, strict=True)]


def _read_plate_map(plan: Plan, problems: list[str]) -> _WellContents:
    if plan.plate_map is None:
        return {}
    from cellsense_live.sources.plates import read_plate  # imports pandas

    try:
        wells = read_plate(Path(plan.plate_map))
    except CellSenseError as error:
        problems.append(str(error))
        return {}
    return {key: well.model_dump(include={*Treatment.model_fields}) for key, well in wells.items()}


def _get_well_name(position: Position, described_wells: set[str]) -> str:
    """Return the position's well, else its grid if that is a described well, else its name."""
    grid_name = position.name.rpartition("_")[0]
    is_in_described_grid = (
        normalize_well_name(position.name) not in described_wells
        and normalize_well_name(grid_name) in described_wells
    )
    return position.well or (grid_name if is_in_described_grid else position.name)


def _merge_labels(
    position: Position, well_name: str, sources: list[_WellContents], problems: list[str]
) -> Position:
    labels = position.model_dump()
    for source in sources:
        for key, value in source.get(normalize_well_name(well_name), {}).items():
            labels["well"] = well_name
            if labels[key] is None or labels[key] is False:
                labels[key] = value
            elif value is not None and value is not False and value != labels[key]:
                problems.append(
                    f"Well {well_name} has two values of `{key}`: {labels[key]}, {value}."
                )
    treatment = complete_treatment(
        labels["condition"], labels["compound"], labels["dose"], labels["dose_unit"]
    )
    return Position(**labels | treatment._asdict())


def _flag_controls(positions: list[Position], control: str, problems: list[str]) -> list[Position]:
    names = {p.name for p in positions if p.condition == control}
    names = names or {p.name for p in positions if control in (p.well, p.name)}
    if positions and not names:
        problems.append(f"`control` is {control}, which is no condition, well or position here.")
    return [p.model_copy(update={"control": True}) if p.name in names else p for p in positions]


def _describe_conflicts(positions: list[Position]) -> list[str]:
    name_counts = Counter(position.name for position in positions)
    conflicts = find_treatment_conflicts((p.well, get_treatment(p)) for p in positions)
    return [
        f"{count} positions are named {name}. Name each once."
        for name, count in name_counts.items()
        if count > 1
    ] + [
        f"The positions in well {positions[conflict.first_index].well} differ in condition, dose "
        "or control. Make them agree."
        for conflict in conflicts
    ]
