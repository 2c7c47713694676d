import signal
import time

import pandas as pd
import psutil

from cellsense_live import open_run
from cellsense_live.ingest.analyze import analyze_files
from cellsense_live.store.journal import JournalReader
from tests.cli.commands import run_command, run_failing_command, start_command
from tests.runs import assert_same_results

DEMO_CAMERA_PLAN = """
microscope: demo
pixel_size_um: 0.33
sequence:
  time_plan: {interval: 1, loops: 3}
  stage_positions: [{x: 0, y: 0, name: A1}, {x: 900, y: 0, name: A2}]
"""
SIMULATOR_PLAN = """
microscope: simulator
pixel_size_um: 1.3
clock: fast
clock_speed: 600
simulator: {shape_px: [160, 160], cells: 15}
sequence:
  time_plan: {interval: 120, loops: 60}
"""


def write_plan(directory, plan):
    (directory / "plan.yaml").write_text(plan, encoding="utf-8")
    return directory / "plan.yaml"


def wait_while_running(condition, process):
    while not condition():
        assert process.poll() is None
        time.sleep(0.05)


def test_demo_camera_frames_are_stored_and_exported(tmp_path):
    run_command("run", write_plan(tmp_path, DEMO_CAMERA_PLAN), "--out", tmp_path / "run")
    run_command("export", tmp_path / "run", "--out", tmp_path / "csv")
    frames = pd.read_csv(tmp_path / "csv/frames.csv")
    assert sorted(zip(frames["position"], frames["frame"], frames["status"], strict=True)) == [
        (position, frame, "stored") for position in ("A1", "A2") for frame in range(3)
    ]
    assert "already in use" in run_failing_command(
        "run", tmp_path / "plan.yaml", "--out", tmp_path / "run"
    )


def test_replay_camera_gives_same_tracks_as_analyze(tmp_path, data):
    video = data / "t98g-phase-video"
    plan = f"""
microscope: replay
replay: {{video: '{video}'}}
pixel_size_um: 0.87
cell_diameter_um: 60
sequence: {{time_plan: {{interval: 600}}}}
"""
    run_command("run", write_plan(tmp_path, plan), "--out", tmp_path / "replayed")
    calibration = {"pixel_size_um": 0.87, "interval_s": 600, "cell_diameter_um": 60}
    analysed = open_run(analyze_files(video, tmp_path / "analysed", **calibration)).tracks
    replayed = open_run(tmp_path / "replayed").tracks
    assert analysed["frame"].nunique() == 37
    assert replayed.drop(columns="position").equals(analysed.drop(columns="position"))


def test_run_survives_killed_processes_and_sigint(tmp_path):
    run_directory = tmp_path / "run"
    journal = JournalReader(run_directory)
    plan_path = write_plan(tmp_path, SIMULATOR_PLAN)
    with start_command("run", plan_path, "--out", run_directory) as (process, send_signal):
        wait_while_running(lambda: len(journal.read_rows()) >= 5, process)
        descendants = psutil.Process(process.pid).children(recursive=True)
        # The flag excludes the command's own interpreter, a child of the launcher on Windows.
        workers = [child for child in descendants if "-P" in child.cmdline()]
        try:
            for worker in workers:
                worker.suspend()  # the run must not complete while the next command starts
            assert "already supervised" in run_failing_command("resume", run_directory)
        finally:
            for worker in workers:
                worker.kill()
        row_count = len(journal.read_rows())
        wait_while_running(lambda: len(journal.read_rows()) > row_count + 1, process)
        send_signal(signal.SIGINT)
    assert (process.returncode, journal.read_state().state) == (130, "stopped")
    run_command("resume", run_directory)
    assert journal.count_statuses() == {"stored": 60}
    assert_same_results(
        open_run(run_directory), open_run(analyze_files(run_directory, tmp_path / "again"))
    )


def test_unknown_plan_key_is_reported_and_creates_no_directory(tmp_path):
    plan = write_plan(tmp_path, DEMO_CAMERA_PLAN.replace("pixel_size_um", "pixel_sise_um"))
    assert "pixel_sise_um" in run_failing_command("run", plan, "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()
