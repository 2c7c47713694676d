"""Time every command on simulated inputs of 0.1, 1 and 10 times a typical size.

Each is timed as a new process, with its peak memory, and again in this process, without start-up.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import tifffile
from typer.testing import CliRunner

from benchmarks.timing import measure_min_time, print_table
from cellsense_api.cli import app
from cellsense_live.simulate.dish import Dish, DishSettings, simulate_tracks

CELLSENSE_COMMAND = [sys.executable, "-m", "cellsense_api"]
INPUT_SCALES = {"small": 0.1, "usual": 1.0, "10x": 10.0}
CALIBRATION_OPTIONS = "--pixel-size-um 0.65 --interval-s 60 --cell-diameter-um 16"

PEER_SCRIPT = """
import cv2, pandas as pd, tifffile, trackpy
trackpy.quiet()
detections = []
for frame, page in enumerate(tifffile.TiffFile("video.tif").pages):
    x, y, _ = cv2.HoughCircles(cv2.GaussianBlur(page.asarray(), (0, 0), 2), cv2.HOUGH_GRADIENT, 1,
                               16, param1=20, param2=12, minRadius=7, maxRadius=16)[0].T
    detections.append(pd.DataFrame({"frame": frame, "x": x, "y": y}))
trackpy.link(pd.concat(detections), 8, memory=2).to_csv("peer.csv")
"""
PLAN_TEMPLATE = """
microscope: simulator
clock: fast
pixel_size_um: 1.3
cell_diameter_um: 16
simulator: {{shape_px: [512, 640], cells: 120, seed: 41}}
sequence: {{time_plan: {{interval: 60, loops: {frames}}}}}
"""


def write_inputs(scale: float) -> None:
    dish = Dish(DishSettings(seed=40, shape_px=(1024, 1344), pixel_size_um=0.65, cells=200))
    with tifffile.TiffWriter("video.tif") as video:
        for frame in range(round(40 * scale)):
            dish.advance_to(frame * 60)
            video.write(dish.render(), contiguous=True)
    Path("plan.yaml").write_text(PLAN_TEMPLATE.format(frames=round(70 * scale)), encoding="utf-8")
    _simulate_track_table(seed=42, cell_count=round(100 * scale), frame_count=720).to_csv(
        "tracks.csv", index=False
    )
    rows = ["path,position,well,condition,experiment,pixel_size_um,interval_s,cell_diameter_um"]
    wells = []
    for well in range(12):
        tracks = _simulate_track_table(
            seed=50 + well, cell_count=round(40 * scale), frame_count=181, dose=well % 2
        )
        wells.append(tracks.assign(position=f"W{well}"))
        rows.append(f"wells.csv,W{well},W{well},c{well % 2},{well // 4},0.65,60,16")
    pd.concat(wells).to_csv("wells.csv", index=False)
    Path("study.csv").write_text("\n".join(rows), encoding="utf-8")


def _simulate_track_table(
    *, seed: int, cell_count: int, frame_count: int, dose: float = 0
) -> pd.DataFrame:
    settings = DishSettings(seed=seed, cells=cell_count, dose=dose, cycle_h=None)
    tracks = simulate_tracks(settings, frames=frame_count, interval_s=60)
    y, x = np.round(tracks.yx_um.T / 0.65, 2)
    return pd.DataFrame(
        {"track_id": tracks.ids[tracks.track_index], "frame": tracks.frame, "x": x, "y": y}
    )


def iter_commands() -> Iterator[tuple[str, str]]:
    """Yield (label, command line), ordered so that each command's inputs already exist."""
    yield "check", "check plan.yaml"
    yield "run (usual: 70 frames of 640 x 512)", "run plan.yaml --out acquired"
    yield (
        "analyze a video (usual: 40 of 1344 x 1024)",
        f"analyze video.tif {CALIBRATION_OPTIONS} --out video_run",
    )
    yield (
        "analyze a table (usual: 72,000 rows)",
        f"analyze tracks.csv {CALIBRATION_OPTIONS} --out table",
    )
    yield "export that table's run", "export table --out csv"
    yield "report on that run", "report table --out run.html"
    yield "evaluate (usual: 12 wells of 40 tracks)", "evaluate study.csv"
    yield "train", "train study.csv --out model"
    yield "report on that study", "report study.csv --out study.html"


def measure_process(command: list[str], **environment: str) -> tuple[float, float]:
    """Run `command`. Return its wall-clock seconds and its process tree's peak memory in MB."""
    start_s, peak_bytes = time.perf_counter(), 0
    with tempfile.TemporaryFile() as log:
        process = psutil.Popen(command, stdout=log, stderr=log, env=os.environ | environment)
        while True:
            with suppress(psutil.TimeoutExpired):
                exit_code = process.wait(0.1)
                break
            with suppress(psutil.NoSuchProcess):
                processes = [process, *process.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in processes))
        if exit_code:
            log.seek(0)
            raise RuntimeError(log.read().decode())
    return time.perf_counter() - start_s, peak_bytes / 1e6


def time_command(command_line: str) -> str:
    arguments = command_line.split()
    elapsed_s, peak_mb = measure_process([*CELLSENSE_COMMAND, *arguments])
    if "--out" in arguments:
        output_path = Path(arguments[arguments.index("--out") + 1])
        shutil.rmtree(output_path) if output_path.is_dir() else output_path.unlink()
    in_process_s = measure_min_time(
        lambda: CliRunner().invoke(app, arguments, catch_exceptions=False), 1
    )
    return f"{elapsed_s:.1f} s ({in_process_s:.2g}), {peak_mb:.0f} MB"


def main() -> None:
    rows: dict[str, dict[str, object]] = {name: {"command": name} for name, _ in iter_commands()}
    peer_row: dict[str, object] = {
        "command": "that video by HoughCircles and trackpy, storing no frames"
    }
    for size, scale in INPUT_SCALES.items():
        with tempfile.TemporaryDirectory() as work_directory, chdir(work_directory):
            write_inputs(scale)
            if size == "small":
                first_command = [
                    *CELLSENSE_COMMAND,
                    "analyze",
                    "video.tif",
                    *CALIBRATION_OPTIONS.split(),
                    "--out",
                    "first",
                ]
                first_s, _ = measure_process(
                    first_command, NUMBA_CACHE_DIR=str(Path(work_directory) / "numba")
                )
            for name, command_line in iter_commands():
                rows[name][size] = time_command(command_line)
            peer_row[size] = "{:.1f} s, {:.0f} MB".format(
                *measure_process([sys.executable, "-c", PEER_SCRIPT])
            )
    help_s = measure_min_time(
        lambda: subprocess.run([*CELLSENSE_COMMAND, "--help"], capture_output=True, check=True)
    )
    print(
        f"--help takes {help_s:.2f} s, and the first small analyze after install {first_s:.1f} s."
    )
    print("In brackets: the seconds in a Python process that is already running.\n")
    print_table([*rows.values(), peer_row])


if __name__ == "__main__":
    main()
