"""Injected faults: the light ends up off, no frame is misfiled, and the state is correct."""

import signal
import sys

import numpy as np
import psutil
import pytest

from cellsense_hardware.acquisition import run_control
from cellsense_hardware.plan.validation import check_plan
from cellsense_live.core.errors import CellSenseError
from tests.hardware.rigs import wait_until


def test_failed_snaps_and_moves_are_retried_and_then_cost_only_their_own_frame(rig):
    faults = {f"snap {count}": "error" for count in (1, 4, 5, 6)}
    faults |= {f"move to 2000 {count}": "error" for count in (1, 2, 3)}
    faults |= {
        f"move to 1000 {count}": "ignore" for count in (3, 4, 5)
    }  # reports arrival without moving
    assert (
        rig.start_run(rig.make_plan(positions=3, loops=4, device_timeout_s=1), faults).wait() == 0
    )

    assert rig.read_statuses(0) == ["stored", "snap_failed", "stored", "stored"]
    assert rig.read_statuses(1) == ["stored", "stored", "move_failed", "stored"]
    assert rig.read_statuses(2) == ["stored", "move_failed", "stored", "stored"]
    rig.assert_frames_match_slots()
    assert not rig.is_lamp_on
    state = rig.journal.read_state()
    assert state.state == "completed"
    assert state.reason == "3 of 12 frames are missing: 2 move_failed, 1 snap_failed."
    assert {alert.position for alert in rig.journal.read_alerts()} == {"A0", "A1", "A2"}
    assert "injected snap error" in rig.journal.read_alerts()[0].message


def test_the_watchdog_closes_the_shutter_after_a_hang_and_a_crash_and_continues(rig):
    plan = rig.make_plan(positions=2, loops=3, light={"settle_ms": 0, "max_s": 2})
    rig.start_run(plan, {"snap 1": "hang", "snap 4": "crash"}).wait()

    assert rig.read_statuses(1)[0] == "snap_failed"  # its light budget is used up
    assert rig.read_statuses(0)[:2] == rig.read_statuses(1)[1:] == ["stored", "stored"]
    rig.assert_frames_match_slots()
    assert not rig.is_lamp_on
    assert rig.journal.read_state().state == "completed"
    assert rig.journal.read_row(1, 0).light_s == pytest.approx(
        max(rig.read_light_durations_s()[:2]), abs=1
    )
    hung, crashed = (alert.message for alert in rig.journal.read_alerts())
    assert "hung for 1.4 s" in hung
    assert "crashed" in crashed


def test_a_hung_stage_is_not_retried_into_a_later_slot(rig):
    plan = rig.make_plan(positions=2, interval=0.5, loops=3, device_timeout_s=1)
    rig.start_run(plan, {"move to 0 0": "hang"}).wait()
    assert (rig.read_statuses(0)[0], rig.read_statuses(1)[0]) == ("move_failed", "missed")
    assert (rig.directory / "move to 0.count").stat().st_size == 1
    assert "hung for 2.05 s in `move_stage`" in rig.journal.read_alerts()[0].message


def test_a_dead_camera_leaves_gaps_and_a_closed_shutter_until_it_recovers(rig):
    process = rig.start_run(rig.make_plan(loops=4), {"snap 1": "crash", "load 2": "error"})
    process.wait()
    assert rig.read_statuses() == ["stored", "device_lost", "stored", "stored"]
    assert not rig.is_lamp_on


def test_a_refused_setting_fails_the_start_and_costs_frames_after_a_reload(rig):
    plan = rig.make_plan(loops=4, exposure_ms=20)
    rig.start_run(plan, {"exposure": "ignore"}).wait()
    state = rig.journal.read_state()
    assert (state.state, rig.read_statuses()) == ("failed", [])
    assert "exposure of 20 ms" in state.reason

    rig.set_faults({"snap 1": "crash", "exposure 3": "ignore"})
    run_control.start_acquisition(rig.run_directory).wait()
    assert rig.read_statuses() == ["stored", "device_lost", "stored", "stored"]
    assert "exposure of 20 ms" in rig.journal.read_alerts()[-1].message
    assert "Core" in (rig.run_directory / "micro-manager.log").read_text("utf-8")


def test_the_shutdown_preset_is_applied_once_at_the_end_of_a_run(rig):
    with rig.config_path.open("a", encoding="utf-8") as file:
        file.write("\nConfigGroup,System,Shutdown,Stage,Parked,Yes")
    rig.start_run(rig.make_plan(loops=2), {"snap 0": "crash"}).wait()
    assert (rig.directory / "park.count").stat().st_size == 1


def test_a_stuck_shutter_costs_no_frame_and_fails_the_run(rig):
    rig.start_run(rig.make_plan(positions=2, loops=1), {"off": "ignore"}).wait()
    state = rig.journal.read_state()
    assert (state.state, rig.is_lamp_on, rig.journal.count_statuses()) == (
        "failed",
        True,
        {"stored": 2},
    )
    assert "Switch it off by hand" in state.reason
    assert [alert.kind for alert in rig.journal.read_alerts()] == ["light_not_off", "run_failed"]


def test_killing_the_recorder_while_the_driver_hangs_still_closes_the_shutter(rig):
    process = rig.start_run(rig.make_plan(light={"settle_ms": 0, "max_s": 3}), {"snap 0": "hang"})
    wait_until(lambda: rig.is_lamp_on)
    process.kill()
    wait_until(lambda: not rig.is_lamp_on)
    assert rig.journal.read_state().state == "interrupted"


def test_a_power_cut_with_the_light_on_is_resumed_on_the_same_grid(rig):
    process = rig.start_run(
        rig.make_plan(positions=2, interval=0.5, loops=1000), {"snap 5": "hang"}
    )
    wait_until(lambda: len(rig.journal.read_rows()) >= 5 and rig.is_lamp_on)
    processes = [psutil.Process(process.pid), *psutil.Process(process.pid).children(True)]
    for member in processes:
        member.suspend()
    for member in processes:
        member.kill()
    process.wait()
    rows_before, started = rig.journal.read_rows(), rig.journal.read_state().started
    assert rig.is_lamp_on
    assert rig.journal.read_state().state == "interrupted"

    rig.set_faults({"load 2": "error"})  # the camera comes back later than the PC
    process = run_control.start_acquisition(rig.run_directory)
    wait_until(lambda: rig.read_statuses().count("stored") > 4)
    run_control.request_state(rig.run_directory, "stop")
    process.wait()

    assert rig.journal.read_rows()[: len(rows_before)] == rows_before
    assert (rig.journal.read_state().state, rig.journal.read_state().started) == (
        "stopped",
        started,
    )
    assert "interrupted" in rig.read_statuses()
    assert all(-0.01 < row.time_s - row.frame * 0.5 < 1.6 for row in rig.journal.read_rows())
    rig.assert_frames_match_slots()
    assert not rig.is_lamp_on


@pytest.mark.skipif(sys.platform == "win32", reason="Windows sends no signal to another process")
def test_one_owner_pause_extension_and_ctrl_c_during_an_exposure(rig):
    plan = rig.make_plan(interval=0.4, loops=1000, light={"settle_ms": 150})
    process = rig.start_run(plan)
    with pytest.raises(CellSenseError, match="being recorded by another process"):
        run_control.start_acquisition(rig.run_directory)
    assert any("in use by another run" in problem for problem in check_plan(plan).problems)

    wait_until(rig.read_statuses)
    run_control.request_state(rig.run_directory, "pause")
    wait_until(lambda: rig.read_statuses().count("paused") >= 2)
    assert (rig.journal.read_state().state, rig.is_lamp_on) == ("paused", False)
    process.kill()
    process.wait()
    process = run_control.start_acquisition(
        rig.run_directory
    )  # as after a reboot: the user may have her hands in the rig
    wait_until(lambda: rig.journal.read_state().state == "paused")
    run_control.extend_run(rig.run_directory, frame_count=5)
    run_control.request_state(rig.run_directory, "resume")
    wait_until(lambda: rig.read_statuses()[-2:] == ["stored", "stored"] and rig.is_lamp_on)
    process.send_signal(signal.SIGINT)
    process.wait()

    state = rig.journal.read_state()
    assert (state.state, state.frames_planned, rig.is_lamp_on) == ("stopped", 1005, False)
    stored = [row for row in rig.journal.read_rows() if row.status == "stored"]
    assert np.diff([row.time_s for row in stored]).min() > 0.15
    assert min(row.light_s for row in stored) >= 0.15
    rig.assert_frames_match_slots()


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has /dev/full.")
def test_a_full_disk_stops_the_run_and_a_resume_finishes_it(rig):
    run_control.create_run(rig.make_plan(loops=6), rig.run_directory)
    level = rig.run_directory / "A0.ome.zarr" / "1"
    level.mkdir(parents=True)
    (level / "c.3.0.0.part").symlink_to("/dev/full")
    run_control.start_acquisition(rig.run_directory).wait()

    state = rig.journal.read_state()
    assert (state.state, rig.is_lamp_on, rig.read_statuses()) == ("failed", False, ["stored"] * 3)
    assert "is full" in state.reason
    assert not list(rig.run_directory.glob("A0.ome.zarr/*/c.3.*"))

    run_control.start_acquisition(rig.run_directory).wait()
    assert (rig.journal.read_state().state, rig.read_statuses()) == ("completed", ["stored"] * 6)
    rig.assert_frames_match_slots()


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has /dev/full.")
@pytest.mark.parametrize("name", ["ballast.bin", "A0.ome.zarr/zarr.json.part"])
def test_a_disk_that_is_full_before_the_first_frame_allows_a_resume(rig, name):
    run_control.create_run(rig.make_plan(loops=2), rig.run_directory)
    (rig.run_directory / name).parent.mkdir(exist_ok=True)
    (rig.run_directory / name).symlink_to("/dev/full")
    run_control.start_acquisition(rig.run_directory).wait()
    assert ("is full" in rig.journal.read_state().reason, rig.read_statuses()) == (True, [])

    (rig.run_directory / name).unlink(missing_ok=True)
    run_control.start_acquisition(rig.run_directory).wait()
    assert (rig.journal.read_state().state, rig.read_statuses()) == ("completed", ["stored"] * 2)
