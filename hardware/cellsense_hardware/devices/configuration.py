"""Micro-Manager configurations, and what their text states before any device is opened."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from cellsense_live.core.errors import CellSenseError

BUILT_IN_MICROSCOPES = ("demo", "simulator", "replay")

DISH_CAMERA = "cellsense_hardware.virtual.dish_camera"
REPLAY_CAMERA = "cellsense_hardware.virtual.replay_camera"

STARTUP_PRESET = ("System", "Startup")
SHUTDOWN_PRESET = ("System", "Shutdown")

_LOAD_COMMANDS = ("Device", "pyDevice")


@dataclass(frozen=True)
class MicroscopeConfiguration:
    """A `.cfg` file. Its `#py` lines import code, so it is as trusted as a program."""

    name: str
    text: str

    @property
    def commands(self) -> list[list[str]]:
        """The comma-separated fields of each line that is not a comment."""
        lines = (line.strip().removeprefix("#py ").strip() for line in self.text.splitlines())
        return [line.split(",") for line in lines if line and not line.startswith("#")]

    @property
    def libraries(self) -> dict[str, str]:
        """The adapter or Python module of each device, by its label."""
        return {c[1]: c[2] for c in self.commands if c[0] in _LOAD_COMMANDS and len(c) > 2}

    @property
    def camera_library(self) -> str | None:
        """The adapter or Python module of the default camera."""
        return self.libraries.get(self._find_device("Camera"))

    @property
    def simulated(self) -> bool:
        """Whether the images show no real cells."""
        return self.camera_library in ("DemoCamera", DISH_CAMERA)

    @property
    def virtual(self) -> bool:
        """Whether the camera exists only in software."""
        return self.simulated or self.camera_library == REPLAY_CAMERA

    def extract_shutter(
        self,
        shutter: str | None = None,
        extra_shutters: Sequence[str] = (),
        preset: tuple[str, str] | None = None,
    ) -> "MicroscopeConfiguration":
        """Return a configuration of the shutters and their dependencies, such as a hub and a port.

        Parameters
        ----------
        shutter
            The label of the default shutter; None selects the configuration's.
        extra_shutters
            The labels of further shutters.
        preset
            The group and name of the channel preset, which may bind a shutter to its device.
        """
        shutter = shutter or self._find_device("Shutter")
        labels = self.libraries.keys()
        commands = [_convert_preset(command, STARTUP_PRESET) for command in self.commands]
        if preset:
            preset_lines = [c for c in commands if c[:3] == ["ConfigGroup", *preset]]
            commands += [_convert_preset(command, preset) for command in preset_lines]
        links = [(c[1], c[-1]) for c in commands if c[0] in ("Parent", "Property") and len(c) > 2]
        # Whichever preset bound a Multi Shutter last, its physical shutter may be open.
        links += [
            (c[3], c[5])
            for c in commands
            if c[0] == "ConfigGroup" and len(c) > 5 and c[4].startswith("Physical Shutter")
        ]
        required_labels = {shutter, *extra_shutters} & labels
        for _ in labels:
            required_labels |= {value for label, value in links if label in required_labels}
            required_labels &= labels
        required_commands = [
            command
            for command in commands
            if command[:3] == ["Property", "Core", "Initialize"]
            or (not command[0].startswith("Config") and required_labels.intersection(command[1:2]))
        ]
        if shutter in required_labels:
            required_commands.append(["Property", "Core", "Shutter", shutter])
        return MicroscopeConfiguration(self.name, "\n".join(map(",".join, required_commands)))

    def _find_device(self, role: str) -> str:
        """Return the label assigned to `role` or else, as the core does, one of that type."""
        commands = [_convert_preset(command, STARTUP_PRESET) for command in self.commands]
        assigned = [c[-1] for c in commands if c[:3] == ["Property", "Core", role]]
        candidates = [c[1] for c in commands if c[0] in _LOAD_COMMANDS and role[:3] in c[-1]]
        return next(iter(assigned[::-1] + candidates), "")


def load_configuration(microscope: str) -> MicroscopeConfiguration:
    """Read a built-in microscope by its name, or a `.cfg` file by its path."""
    is_built_in = microscope in BUILT_IN_MICROSCOPES
    source = (
        files("cellsense_mm_configs") / f"{microscope}.cfg" if is_built_in else Path(microscope)
    )
    try:
        text = source.read_bytes().decode("utf-8-sig", errors="replace")
    except OSError as error:
        raise CellSenseError(
            f"Cannot read the microscope {microscope}: {error.strerror}. Give one of "
            f"{', '.join(BUILT_IN_MICROSCOPES)}, or the path of a Micro-Manager .cfg file."
        ) from None
    return MicroscopeConfiguration(microscope if is_built_in else source.name, text)


def _convert_preset(command: list[str], preset: tuple[str, str]) -> list[str]:
    """Return a line of the (group, name) `preset` as a property line, and any other unchanged."""
    return ["Property", *command[3:]] if command[:3] == ["ConfigGroup", *preset] else command
