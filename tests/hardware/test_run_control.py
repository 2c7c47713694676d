"""The built-in microscopes, from plan to stored frames."""

import numpy as np
import pytest
import tifffile

from cellsense_hardware.acquisition import run_control
from cellsense_hardware.plan.schema import Plan, read_plan
from cellsense_live.core.errors import CellSenseError
from cellsense_live.simulate.dish import Dish, DishSettings
from cellsense_live.sources.video import open_video
from cellsense_live.store.frames import FrameReader
from cellsense_live.store.manifest import read_manifest
from tests.hardware.rigs import make_sequence, record_run

DISH = {"shape_px": (96, 128), "cells": 10}


def test_the_demo_adapter_stores_every_frame_with_hardware_autofocus(tmp_path):
    keys = make_sequence(2, 0.2, 4) | {
        "channels": ["Brightfield"],
        "autofocus_plan": {"axes": ["p"]},
    }
    journal = record_run(
        Plan(microscope="demo", pixel_size_um=0.33, sequence=keys), tmp_path / "é 1"
    )
    assert (journal.count_statuses(), journal.read_alerts()) == ({"stored": 8}, [])
    assert [round(row.x_um) for row in journal.read_rows()] == [0, 1000] * 4
    image = FrameReader(tmp_path / "é 1", "A1").read(3)
    assert (image.shape, image.dtype, image.any()) == ((512, 512), np.uint16, True)
    assert read_manifest(tmp_path / "é 1").simulated
    assert read_plan(tmp_path / "é 1" / "plan.yaml").sequence["channels"] == ["Brightfield"]


def test_the_simulator_shows_each_positions_dish_and_can_be_extended(tmp_path):
    wells = {"A1": {"dose": 5}}
    plan = Plan(
        microscope="simulator",
        clock="fast",
        simulator=DISH,
        wells=wells,
        sequence=make_sequence(2, 600),
    )
    run_directory = tmp_path / "run"
    journal = record_run(plan, run_directory)
    with pytest.raises(CellSenseError, match="is complete"):
        run_control.request_state(run_directory, "resume")
    with pytest.raises(CellSenseError, match="Only a running run"):
        run_control.request_state(run_directory, "pause")
    run_control.extend_run(run_directory, frame_count=2)
    run_control.start_acquisition(run_directory).wait()

    assert (journal.read_state().state, journal.read_state().frames_planned) == ("completed", 5)
    assert [row.time_s for row in journal.read_rows(position=1)] == [0, 600, 1200, 1800, 2400]
    assert journal.read_row(1, 4).light_s == pytest.approx(0.11)
    dish = Dish(DishSettings(**DISH, pixel_size_um=1.3, seed=1, dose=5))
    dish.advance_to(2400)
    np.testing.assert_array_equal(FrameReader(run_directory, "A1").read(4), dish.render())
    assert FrameReader(run_directory, "A1").frame_count == 5


def test_autofocus_follows_focus_drift_across_a_resume(tmp_path):
    plan = Plan(
        microscope="simulator",
        clock="fast",
        simulator=DISH | {"focus_drift_um_per_h": 24},
        autofocus={"z_limits_um": [-40, 60], "every": 2},
        sequence=make_sequence(1, 600, 4),
    )
    journal = record_run(plan, tmp_path / "run")
    run_control.extend_run(tmp_path / "run", frame_count=3)
    run_control.start_acquisition(tmp_path / "run").wait()
    assert [row.z_um for row in journal.read_rows()] == pytest.approx(
        [0, 0, 8, 8, 16, 16, 24], abs=0.7
    )
    assert [row.light_s for row in journal.read_rows()][:2] == pytest.approx([1.1, 0.11])


def test_replay_keeps_pixels_and_timestamps(tmp_path):
    path, times = tmp_path / "cells.ome.tif", [0.0, 61.3, 119.1, 180.7]
    frames = np.random.default_rng(0).integers(0, 4096, (4, 40, 50), np.uint16)
    metadata = {
        "axes": "TYX",
        "PhysicalSizeX": 0.5,
        "PhysicalSizeY": 0.5,
        "Plane": {"DeltaT": times},
    }
    tifffile.imwrite(path, frames, metadata=metadata, photometric="minisblack")
    journal = record_run(Plan(microscope="replay", replay={"video": str(path)}), tmp_path / "run")

    (video,), manifest = open_video(path), read_manifest(tmp_path / "run")
    assert [row.time_s for row in journal.read_rows()] == times
    assert (manifest.pixel_size_um, manifest.interval_s) == video.get_calibration()
    assert not manifest.simulated
    reader = FrameReader(tmp_path / "run", video.name)
    np.testing.assert_array_equal([reader.read(frame) for frame in range(4)], frames)
