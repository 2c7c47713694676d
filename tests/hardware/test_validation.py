import pytest

from cellsense_hardware.acquisition import run_control
from cellsense_hardware.plan import validation
from cellsense_hardware.plan.schema import Plan
from cellsense_live.core.errors import CellSenseError
from tests.hardware.rigs import FaultyRig, make_sequence


def assert_problems(report, *fragments):
    assert [fragment for fragment in fragments if fragment not in "\n".join(report.problems)] == []
    assert len(report.problems) == len(fragments), report.problems


def test_every_problem_is_listed_at_once(tmp_path):
    path = tmp_path / "plan.yaml"
    path.write_text(
        """
        microscope: demo
        modle: x
        model: absent.cellsense
        exposure_ms: 20000
        light: {settle_ms: 11000}
        simulator: {cells: 3}
        sequence:
          time_plan: {interval: 60, loops: 100000}
          z_plan: {range: 1, step: 1}
          channels: [DAPI]
          autofocus_plan: {autofocus_device_name: PFSOffset, axes: [p]}
          stage_positions: {plate: 1536, a1_center_xy: [0, 0]}
        """,
        encoding="utf-8",
    )
    assert_problems(
        validation.check_plan_file(path, tmp_path),
        *("`modle`", "absent.cellsense", "exposure of 20000 ms", "limit is 10 s", "z_plan"),
        *("needs `microscope: simulator`", "no preset DAPI", "offset motor", "pixel size"),
        *("interval is 60 s", "disk space", "already in use"),
    )


def test_positions_must_be_within_the_travel_limits():
    stage = {"x_limits_um": [0, 1500], "z_limits_um": [0, 9], "travel_z_um": -5}
    plan = Plan(microscope="nikon", pixel_size_um=1, sequence=make_sequence(3), stage=stage)
    assert_problems(
        validation.check_plan(plan),
        *("Give one of demo", "A2: x = 2000 µm is outside", "travel_z_um`: z = -5 µm is outside"),
    )


def test_a_rig_must_have_what_the_plan_drives(rig, simulated_model):
    (rig.directory / "bare").mkdir()
    camera_only_rig = FaultyRig(rig.directory / "bare", devices=["Camera"])
    plan = camera_only_rig.make_plan(
        2, 300, autofocus={"z_limits_um": [0, 9]}, clock="fast", model=str(simulated_model)
    )
    assert_problems(
        validation.check_plan(plan, camera_only_rig.run_directory),
        *("no shutter", "no XY stage", "no focus drive", "Real cells keep real time"),
        "learned from simulated cells",
    )


def test_the_papers_slow_lamp_fits_and_a_check_opens_no_shutter_and_moves_no_stage(rig):
    report = validation.check_plan(
        rig.make_plan(4, 60, 361, light={"settle_ms": 7000}), rig.run_directory
    )
    assert (report.problems, report.simulated) == ((), False)
    assert report.light_s == pytest.approx(361 * 7.01)
    assert report.duration_s == pytest.approx(6 * 3600 + 28, abs=1)
    assert report.disk_bytes == 4 * 361 * 32 * 48
    assert {path.stem for path in rig.directory.glob("*.count")} == {"load", "off"}


def test_a_missing_adapter_is_explained_and_leaves_no_directory(tmp_path):
    config_path = tmp_path / "lab.cfg"
    config_path.write_text(
        "Device,Camera,NoSuchMaker,Cam\nProperty,Core,Initialize,1", encoding="utf-8"
    )
    with pytest.raises(CellSenseError, match=r"NoSuchMaker.* device interface 75"):
        run_control.create_run(
            Plan(microscope=str(config_path), pixel_size_um=1), tmp_path / "new" / "run"
        )
    assert list(tmp_path.iterdir()) == [config_path]


def test_problems_that_need_no_device(tmp_path, monkeypatch):
    monkeypatch.setattr(validation, "is_on_network_share", lambda path: True)
    positions = make_sequence(2) | {
        "stage_positions": [[0, 0], [0, 0], [5, 5, 1], {"name": "lost"}]
    }
    plan = Plan(microscope="nikon", pixel_size_um=1, sequence=positions, control_runs=["gone"])
    assert_problems(
        validation.check_plan(plan, tmp_path / "run"),
        *("Give one of demo, simulator, replay", "network share", "same coordinates"),
        *("some have none", "lost needs both x and y", "gone does not exist"),
    )
