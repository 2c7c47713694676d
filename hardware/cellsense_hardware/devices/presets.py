"""Micro-Manager presets. They are read back, since a jammed device can accept a command."""

import math
import time

from pymmcore_plus import CMMCorePlus, DeviceType

from cellsense_hardware.devices.settings import DEFAULT_CHANNEL_GROUP

_READBACK_TIMEOUT_S = 5.0
_POLL_INTERVAL_S = 0.05


def find_channel_preset(core: CMMCorePlus, group: str, name: str) -> tuple[str, str]:
    """Return the group and name of a channel preset, as the configuration spells them.

    An empty `group` selects `Core-ChannelGroup`, as does useq's default if no group has that name.
    """
    groups = list(core.getAvailableConfigGroups())
    candidates: list[str] = [g for g in groups if g == group]
    candidates = candidates or [g for g in groups if g.strip() == group.strip()]
    if not candidates and group in ("", DEFAULT_CHANNEL_GROUP):
        candidates = [g for g in (core.getChannelGroup(), DEFAULT_CHANNEL_GROUP) if g in groups]
    for candidate in candidates:
        if name in core.getAvailableConfigs(candidate):
            return candidate, name
    names = core.getAvailableConfigs(candidates[0]) if candidates else ()
    raise RuntimeError(
        f"The microscope has no preset {name} in the group "
        f"{candidates[0] if candidates else group or DEFAULT_CHANNEL_GROUP}. "
        f"It has: {', '.join(names) or 'none'}."
    )


def apply_preset(core: CMMCorePlus, preset: tuple[str, str]) -> None:
    """Apply a (group, name) `preset`. Raises RuntimeError unless the devices end up in it."""
    try:
        core.setConfig(*preset)
        core.waitForSystem()
    except Exception as error:
        # A wheel that is jammed in the requested position still gives the right image.
        if core.systemBusy() or _list_mismatches(core, preset, only_state_devices=False):
            cause = " ".join(str(error).split()).rstrip(".")
            raise RuntimeError(f"The preset {preset[1]} was not applied: {cause}.") from error
    verify_preset(core, preset)


def verify_preset(
    core: CMMCorePlus, preset: tuple[str, str], *, only_state_devices: bool = False
) -> None:
    """Wait until the devices report the values of `preset`, or raise RuntimeError."""
    deadline_s = time.monotonic() + min(_READBACK_TIMEOUT_S, core.getTimeoutMs() / 1000)
    while mismatches := _list_mismatches(core, preset, only_state_devices=only_state_devices):
        if time.monotonic() > deadline_s:
            raise RuntimeError(f"The preset {preset[1]} was not applied: {'; '.join(mismatches)}.")
        time.sleep(_POLL_INTERVAL_S)


def _list_mismatches(
    core: CMMCorePlus, preset: tuple[str, str], *, only_state_devices: bool
) -> list[str]:
    mismatches = []
    for label, name, expected in core.getConfigData(*preset):
        device_type = core.getDeviceType(label)
        is_discrete = device_type == DeviceType.State
        is_shutter_state = device_type == DeviceType.Shutter and name in ("State", "OnOff")
        if is_shutter_state or (only_state_devices and not is_discrete):
            continue
        actual = str(core.getProperty(label, name))
        if not _is_same_value(actual, expected, relative_tolerance=0 if is_discrete else 0.1):
            mismatches.append(f"{label}-{name} is {actual}, expected {expected}")
    return mismatches


def _is_same_value(actual: str, expected: str, *, relative_tolerance: float) -> bool:
    """Compare numbers as numbers, as a device rounds and reformats them."""
    try:
        return math.isclose(
            float(actual), float(expected), rel_tol=relative_tolerance, abs_tol=relative_tolerance
        )
    except ValueError:
        return actual.strip() == expected.strip()
