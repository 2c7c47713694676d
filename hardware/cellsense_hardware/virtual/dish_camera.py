"""The simulator's camera. It images the dish nearest to the stage, in its light and focus."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from cellsense_hardware.virtual.parts import DEFAULT_EXPOSURE_MS, Camera
from cellsense_hardware.virtual.rig_state import RIG_STATE, DishPlacement
from cellsense_hardware.virtual.simulator_settings import parse_simulator_settings
from cellsense_live.core.arrays import Image

if TYPE_CHECKING:
    from cellsense_live.simulate.dish import Dish


class DishCamera(Camera):
    def initialize(self) -> None:
        sample = RIG_STATE.sample
        self._settings = parse_simulator_settings(sample)
        self._placements = sample.dishes or (DishPlacement(),)
        self._dishes: dict[int, Dish] = {}
        for index in range(len(sample.dishes)):
            self._get_dish(index).render()  # the first image is slow, and must not cost a slot

    def sensor_shape(self) -> tuple[int, int]:
        return self._settings.shape_px

    def dtype(self) -> type[np.uint8]:
        return np.uint8

    def snap(self, buffer: Image) -> Mapping[str, Any]:
        offsets_um = [(RIG_STATE.y_um - p.y_um, RIG_STATE.x_um - p.x_um) for p in self._placements]
        index = min(range(len(offsets_um)), key=lambda i: math.hypot(*offsets_um[i]))
        dish, time_s = self._get_dish(index), RIG_STATE.capture.time_s
        dish.advance_to(time_s)
        focus_drift_um = self._settings.focus_drift_um_per_h * time_s / 3600
        image = dish.render(
            defocus_um=RIG_STATE.z_um - self._placements[index].z_um - focus_drift_um,
            light=RIG_STATE.is_lamp_on * self.exposure_ms / DEFAULT_EXPOSURE_MS,
        )
        shift_px = [-round(um / self._settings.pixel_size_um) for um in offsets_um[index]]
        buffer[:] = np.roll(image, shift_px, (0, 1)) if any(shift_px) else image
        return {}

    def _get_dish(self, index: int) -> "Dish":
        from cellsense_live.simulate.dish import Dish  # slow to import, and a check takes no image

        if index not in self._dishes:
            changes = {"seed": self._settings.seed + index, "dose": self._placements[index].dose}
            self._dishes[index] = Dish(self._settings.model_copy(update=changes))
        return self._dishes[index]
