"""Expands listed positions, plates and grids into named imaging sites."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import useq
from pydantic import ValidationError

from cellsense_hardware.devices.settings import StagePosition
from cellsense_hardware.plan.messages import describe_validation_error
from cellsense_hardware.plan.plate_alignment import locate_wells
from cellsense_hardware.plan.resolved_plan import MAX_POSITIONS, ImagingSite
from cellsense_hardware.plan.schema import PLAN_KEYS, LabelText, Treatment
from cellsense_hardware.plan.sequence import ParsedSequence
from cellsense_live.core.layout import Position

_MAX_RANDOM_POINTS = 200  # useq orders them in cubic time


class _PositionLabels(Treatment):
    name: LabelText
    well: LabelText | None = None


def expand_sites(
    sequence: ParsedSequence, field_size_um: tuple[float, float], problems: list[str]
) -> list[ImagingSite]:
    """Return one site for each field of view.

    Parameters
    ----------
    sequence
        The positions, plate and grid.
    field_size_um
        The camera's (height, width).
    problems
        Receives what is invalid.
    """
    if sequence.mda is None:
        return []
    sites = []
    default_offset = sequence.hardware_focus.offset if sequence.hardware_focus else None
    try:
        for index, labels, point in _iter_fields(sequence.mda, sequence, field_size_um):
            try:
                position = Position(**_PositionLabels.model_validate(labels).model_dump())
                stage_position = StagePosition(x_um=point.x, y_um=point.y, z_um=point.z)
                sites.append(
                    ImagingSite(
                        position=position,
                        stage_position=stage_position,
                        focus_offset=sequence.focus_offsets.get(index, default_offset),
                    )
                )
            except ValidationError as error:
                problems += describe_validation_error(error, labels["name"][:40], PLAN_KEYS)
    except (ValueError, ArithmeticError) as error:
        problems.append(f"The positions cannot be laid out: {error}.")
    return sites


def describe_overlaps(sites: list[ImagingSite], field_size_um: tuple[float, float]) -> list[str]:
    """Return a note on the first two fields of (height, width) `field_size_um` that overlap."""
    coordinates = [(site.stage_position.y_um, site.stage_position.x_um) for site in sites]
    yx_um = np.array(coordinates, float).reshape(-1, 2)
    for index, site in enumerate(sites):
        overlaps = (np.abs(yx_um[:index] - yx_um[index]) < 0.99 * np.array(field_size_um)).all(
            axis=1
        )
        if overlaps.any():
            names = f"{sites[int(overlaps.argmax())].position.name} and {site.position.name}"
            return [f"The fields {names} overlap, so the cells that they share count twice."]
    return []


def describe_assumed_orientation(sequence: ParsedSequence) -> list[str]:
    """Return a note for a plate whose orientation on the stage was not measured."""
    is_plate = sequence.mda and isinstance(sequence.mda.stage_positions, useq.WellPlatePlan)
    if not is_plate or sequence.reference_wells:
        return []
    return [
        "The plate's columns are taken to run towards +x and its rows towards -y, which many "
        "stages mirror. Give the centres of two more wells under `reference_wells`."
    ]


def _iter_fields(
    mda: useq.MDASequence, sequence: ParsedSequence, field_size_um: tuple[float, float]
) -> Iterator[tuple[int, dict[str, Any], useq.Position]]:
    """Yield the index of each field's position or well, its labels and its coordinates."""
    stage_positions, position_labels = mda.stage_positions, sequence.position_labels
    if isinstance(stage_positions, useq.WellPlatePlan):
        centres = locate_wells(stage_positions, sequence.reference_wells)
        if not centres:
            raise ValueError("the plate has no `selected_wells`. List them, as in [A1, B2]")
        position_labels = [{"well": centre.name} for centre in centres]
        patterns = [stage_positions.well_points_plan, mda.grid_plan]
    else:
        centres = list(stage_positions) or [useq.Position()]
        position_labels = position_labels or [{}]
        patterns = [mda.grid_plan]
    grids = [_set_field_size(pattern, field_size_um) for pattern in patterns if pattern is not None]
    field_count = len(centres) * math.prod(_count_points(grid) for grid in grids)
    if field_count > MAX_POSITIONS:
        raise ValueError(f"there are {field_count:,}, and the limit is {MAX_POSITIONS:,}")
    for number, (centre, labels) in enumerate(zip(centres, position_labels, strict=True), 1):
        points = [centre]
        for grid in grids:
            points = [
                _add_offset(point, offset, len(centres)) for point in points for offset in grid
            ]
        if not points:
            raise ValueError("the grid has no points")
        name = centre.name or f"P{number}"
        for field_number, point in enumerate(points, 1):
            field_name = f"{name}_{field_number}" if len(points) > 1 else name
            yield number - 1, labels | {"name": field_name}, point


def _set_field_size(grid: Any, field_size_um: tuple[float, float]) -> Any:
    height, width = grid.fov_height or field_size_um[0], grid.fov_width or field_size_um[1]
    return grid.model_copy(update={"fov_height": height, "fov_width": width})


def _count_points(grid: Any) -> int:
    """Return a grid's number of points, or an upper bound, without generating them."""
    if not max(getattr(grid, "overlap", (0,))) < 100:
        raise ValueError("`overlap` is a percentage, and must be below 100")
    if isinstance(grid, useq.RandomPoints) and grid.num_points > _MAX_RANDOM_POINTS:
        raise ValueError(f"`num_points` may be {_MAX_RANDOM_POINTS} at most")
    if isinstance(grid, useq.GridFromPolygon):
        xs, ys = zip(*grid.vertices, strict=True)
        edges = {"left": min(xs), "right": max(xs), "top": max(ys), "bottom": min(ys)}
        grid = useq.GridFromEdges(
            **grid.model_dump(include={"fov_width", "fov_height", "overlap"}), **edges
        )
    return 1 if isinstance(grid, useq.RelativePosition) else int(grid.num_positions())


def _add_offset(centre: useq.Position, offset: Any, centre_count: int) -> useq.Position:
    if not offset.is_relative:
        if centre_count > 1 or centre.x is not None:
            raise ValueError("a grid given by its edges cannot be combined with x and y positions")
        return useq.Position(x=offset.x, y=offset.y, z=centre.z)
    if centre.x is None or centre.y is None:
        raise ValueError("a grid needs a position with x and y as its centre")
    z = centre.z if not offset.z else (centre.z or 0) + offset.z
    return useq.Position(x=centre.x + offset.x, y=centre.y + offset.y, z=z)
