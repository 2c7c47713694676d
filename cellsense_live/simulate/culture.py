"""Cell dynamics in steps of one minute: motion, contact forces, division and death.

Within this module, a point or vector is the complex number y + ix, in µm.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from cellsense_live.core.arrays import Bools, Floats, Ints
from cellsense_live.core.tracks import NO_PARENT
from cellsense_live.simulate.death_modes import (
    ROUNDING_DURATION_MIN,
    DeathStates,
    compute_death_states,
)
from cellsense_live.simulate.settings import DishSettings

ComplexPoints = NDArray[np.complexfloating[Any, Any]]

STEP_S = 60.0
_MEAN_MOTION_STATE_DURATION_MIN = 70.0
_CONTACT_RANGE_DIAMETERS = 1.7
_RELATIVE_BIRTH_DIAMETER = 0.87  # the diameter grows by a factor of 2 ** (1 / 3) in one cycle
_GOLDEN_ANGLE = 2.39996
_MAX_COMPARED_CLUSTERS = 300  # keeps seeding linear in the number of clusters

# By morphology. Flat cells deform to tile the plane, so their centres are closer than a diameter.
_CONTACT_DISTANCE_DIAMETERS = {"compact": 1.0, "flat": 0.8}
_SEEDING_SPACING_DIAMETERS = {"compact": 0.6, "flat": 0.42}
_ROUNDING_SHRINKAGE = {"compact": 0.22, "flat": 0.55}  # fraction of the diameter

_CELL_DTYPE = np.dtype(
    [
        ("id", np.int64),
        ("parent_id", np.int64),
        ("motion", np.int64),
        ("position", np.complex128),
        ("next_step", np.complex128),
        ("anchor", np.complex128),  # the point to which a confined cell is tethered
        ("cluster_centre", np.complex128),
        ("cluster_radius", np.float64),
        ("heading", np.float64),
        ("speed_factor", np.float64),
        ("mean_diameter", np.float64),
        ("age_min", np.float64),
        ("cycle_min", np.float64),
        ("rounding", np.float64),
        ("shape_clock", np.float64),
        ("died_at_s", np.float64),
        ("alive", np.bool_),
    ],
    align=True,
)


class MotionState(IntEnum):
    """A cell's current mode of motion."""

    CONFINED = 0
    RANDOM = 1
    DIRECTED = 2


@dataclass(frozen=True)
class CellStates:
    """Ground truth of n cells at one time, including those outside the field of view."""

    ids: Ints  # (n,) from 1; both daughters of a division get new IDs
    parent_ids: Ints  # (n,)
    yx_um: Floats  # (n, 2) without drift
    motion: Ints  # (n,) values of MotionState
    alive: Bools  # (n,) a dead cell is rounded and does not migrate
    diameter_um: Floats  # (n,) equivalent-area diameter
    rounding: Floats  # (n,) 0 when spread, 1 when rounded for division or dead
    heading: Floats  # (n,) radians from the y axis towards x; also the cell's long axis
    shape_clock: Floats  # (n,) accumulated shape change, in minutes; a drug slows it
    death: DeathStates

    def __len__(self) -> int:
        return len(self.ids)


class Culture:
    """The cells of a dish, each with its position at `time_s` and its next step."""

    def __init__(self, settings: DishSettings) -> None:
        self.time_s = 0.0
        self._settings = settings
        self._rng = np.random.default_rng([settings.seed, 0])
        experiment_effect = np.random.default_rng([settings.experiment, 1]).standard_normal(2)
        dish_effect = self._rng.standard_normal(2)
        self._speed_factor, self._shape_rate_factor = np.exp(
            settings.variation * dish_effect + settings.experiment_variation * experiment_effect
        )
        self._cells = _seed_cells(settings, self._rng)
        self._next_id = settings.cells + 1
        self._draw_next_steps()

    def step(self) -> None:
        """Advance the simulation by `STEP_S`."""
        cells = self._cells
        cells["position"] += cells["next_step"]
        cells["shape_clock"] += self._compute_shape_rates()
        cells["age_min"] += cells["alive"]
        self.time_s += STEP_S
        self._apply_deaths()
        self._update_rounding()
        self._apply_divisions()
        self._switch_motion_states()
        self._draw_next_steps()

    def interpolate_states(self, time_s: float) -> CellStates:
        """Return the cells' states between the current step and the next.

        Parameters
        ----------
        time_s : float
            Time since seeding, from `self.time_s` to `self.time_s + STEP_S`.

        Returns
        -------
        CellStates
            Copies, with `yx_um` and `shape_clock` interpolated linearly.
        """
        cells = self._cells
        step_fraction = (time_s - self.time_s) / STEP_S
        death = self._compute_death_states(time_s)
        diameter_um = self._compute_diameters() * death.diameter_factor
        yx_um = _convert_to_yx(cells["position"] + step_fraction * cells["next_step"])
        yx_um += death.offset_diameters * diameter_um[:, None]
        yx_um[:, 0] += death.floating_um
        return CellStates(
            ids=cells["id"].copy(),
            parent_ids=cells["parent_id"].copy(),
            yx_um=yx_um,
            motion=cells["motion"].copy(),
            alive=cells["alive"].copy(),
            diameter_um=diameter_um,
            rounding=cells["rounding"].copy(),
            heading=cells["heading"].copy(),
            shape_clock=cells["shape_clock"] + step_fraction * self._compute_shape_rates(),
            death=death,
        )

    def _compute_death_states(self, time_s: float) -> DeathStates:
        cells, modes = self._cells, self._settings.death_modes
        return compute_death_states(cells["id"], cells["died_at_s"], time_s, modes)

    @property
    def _drug_response(self) -> float:
        return self._settings.get_drug_response(self.time_s)

    def _compute_diameters(self) -> Floats:
        cells = self._cells
        growth = _RELATIVE_BIRTH_DIAMETER * 2 ** (cells["age_min"] / cells["cycle_min"] / 3)
        shrinkage = _ROUNDING_SHRINKAGE[self._settings.morphology] * cells["rounding"]
        return np.asarray(cells["mean_diameter"] * growth * (1 - shrinkage))

    def _compute_shape_rates(self) -> Floats:
        drug_factor = 1 - self._settings.shape_effect * self._drug_response
        return np.asarray(self._cells["alive"] * (self._shape_rate_factor * drug_factor))

    def _apply_deaths(self) -> None:
        settings = self._settings
        drug_deaths_per_day = settings.lethal_effect_per_day * self._drug_response
        death_probability = (settings.deaths_per_day + drug_deaths_per_day) * STEP_S / 86_400
        cells = self._cells
        is_dying = cells["alive"] & (self._rng.random(len(cells)) < death_probability)
        cells["alive"][is_dying] = False
        cells["died_at_s"][is_dying] = self.time_s

    def _update_rounding(self) -> None:
        cells = self._cells
        is_mitotic = cells["cycle_min"] - cells["age_min"] < 2 * ROUNDING_DURATION_MIN
        change = np.where(~cells["alive"] | is_mitotic, 1.0, -0.5) / ROUNDING_DURATION_MIN
        cells["rounding"] = np.clip(cells["rounding"] + change, 0, 1)

    def _apply_divisions(self) -> None:
        cells, settings = self._cells, self._settings
        is_dividing = cells["alive"] & (cells["age_min"] >= cells["cycle_min"])
        if not is_dividing.any():
            return
        if len(cells) * settings.cell_diameter_um**2 > np.prod(settings.size_um):
            cells["cycle_min"][is_dividing] *= 2  # contact inhibition at confluence
            return
        daughters = np.repeat(cells[is_dividing], 2)
        daughter_count = len(daughters)
        signs = np.tile([1, -1], daughter_count // 2)
        offsets = signs * 0.33 * daughters["mean_diameter"]
        daughters["position"] += offsets * np.exp(1j * daughters["heading"])
        daughters["anchor"] = daughters["position"]
        daughters["parent_id"] = daughters["id"]
        daughters["id"] = self._next_id + np.arange(daughter_count)
        daughters["age_min"] = 0
        daughters["cycle_min"] = _draw_cycle_durations_min(settings, self._rng, daughter_count)
        self._next_id += daughter_count
        self._cells = np.concatenate([cells[~is_dividing], daughters], dtype=_CELL_DTYPE)

    def _switch_motion_states(self) -> None:
        cells = self._cells
        indices = np.flatnonzero(self._rng.random(len(cells)) < 1 / _MEAN_MOTION_STATE_DURATION_MIN)
        effect = self._settings.motility_effect * self._drug_response
        state_cdf = np.array([0.3 + 0.3 * effect, 0.7 + 0.2 * effect])
        cells["motion"][indices] = np.searchsorted(state_cdf, self._rng.random(len(indices)))
        cells["anchor"][indices] = cells["position"][indices]

    def _draw_next_steps(self) -> None:
        cells, settings = self._cells, self._settings
        noise = self._rng.standard_normal((3, len(cells)))
        drug_factor = 1 - settings.motility_effect * self._drug_response
        speed = settings.speed_um_per_min * self._speed_factor * drug_factor * cells["speed_factor"]
        motion, alive = cells["motion"], cells["alive"]
        cells["heading"] += alive * noise[2] * np.array([0.05, 0.1, 0.08])[motion]
        diffusive = (noise[0] + 1j * noise[1]) * np.array([0.5, 0.8, 0.35])[motion]
        directed = (motion == MotionState.DIRECTED) * np.exp(1j * cells["heading"])
        tether = (motion == MotionState.CONFINED) * 0.3 * (cells["anchor"] - cells["position"])
        active = speed * (1 - 0.8 * cells["rounding"]) * (diffusive + directed) + tether
        diameters = _CONTACT_DISTANCE_DIAMETERS[settings.morphology] * self._compute_diameters()
        positions = cells["position"].copy()
        if not alive.all():
            positions += self._compute_death_states(self.time_s).floating_um
        contact = _compute_contact_steps(positions, diameters)
        flow = complex(*settings.flow_um_per_min)
        cells["anchor"] += flow + contact
        cells["cluster_centre"] += flow
        cells["next_step"] = alive * (active + contact + flow + self._apply_cluster_confinement())

    def _apply_cluster_confinement(self) -> ComplexPoints:
        """Turn cells outside their cluster's radius inward, and return their restoring steps."""
        cells = self._cells
        inward = cells["cluster_centre"] - cells["position"]
        distance = np.abs(inward) + 1e-9
        excess = np.maximum(distance - cells["cluster_radius"], 0)
        torque = np.sin(np.angle(inward) - cells["heading"])
        cells["heading"] += cells["alive"] * np.minimum(0.03 * excess, 0.2) * torque
        return np.asarray(0.02 * excess * inward / distance)


def _convert_to_yx(points: ComplexPoints) -> Floats:
    return np.ascontiguousarray(points).view(np.float64).reshape(-1, 2)


@numba.njit(cache=True, nogil=True)
def _compute_contact_steps(positions: ComplexPoints, diameters: Floats) -> ComplexPoints:
    """Return displacements from strong repulsion on overlap and weak attraction at short range."""
    steps = np.zeros_like(positions)
    contact_range = _CONTACT_RANGE_DIAMETERS * diameters.sum() / max(len(positions), 1)
    order = np.argsort(positions.real)
    for rank, first in enumerate(order):
        for second in order[rank + 1 :]:
            offset = positions[first] - positions[second]
            if -offset.real > contact_range:
                break
            distance = np.sqrt(offset.real**2 + offset.imag**2) + 1e-9
            if distance < contact_range:
                gap = distance - (diameters[first] + diameters[second]) / 2
                step = -gap * (0.16 if gap < 0 else 0.004) * offset / distance
                steps[first] += step
                steps[second] -= step
    return steps


def _draw_cycle_durations_min(
    settings: DishSettings, rng: np.random.Generator, cell_count: int
) -> Floats:
    return 60 * (settings.cycle_h or 1e9) * rng.lognormal(0, 0.15, cell_count)


def _seed_cells(settings: DishSettings, rng: np.random.Generator) -> NDArray[Any]:
    cell_count = settings.cells
    cells = np.zeros(cell_count, _CELL_DTYPE)
    cells["id"] = np.arange(1, cell_count + 1)
    cells["parent_id"] = NO_PARENT
    cells["alive"] = True
    cells["died_at_s"] = np.inf
    cells["motion"] = rng.choice(3, cell_count, p=[0.3, 0.4, 0.3])
    cells["heading"] = rng.uniform(0, 2 * np.pi, cell_count)
    cells["speed_factor"] = rng.lognormal(0, 0.2, cell_count)
    cells["mean_diameter"] = settings.cell_diameter_um * rng.lognormal(0, 0.1, cell_count)
    cells["cycle_min"] = _draw_cycle_durations_min(settings, rng, cell_count)
    cells["age_min"] = cells["cycle_min"] * rng.random(cell_count)
    cells["position"], cells["cluster_centre"], cells["cluster_radius"] = _draw_positions(
        settings, rng
    )
    diameters = _CONTACT_DISTANCE_DIAMETERS[settings.morphology] * cells["mean_diameter"]
    for _ in range(25):  # relaxes overlaps, which would cause large steps in the first frames
        cells["position"] += _compute_contact_steps(cells["position"].copy(), diameters)
    cells["anchor"] = cells["position"]
    return cells


def _draw_positions(
    settings: DishSettings, rng: np.random.Generator
) -> tuple[ComplexPoints, ComplexPoints, Floats]:
    """Return each cell's position, and its cluster's centre and radius (infinite if none)."""
    cell_count, (height, width) = settings.cells, settings.size_um
    positions = np.array([height, 1j * width]) @ rng.uniform(0.02, 0.98, (2, cell_count))
    centres, radii = positions.copy(), np.full(cell_count, np.inf)
    member_count = round(cell_count * (1 - settings.loose_share))
    if member_count and settings.cluster_size > 1:
        members = slice(member_count)
        cluster_count = max(round(member_count / settings.cluster_size), 1)
        ranks, cluster_indices = np.divmod(np.arange(member_count), cluster_count)
        spacing = _SEEDING_SPACING_DIAMETERS[settings.morphology] * settings.cell_diameter_um
        angles = _GOLDEN_ANGLE * ranks + cluster_indices
        spiral_offsets = spacing * np.sqrt(ranks + 0.5) * np.exp(1j * angles)
        centres[members] = _draw_cluster_centres(cluster_count, height, width, rng)[cluster_indices]
        positions[members] = centres[members] + spiral_offsets
        radii[members] = 1.1 * spacing * np.sqrt(member_count / cluster_count)
    return positions, centres, radii


def _draw_cluster_centres(
    cluster_count: int, height: float, width: float, rng: np.random.Generator
) -> ComplexPoints:
    """Draw centres by best-candidate sampling, which keeps clusters apart and off the border."""
    centres = np.empty(cluster_count, complex)
    for index in range(cluster_count):
        y, x = rng.random((2, 30)) * [[height], [width]]
        border_clearance = 2 * np.min([y, x, height - y, width - x], axis=0)
        previous_centres = centres[max(index - _MAX_COMPARED_CLUSTERS, 0) : index, None]
        cluster_clearance = np.abs(y + 1j * x - previous_centres).min(axis=0, initial=np.inf)
        best = np.argmax(np.minimum(border_clearance, cluster_clearance))
        centres[index] = complex(y[best], x[best])
    return centres
