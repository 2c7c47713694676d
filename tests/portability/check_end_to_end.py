"""The main commands, each in its own process. CI runs these checks under Wine.

They use only documented interfaces and no POSIX signal, so they run unchanged on every system.
"""

import io
import re
import subprocess
import sys
import time
import zipfile
from contextlib import contextmanager, suppress

import httpx
import pandas as pd
import psutil
import pytest
import yaml

from cellsense_live import open_run

COMMAND = [sys.executable, "-m", "cellsense_api"]
TIMEOUT_S = 300
CELL_COUNT = 15
FRAME_FILE_PATTERN = "*.ome.zarr/0/c.*.0.0"


def create_plan(frame_count):
    return {
        "microscope": "simulator",
        "pixel_size_um": 1.3,
        "clock": "fast",
        "clock_speed": 600,
        "simulator": {"shape_px": [160, 160], "cells": CELL_COUNT},
        "sequence": {"time_plan": {"interval": 120, "loops": frame_count}},
    }


def write_plan(directory, frame_count):
    path = directory / "plan.yaml"
    path.write_text(yaml.safe_dump(create_plan(frame_count)), encoding="utf-8")
    return path


def run_command(*arguments):
    subprocess.run([*COMMAND, *arguments], stdin=subprocess.DEVNULL, check=True, timeout=TIMEOUT_S)


@contextmanager
def start_command(*arguments, **options):
    """Yield the command's process. On exit, kill it and all its descendants."""
    with subprocess.Popen([*COMMAND, *arguments], stdin=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                kill_process_tree(psutil.Process(process.pid))


def kill_process_tree(root):
    processes = [root, *root.children(recursive=True)]
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(processes, timeout=TIMEOUT_S)


def wait_until(get_result, process):
    """Return the first true result of `get_result`, while `process` keeps running."""
    deadline = time.monotonic() + TIMEOUT_S
    while not (result := get_result()):
        assert process.poll() is None, f"{process.args} exited with code {process.returncode}."
        assert time.monotonic() < deadline, f"No result within {TIMEOUT_S} s."
        time.sleep(0.2)
    return result


def read_frame_files(run_directory):
    """Return the content of each full-resolution frame's file, by path."""
    paths = run_directory.glob(FRAME_FILE_PATTERN)
    return {path: path.read_bytes() for path in paths}


def assert_cells_are_tracked(tracks, frame_count):
    track_lengths = tracks.groupby("track_id")["frame"].nunique()
    assert sorted(set(tracks["frame"])) == list(range(frame_count))
    assert (track_lengths == frame_count).sum() >= CELL_COUNT / 2


@pytest.fixture
def directory(tmp_path):
    """A directory whose name has a space, and a letter that Windows-1252 lacks."""
    path = tmp_path / "10 µM Δ"
    path.mkdir()
    return path


def test_simulator_run_is_tracked_and_exported(directory):
    run_command("run", write_plan(directory, 12), "--out", directory / "run")
    run_command("export", directory / "run", "--out", directory / "csv")
    assert list(pd.read_csv(directory / "csv/frames.csv")["status"]) == ["stored"] * 12
    assert_cells_are_tracked(pd.read_csv(directory / "csv/tracks.csv"), 12)


def test_killed_run_resumes_and_keeps_its_frames(directory):
    run_directory, frame_count = directory / "run", 40
    with start_command("run", write_plan(directory, frame_count), "--out", run_directory) as run:
        wait_until(lambda: len(list(run_directory.glob(FRAME_FILE_PATTERN))) >= 4, run)
    files_before = read_frame_files(run_directory)
    assert 3 <= len(files_before) < frame_count

    run_command("resume", run_directory)
    assert files_before.items() <= read_frame_files(run_directory).items()
    resumed = open_run(run_directory)
    assert list(resumed.frames["status"]) == ["stored"] * frame_count
    assert_cells_are_tracked(resumed.tracks, frame_count)


def test_service_records_serves_and_exports_a_run(directory):
    arguments = ["serve", "--data", directory, "--port", "0"]
    with start_command(*arguments, stdout=subprocess.PIPE) as service:
        url = re.search(rb"http://[\d.:]+", service.stdout.readline())[0].decode()
        with httpx.Client(base_url=f"{url}/api/v1", trust_env=False, timeout=TIMEOUT_S) as client:

            def get(path):
                return client.get(path).raise_for_status()

            def post(path, **body):
                return client.post(path, json=body).raise_for_status().json()

            assert "javascript" in get(f"{url}/static/js/main.js").headers["content-type"]

            # The request must return while acquisition goes on, which here would take an hour.
            post("/runs", name="night", plan=create_plan(18_000))
            wait_until(lambda: get("/runs/night/frames").json()["total"] >= 8, service)
            post("/runs/night/stop")
            wait_until(lambda: get("/runs/night").json()["state"] == "stopped", service)
            assert get("/runs/night/frames/0/image").headers["content-type"] == "image/jpeg"

            job_path = f"/jobs/{post('/runs/night/exports', format='csv')['id']}"
            wait_until(lambda: get(job_path).json()["state"] in ("done", "failed"), service)
            assert get(job_path).json()["error"] is None
            archive = zipfile.ZipFile(io.BytesIO(get(f"{job_path}/download").content))
            frame_count = get("/runs/night/frames").json()["total"]
            assert_cells_are_tracked(pd.read_csv(archive.open("tracks.csv")), frame_count)
            assert client.delete(job_path).status_code == 204
