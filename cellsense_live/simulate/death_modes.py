"""How a dead cell looks and moves, as a function of its mode of death and the time since."""

from dataclasses import dataclass

import numpy as np

from cellsense_live.core.arrays import Floats, Ints
from cellsense_live.simulate.settings import DeathMode

ROUNDING_DURATION_MIN = 15.0

_ACTIVE_PHASE_RANGE_MIN = (30.0, 75.0)  # the duration of blebbing or swelling, or until detachment
_BLEBBING_SHRINKAGE = 0.15  # fraction of the diameter
_SWELLING_GROWTH = 0.35
_SWELLING_THICKNESS_LOSS = 0.45
_ROCKING_AMPLITUDE_DIAMETERS = 0.07
_ROCKING_AMPLITUDE_RADIANS = 0.25
_FLOATING_DISTANCE_UM = 1e6  # a detached cell is outside every field of view


@dataclass(frozen=True)
class DeathStates:
    """Ground truth of the death of n cells. A live cell has neutral values."""

    died_at_s: Floats  # (n,) infinite for a live cell
    settled_at_s: Floats  # (n,) when its shape stops changing, or when it detaches
    offset_diameters: Floats  # (n, 2) rocking displacement, as (y, x)
    floating_um: Floats  # (n,) displacement along y of a detached cell
    diameter_factor: Floats  # (n,)
    thickness_factor: Floats  # (n,) scales the optical thickness
    rotation: Floats  # (n,) radians, of the cell's interior
    bleb_amplitude: Floats  # (n,) 0 to 1
    bleb_clock: Floats  # (n,) minutes of blebbing so far


def compute_death_states(
    cell_ids: Ints, died_at_s: Floats, time_s: float, modes: tuple[DeathMode, ...]
) -> DeathStates:
    """Compute the state of each cell's death at one time.

    Parameters
    ----------
    cell_ids, died_at_s : (n,)
        The ID selects the mode and its duration, so no random number is consumed.
    time_s
        Time since seeding, in seconds.
    modes
        The modes of death, which are equally frequent.

    Returns
    -------
    DeathStates
    """
    is_dead = died_at_s <= time_s
    elapsed_min = np.maximum(time_s - died_at_s, 0) / 60
    is_blebbing, is_swelling, is_detaching, is_rocking = (
        is_dead & np.array([mode == name for mode in modes])[cell_ids % len(modes)]
        for name in ("blebbing", "swelling", "detaching", "rocking")
    )
    trait = cell_ids * 0.618034 % 1
    active_min = np.interp(trait, (0, 1), _ACTIVE_PHASE_RANGE_MIN)
    progress = np.minimum(elapsed_min / active_min, 1)
    rounding = np.minimum(elapsed_min / ROUNDING_DURATION_MIN, 1)
    rocking_phases = elapsed_min[:, None] * [0.9, 1.3, 0.7] * (1 + trait[:, None])
    rocking = (is_rocking * rounding)[:, None] * np.sin(rocking_phases)
    has_active_phase = is_blebbing | is_swelling | is_detaching
    shrinkage = _BLEBBING_SHRINKAGE * is_blebbing
    return DeathStates(
        died_at_s=died_at_s.copy(),
        settled_at_s=died_at_s + 60 * np.where(has_active_phase, active_min, ROUNDING_DURATION_MIN),
        offset_diameters=_ROCKING_AMPLITUDE_DIAMETERS * rocking[:, :2],
        floating_um=_FLOATING_DISTANCE_UM * (is_detaching & (progress == 1)),
        diameter_factor=1 + progress * (_SWELLING_GROWTH * is_swelling - shrinkage),
        thickness_factor=1 - progress * _SWELLING_THICKNESS_LOSS * is_swelling,
        rotation=_ROCKING_AMPLITUDE_RADIANS * rocking[:, 2],
        bleb_amplitude=is_blebbing * rounding * (1 - 0.6 * progress**4),
        bleb_clock=np.minimum(elapsed_min, active_min),
    )
