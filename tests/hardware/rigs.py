"""A rig of faulty devices, and helpers that run and observe it. Benchmarks use them too."""

import json
import os
import time
from pathlib import Path

import numpy as np

from cellsense_hardware.acquisition import run_control
from cellsense_hardware.plan.schema import Plan
from cellsense_live.store.frames import FrameReader
from cellsense_live.store.journal import STORED, JournalReader

_IMPORT_PATHS = filter(None, [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")])
CHILD_ENVIRONMENT = {"PYTHONPATH": os.pathsep.join(_IMPORT_PATHS), "WAKEPY_FAKE_SUCCESS": "1"}
"""Lets the driver process import the devices, and leaves this PC's power settings alone."""


def wait_until(condition, timeout_s=60):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting after {timeout_s} s"
        time.sleep(0.01)
    return result


def record_run(plan, run_directory):
    run_control.create_run(plan, run_directory)
    assert run_control.start_acquisition(run_directory).wait(120) == 0
    return JournalReader(run_directory)


def make_sequence(positions=1, interval=0, loops=3):
    return {
        "time_plan": {"interval": interval, "loops": loops},
        "stage_positions": [{"x": 1000 * i, "y": 0, "name": f"A{i}"} for i in range(positions)],
    }


def make_configuration_text(devices=None, lines=()):
    """Return a demo rig. `devices` maps a label to "adapter,name" or to a class of rig_devices."""
    devices = {
        "Hub": "DemoCamera,DHub",
        "Camera": "DemoCamera,DCam",
        "Shutter": "DemoCamera,DShutter",
        "XY": "cellsense_hardware.virtual.parts,Stage",
        "Z": "cellsense_hardware.virtual.parts,Focus",
    } | (devices or {})
    text = []
    for label, source in devices.items():
        source = source if "," in source else f"tests.hardware.rig_devices,{source}"
        text.append(f"{'#py pyDevice' if '.' in source else 'Device'},{label},{source}")
    text.append("Property,Core,Initialize,1")
    roles = {
        "Camera": "Camera",
        "Shutter": "Shutter",
        "XY": "XYStage",
        "Z": "Focus",
        "AF": "AutoFocus",
    }
    text += [f"Property,Core,{role},{label}" for label, role in roles.items() if label in devices]
    return "\n".join([*text, *lines])


class FaultyRig:
    def __init__(self, parent_directory, devices=("Camera", "Lamp", "Stage")):
        self.directory = parent_directory / "rig"
        self.directory.mkdir()
        self.run_directory = parent_directory / "run"
        self.journal = JournalReader(self.run_directory)
        self.config_path = self.directory / "rig.cfg"
        roles = {"Camera": "Camera", "Lamp": "Shutter", "Stage": "XYStage"}
        lines = [
            f"#py pyDevice,{name},tests.hardware.faulty_devices,Faulty{name}" for name in devices
        ]
        lines += [f"#py Property,{name},Directory,{self.directory}" for name in devices]
        lines += ["Property,Core,Initialize,1"]
        lines += [f"#py Property,Core,{roles[name]},{name}" for name in devices]
        self.config_path.write_text("\r\n".join(lines), encoding="utf-8-sig")
        self.set_faults({})

    def set_faults(self, faults):
        """Set faults, such as {"snap 2": "hang", "off": "error"}. Steps count from 0."""
        temporary_path = self.directory / "faults.new"
        temporary_path.write_text(json.dumps(faults), encoding="utf-8")
        temporary_path.replace(self.directory / "faults.json")

    def make_plan(self, positions=1, interval=0, loops=3, **keys):
        keys = {"light": {"settle_ms": 0}, "pixel_size_um": 1} | keys
        return Plan(
            microscope=str(self.config_path),
            sequence=make_sequence(positions, interval, loops),
            **keys,
        )

    def start_run(self, plan, faults=None):
        run_control.create_run(plan, self.run_directory)
        self.set_faults(faults or {})
        return run_control.start_acquisition(self.run_directory)

    @property
    def is_lamp_on(self):
        return (self.directory / "lit").exists()

    def read_light_durations_s(self):
        """Return the duration of each illumination, from the lamp's own log."""
        times = np.loadtxt(self.directory / "switched", ndmin=1)
        return np.diff(times)[::2]

    def read_statuses(self, position=0):
        return [row.status for row in self.journal.read_rows(position=position)]

    def assert_frames_match_slots(self):
        """Each position has each slot once, and each frame was taken there with the light on."""
        rows = self.journal.read_rows()
        for position in {row.position for row in rows}:
            position_rows = [row for row in rows if row.position == position]
            assert [row.frame for row in position_rows] == list(range(len(position_rows)))
            for row in position_rows:
                if row.status == STORED:
                    image = FrameReader(self.run_directory, f"A{position}").read(row.frame)
                    assert (image == 100 + position).all()
