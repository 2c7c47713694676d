"""Creates the interrupted runs of a release: `python freeze_interrupted.py ARCHIVE.zip`.

Run it with that release on the import path. It uses only the command line and `open_run`.
"""

import hashlib
import json
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import yaml

from cellsense_live import CellSenseError, open_run

COMMAND = [sys.executable, "-P", "-m", "cellsense_api"]
PLAN = {
    "microscope": "simulator",
    "clock": "fast",
    "clock_speed": 150,
    "pixel_size_um": 1.3,
    "cell_diameter_um": 16,
    "simulator": {"shape_px": [128, 128], "cells": 14},
    "sequence": {
        "time_plan": {"interval": 120, "loops": 16},
        "stage_positions": [{"x": 0, "y": 0, "name": "A1"}],
    },
}


def kill_when(arguments, run_directory, condition):
    """Run a command, and kill it with all its child processes once `condition(run)` holds."""
    process = psutil.Popen([*COMMAND, *arguments], stdout=subprocess.DEVNULL)
    while True:
        assert process.poll() is None, "The run ended before the kill."
        with suppress(CellSenseError):
            if condition(open_run(run_directory)):
                break
        time.sleep(0.1)
    processes = [process, *process.children(recursive=True)]
    for member in processes:
        member.kill()
    psutil.wait_procs(processes, timeout=5)


def describe_run(run_directory):
    run = open_run(run_directory)
    stored_frames = run.frames.query("status == 'stored'")["frame"]
    return {
        "frames": json.loads(run.frames.to_json(orient="records")),
        "pixels": [hashlib.sha256(run.image("A1", f).tobytes()).hexdigest() for f in stored_frames],
        "tracks": json.loads(run.tracks.drop(columns="cluster_id").to_json(orient="records")),
    }


def main(archive_path):
    with tempfile.TemporaryDirectory() as temporary_directory:
        root = Path(temporary_directory)
        plan_path, runs_directory = root / "plan.yaml", root / "runs"
        plan_path.write_text(yaml.safe_dump(PLAN), "utf-8")
        network, hough = runs_directory / "network", runs_directory / "hough"

        def is_half_tracked(run):
            return len(run.tracks) and run.tracks["frame"].max() >= 6

        kill_when(["run", plan_path, "--out", network], network, is_half_tracked)
        # A plan cannot select the Hough detector, but a re-analysis can, and a resume keeps it.
        kill_when(["run", plan_path, "--out", hough], hough, lambda run: len(run.frames) >= 2)
        options = ["--out", hough, "--detector", "hough"]
        subprocess.run([*COMMAND, "analyze", hough, *options], check=True)
        kill_when(["resume", hough], hough, is_half_tracked)

        for path in runs_directory.rglob("*.log"):  # logs hold paths of this machine
            path.unlink()
        # Reading a database folds its write-ahead log into it, so only a copy is read.
        copies = shutil.copytree(runs_directory, root / "copies")
        expected = {name: describe_run(copies / name) for name in ("network", "hough")}
        (runs_directory / "expected.json").write_text(json.dumps(expected), "utf-8")
        shutil.make_archive(str(archive_path.with_suffix("")), "zip", runs_directory)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
