"""Devices that fail on demand. Like real ones, they keep their state outside the process."""

import json
import os
import time
from pathlib import Path

import numpy as np
from pymmcore_plus.experimental.unicore import ShutterDevice

from cellsense_hardware.virtual import parts
from cellsense_hardware.virtual.rig_state import RIG_STATE


class _FaultInjector:
    def __init__(self):
        super().__init__()
        self.register_property("Directory", default_value="", is_pre_init=True)

    @property
    def directory(self):
        return Path(self.get_property_value("Directory"))

    def run_step(self, step):
        """Count this step, and fail if a fault is set for its count or for all."""
        with (self.directory / f"{step}.count").open("ab") as counter_file:
            count = counter_file.tell()
            counter_file.write(b".")
        faults = json.loads((self.directory / "faults.json").read_bytes())
        fault = faults.get(f"{step} {count}") or faults.get(step)
        if fault == "error":
            raise RuntimeError(f"injected {step} error")
        if fault == "hang":
            time.sleep(3600)
        if fault == "crash":
            os._exit(139)
        return fault


class FaultyLamp(_FaultInjector, ShutterDevice):
    def get_open(self):
        return (self.directory / "lit").exists()

    def set_open(self, open):
        if self.run_step("on" if open else "off") == "ignore" or open == self.get_open():
            return
        (self.directory / "lit").touch() if open else (self.directory / "lit").unlink()
        with (self.directory / "switched").open("a", encoding="utf-8") as log:
            log.write(f"{time.time()}\n")


class FaultyCamera(_FaultInjector, parts.Camera):
    """Every pixel is the stage's x in mm, plus 100 if the lamp is on."""

    def initialize(self):
        self.run_step("load")

    def set_exposure(self, exposure):
        if self.run_step("exposure") != "ignore":
            super().set_exposure(exposure)

    def sensor_shape(self):
        return 32, 48

    def dtype(self):
        return np.uint8

    def snap(self, buffer):
        self.run_step("snap")
        buffer[:] = round(RIG_STATE.x_um / 1000) + 100 * (self.directory / "lit").exists()
        return {}


class FieldCamera(FaultyCamera):
    """Shows a texture for each x and dish. scene.json can shift the origin or swap the dish."""

    def sensor_shape(self):
        return 192, 256

    def snap(self, buffer):
        path = self.directory / "scene.json"
        scene = json.loads(path.read_bytes()) if path.exists() else {}
        seed = round(RIG_STATE.x_um + scene.get("origin_um", 0)), scene.get("dish", 0)
        texture = np.random.default_rng(seed).integers(0, 256, (48, 64))
        buffer[:] = texture.repeat(4, 0).repeat(4, 1)
        return {}


class FaultyStage(_FaultInjector, parts.Stage):
    def initialize(self):
        self.register_property(
            "Parked", default_value="No", setter=lambda *_: self.run_step("park")
        )

    def set_position_um(self, x, y):
        if self.run_step(f"move to {x:g}") != "ignore":
            super().set_position_um(x, y)
