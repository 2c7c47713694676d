"""The controller, in this process, against Micro-Manager's test adapters and virtual devices."""

import logging
import os
import threading
import time

import pytest

from cellsense_hardware.devices.configuration import MicroscopeConfiguration
from cellsense_hardware.devices.settings import (
    DeviceSettings,
    HardwareFocus,
    Optics,
    StageMotion,
    StagePosition,
)
from cellsense_hardware.virtual.rig_state import RIG_STATE, CaptureContext
from tests.hardware.rigs import make_configuration_text, wait_until

MULTI_SHUTTER = {"Multi": "Utilities,Multi Shutter", "Epi": "DemoCamera,DShutter"}
BINDING = (
    "Property,Core,Shutter,Multi",
    "ConfigGroup,Channel,BF,Multi,Physical Shutter 1,Shutter",
)
HOLD_DEVICES = {"AF": "DemoCamera,DAutoFocus", "Offset": "DemoCamera,DStage"}


@pytest.fixture
def open_controller(monkeypatch):
    """Return a function that loads a rig, and returns its controller, core and `DeviceInfo`."""
    root_level, controllers = logging.getLogger().level, []
    import pymmcore

    from cellsense_hardware.devices import controller as controller_module
    from tests.hardware import rig_devices

    monkeypatch.setenv("PATH", os.environ["PATH"])
    for axis in ("x_um", "y_um", "z_um"):
        monkeypatch.setattr(RIG_STATE, axis, 0.0)

    def open_controller(devices=None, lines=(), core_class="UniMMCore", **settings):
        monkeypatch.setattr(controller_module, "UniMMCore", getattr(rig_devices, core_class))
        configuration = MicroscopeConfiguration("rig.cfg", make_configuration_text(devices, lines))
        controller = controller_module.DeviceController(configuration)
        controllers.append(controller)
        # The thread that delivers callbacks would abort the interpreter's exit.
        pymmcore.CMMCore.registerCallback(controller._core, None)
        settings = DeviceSettings("rig.cfg", **{"settle_s": 0, "timeout_s": 0.3} | settings)
        return controller, controller._core, controller.open(settings)

    yield open_controller
    for controller in controllers:
        controller.close()
    logging.getLogger().setLevel(root_level)


def test_a_stage_that_reports_ready_early_is_awaited_and_then_settles(open_controller):
    controller, _, _ = open_controller(
        {"XY": "EarlyReadyStage"}, timeout_s=30, stage=StageMotion(settle_s=0.2)
    )
    started_s = time.monotonic()
    assert controller.move_stage(StagePosition(x_um=9000, y_um=5)).x_um == 9000
    assert time.monotonic() - started_s >= 0.5


def test_a_focus_drive_that_stops_short_fails_the_move(open_controller):
    controller, _, _ = open_controller({"Z": "LimitedFocus"})
    with pytest.raises(RuntimeError, match="stage Z is 500 µm from its target"):
        controller.move_stage(StagePosition(z_um=600))


def test_z_is_lowered_only_for_long_moves_and_limits_stop_a_move_before_it_starts(open_controller):
    motion = StageMotion(travel_z_um=-500, x_limits_um=(20_000, 0))
    controller, core, _ = open_controller({"XY": "HeightRecordingStage"}, stage=motion)
    heights_um = core._pydevices["XY"].heights_um
    assert controller.move_stage(StagePosition(x_um=9000, y_um=0, z_um=30)).z_um == 30
    controller.move_stage(StagePosition(x_um=9500, y_um=0, z_um=31))
    assert controller.move_stage(StagePosition(x_um=0, y_um=0)).z_um == 31
    with pytest.raises(RuntimeError, match="x = -1 µm is outside"):
        controller.move_stage(StagePosition(x_um=-1, y_um=0))
    assert heights_um == [-500, 30, -500]


@pytest.mark.parametrize(
    ("wheel", "preset", "state", "expected"),
    [
        ("JammedWheel", "Channel,BF", 1, "Wheel-Label is Empty"),
        ("JammedWheel", "System,Startup", 1, "Wheel-Label is Empty"),
        ("JammedWheel", "Channel,BF", 0, None),
        ("RefusingWheel", "Channel,BF", 1, "motor stalled"),
        ("RefusingWheel", "Channel,BF", 0, None),
    ],
)
def test_a_jammed_wheel_is_a_problem_unless_it_is_in_position(
    open_controller, wheel, preset, state, expected
):
    lines = [
        "ConfigGroup,Channel,BF,Camera,Gain,1",
        f"ConfigGroup,{preset},Wheel,Label,{('Empty', 'Green')[state]}",
    ]
    _, _, info = open_controller({"Wheel": wheel}, lines, preset=("Channel", "BF"))
    assert [expected in problem for problem in info.problems] == ([True] if expected else [])


@pytest.mark.parametrize("group", ["", "Channel", "Light path"])
def test_the_cores_channel_group_is_the_default(open_controller, group):
    lines = ["ConfigGroup, Light path,BF,Camera,Gain,2", "Property,Core,ChannelGroup, Light path"]
    _, core, info = open_controller(lines=lines, preset=(group, "BF"))
    assert (info.problems, info.preset) == ((), (" Light path", "BF"))
    assert core.getProperty("Camera", "Gain") == "2"


def open_with_hold(open_controller):
    focus = HardwareFocus(device="Offset", is_continuous=True)
    return open_controller(HOLD_DEVICES, core_class="FocusHoldCore", hardware_focus=focus)


def test_the_hold_is_released_for_z_and_locks_at_each_offset(open_controller):
    controller, core, info = open_with_hold(open_controller)
    assert (info.problems, info.is_holding_focus) == ((), True)
    core.failure_count = 2
    for offset in (3, -2):
        controller.move_stage(StagePosition(z_um=10))
        assert controller.run_hardware_focus(offset) is None
        assert core.isContinuousFocusLocked()
        assert core.getZPosition() == pytest.approx(40 + offset, abs=0.1)
    core.failure_count = 99  # a hold that is locked needs no search
    assert controller.run_hardware_focus(-2) is None


@pytest.mark.parametrize(
    ("fault", "expected"),
    [({"failure_count": 3}, "no interface found"), ({"can_lock": False}, "AF did not lock")],
)
def test_a_failed_focus_restores_z_and_the_hold(open_controller, fault, expected):
    controller, core, _ = open_with_hold(open_controller)
    controller.move_stage(StagePosition(z_um=10))
    vars(core).update(fault)
    assert expected in controller.run_hardware_focus(None)
    assert (core.getZPosition(), core.enabled_s is not None) == (10, True)


@pytest.mark.parametrize(("core_class", "expected"), [("WebcamCore", False), ("UniMMCore", True)])
def test_the_first_image_shows_whether_a_camera_can_be_read_in_the_dark(
    open_controller, core_class, expected
):
    controller, core, _ = open_controller(core_class=core_class)
    assert controller.expose_image(CaptureContext(), read_while_lit=True).error is None
    assert not core.getShutterOpen()
    assert controller.read_image().min() >= (100 if core_class == "WebcamCore" else 0)
    assert controller.can_read_in_dark() is expected


def test_a_multi_shutter_needs_a_physical_shutter(open_controller):
    controller, _, info = open_controller(MULTI_SHUTTER, BINDING)
    assert "has no physical shutter" in info.problems[0]
    assert "has no physical shutter" in controller.expose_image(CaptureContext(), True).error


def test_the_rescue_closes_the_shutter_that_a_preset_binds(open_controller, monkeypatch):
    controller, core, info = open_controller(MULTI_SHUTTER, BINDING, preset=("", "BF"))
    assert (info.problems, info.notes) == ((), ())
    closed_labels, set_open = set(), core.setShutterOpen
    controller.close()
    monkeypatch.setattr(
        core, "setShutterOpen", lambda label, on: (closed_labels.add(label), set_open(label, on))
    )
    controller.rescue_shutter(controller._configuration.extract_shutter())
    assert closed_labels == {"Multi", "Shutter"}


def test_other_shutters_are_closed_switched_or_kept_open(open_controller, monkeypatch):
    labels = ["Epi", "Series", "Halogen"]
    lines = ["Property,Epi,State,1", "Property,Halogen,State,1"]
    controller, core, info = open_controller(
        dict.fromkeys(labels, "DemoCamera,DShutter"),
        [*lines, "ConfigGroup,Channel,BF,Series,State,1"],
        preset=("", "BF"),
        kept_open_shutters=("Halogen",),
    )
    open_labels = []

    def record_open_labels():
        open_labels.append([label for label in labels if core.getShutterOpen(label)])

    monkeypatch.setattr(core, "snapImage", record_open_labels)
    record_open_labels()
    controller.expose_image(CaptureContext(), False)
    record_open_labels()
    assert open_labels == [["Halogen"], ["Series", "Halogen"], ["Halogen"]]
    assert (info.extra_shutters, info.problems) == (("Series",), ())
    assert "Epi was open" in info.notes[1]


def test_a_system_shutdown_ends_an_exposure_and_refuses_the_next(open_controller):
    controller, core, _ = open_controller(settle_s=60)
    thread = threading.Thread(target=controller.expose_image, args=(CaptureContext(), False))
    thread.start()
    wait_until(core.getShutterOpen)
    controller.disable_light()
    assert not core.getShutterOpen()
    thread.join()
    assert "shutting down" in controller.expose_image(CaptureContext(), False).error


def test_binning_and_roi_shape_the_image(open_controller):
    controller, _, info = open_controller(binning=2, roi_px=(10, 20, 64, 32))
    controller.expose_image(CaptureContext(), False)
    assert (info.problems, info.shape_px, controller.read_image().shape) == ((), *[(32, 64)] * 2)
    _, _, info = open_controller(binning=3, roi_px=(500, 0, 64, 32))
    assert "It has: 1, 2, 4, 8" in info.problems[0]
    assert "exceeds the image of 512 × 512" in info.problems[1]


def test_another_objective_is_a_problem(open_controller):
    lines = ["Label,Turret,1,20x", "Property,Turret,Label,20x"]
    lines += ["ConfigPixelSize,High,Turret,Label,20x", "PixelSize_um,High,0.33"]
    optics = Optics(shape_px=(512, 512), pixel_size_um=0.65, objective="10x")
    _, _, info = open_controller({"Turret": "DemoCamera,DObjective"}, lines, expected_optics=optics)
    assert info.problems == (
        "The objective is 20x, but the run began with 10x. Restore it.",
        "The pixel size in µm is 0.33, but the run began with 0.65. Restore it.",
    )
