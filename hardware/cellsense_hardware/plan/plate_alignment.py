"""The orientation of a plate on the stage, from the measured centres of reference wells.

useq lays rows out towards -y and can only rotate a plate, but the axes of many stages are mirrored.
"""

import re
from typing import Any

import numpy as np
import useq
from pydantic import FiniteFloat, TypeAdapter, ValidationError

ReferenceWells = dict[tuple[int, int], tuple[float, float]]
"""The stage's (x, y) in µm at the centre of each well, by its (row, column) index."""

_MAX_RESIDUAL_PITCHES = 0.25
_COORDINATES_BY_NAME = TypeAdapter(dict[str, tuple[FiniteFloat, FiniteFloat]])


def parse_well_index(name: str) -> tuple[int, int] | None:
    """Return the zero-based (row, column) of a name such as B2, or None if it is no such name."""
    match = re.fullmatch(r"([A-Z])0*([1-9]\d?)", name.strip().upper())
    return (ord(match[1]) - ord("A"), int(match[2]) - 1) if match else None


def parse_reference_wells(plate: Any, problems: list[str]) -> ReferenceWells:
    """Remove `reference_wells` from the keys of a `plate`, as useq does not know it."""
    if not isinstance(plate, dict) or not (raw := plate.pop("reference_wells", None)):
        return {}
    try:
        wells = _COORDINATES_BY_NAME.validate_python(raw)
    except ValidationError:
        wells = {}
    reference_wells = {i: xy_um for name, xy_um in wells.items() if (i := parse_well_index(name))}
    if not wells or len(reference_wells) != len(wells):
        problems.append(
            "`reference_wells` must give x and y in µm for distinct wells, as in "
            "{A12: [99000, 0], H1: [0, 63000]}."
        )
        return {}
    return reference_wells


def locate_wells(plate: useq.WellPlatePlan, reference_wells: ReferenceWells) -> list[useq.Position]:
    """Return the centre of each selected well. Raises ValueError for an implausible alignment."""
    centres = list(plate.selected_well_positions)
    if not reference_wells or not centres:
        return centres
    if plate.rotation is not None:
        raise ValueError("`reference_wells` determine the plate's `rotation`. Keep only one")
    indices = np.array(list(reference_wells))
    if (indices >= plate.plate.shape).any():
        raise ValueError("`reference_wells` has a well that is not on the plate")
    if np.linalg.matrix_rank(indices) < (np.array(plate.plate.shape) > 1).sum():
        raise ValueError("`reference_wells` needs two wells that are not in line with A1")
    pitch_um = 1000 * np.array(plate.plate.well_spacing[::-1])  # between rows, between columns
    measured_um = np.array(list(reference_wells.values())) - plate.a1_center_xy
    # The orthogonal Procrustes solution: a rotation, with a reflection if that fits better.
    left, _, right = np.linalg.svd((indices * pitch_um).T @ measured_um)
    transform_um = pitch_um[:, None] * (left @ right)
    residual_um = np.linalg.norm(indices @ transform_um - measured_um, axis=1).max()
    if residual_um > _MAX_RESIDUAL_PITCHES * pitch_um.max():
        raise ValueError(
            f"`reference_wells` are up to {residual_um:.0f} µm from where this plate has them. "
            "Check the plate type, the names and the coordinates"
        )
    centres_um = plate.selected_well_indices @ transform_um + plate.a1_center_xy
    return [
        useq.Position(x=float(x_um), y=float(y_um), name=centre.name)
        for centre, (x_um, y_um) in zip(centres, centres_um, strict=True)
    ]
