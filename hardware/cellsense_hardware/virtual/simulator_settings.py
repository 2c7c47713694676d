"""The settings of the simulator's dishes."""

from typing import Any

from pydantic import Field

from cellsense_hardware.virtual.rig_state import VirtualSample
from cellsense_live.simulate.settings import DishSettings

SIMULATOR_PIXEL_SIZE_UM = 1.3
MAX_SIMULATOR_PIXELS = 400_000_000  # over all positions; a dish needs 8 bytes for each

_CELLS_PER_MM2 = 250
_RESERVED_KEYS = {"dose", "dosed_at_s", "pixel_size_um"}


class SimulatorSettings(DishSettings):
    """The `simulator` section of a plan."""

    focus_drift_um_per_h: float = Field(0.0, ge=-1000, le=1000)


def parse_simulator_settings(sample: VirtualSample) -> SimulatorSettings:
    """Validate `sample.simulator_keys` and add the defaults. Raises ValueError."""
    if reserved_keys := sorted(_RESERVED_KEYS & sample.simulator_keys.keys()):
        raise ValueError(f"`{reserved_keys[0]}` belongs to the plan or to its positions")
    keys: dict[str, Any] = {"shape_px": (512, 640)} | sample.simulator_keys
    keys |= {"pixel_size_um": sample.pixel_size_um or SIMULATOR_PIXEL_SIZE_UM}
    settings = SimulatorSettings(**keys, dosed_at_s=sample.dosed_at_s or 0.0)
    if "cells" in keys:
        return settings
    height_um, width_um = settings.size_um
    cell_count = min(max(round(_CELLS_PER_MM2 * height_um * width_um / 1e6), 20), 2000)
    return settings.model_copy(update={"cells": cell_count})
