"""Time the readers and exporters, each compared with the fastest plain library call.

The run has one position with 720 frames of 1,000 simulated random walks.
"""

import subprocess
import sys
import tempfile
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile

from benchmarks.timing import DATA_DIRECTORY, measure_min_time, print_table
from cellsense_live.export.formats import export_run
from cellsense_live.export.report import write_report
from cellsense_live.export.tables import save_csv
from cellsense_live.ingest.analyze import analyze_files
from cellsense_live.runs.run import open_run
from cellsense_live.sources.studies import read_study
from cellsense_live.sources.track_tables import read_track_table
from cellsense_live.sources.video import open_video

FRAME_COUNT, CELL_COUNT = 720, 1000
CALIBRATION = {"pixel_size_um": 0.33, "interval_s": 60}


def write_random_walks(path):
    rng = np.random.default_rng(0)
    xy = rng.normal(0, 2, (CELL_COUNT, FRAME_COUNT, 2)).cumsum(axis=1) + rng.uniform(
        0, 3000, (CELL_COUNT, 1, 2)
    )
    track_id, frame = np.indices((CELL_COUNT, FRAME_COUNT)).reshape(2, -1)
    x, y = xy.reshape(-1, 2).round(3).T
    save_csv(pd.DataFrame({"track_id": track_id + 1, "frame": frame, "x": x, "y": y}), path)


def time_job(label, function, peer_name="", peer_function=None, repeat_count=2):
    result = {"job": label, "seconds": measure_min_time(function, repeat_count)}
    if peer_function:
        peer_s = measure_min_time(peer_function, repeat_count)
        result |= {"peer": peer_name, "peer seconds": peer_s, "ratio": result["seconds"] / peer_s}
    return result


def read_all_frames(path):
    for video in open_video(path):
        for frame in range(len(video)):
            video.read_frame(frame)


def time_readers(work_directory):
    table_path, stack_path, frames_directory = (
        work_directory / "walks.csv",
        work_directory / "stack.tif",
        DATA_DIRECTORY / "t98g-phase-video",
    )
    frame_paths = sorted(frames_directory.glob("*.tif"))
    tifffile.imwrite(
        stack_path, tifffile.imread(frame_paths), imagej=True, metadata={"axes": "TYX"}
    )
    sheet_path = DATA_DIRECTORY / "study-muscle-fgf2/study.csv"
    return [
        time_job(
            "read 720,000 points from CSV, as sorted tracks",
            lambda: read_track_table(table_path, **CALIBRATION),
            "pandas.read_csv and sort_values",
            lambda: pd.read_csv(table_path).sort_values(["track_id", "frame"]),
        ),
        time_job("read a study of 1,063 rows", lambda: read_study(sheet_path)),
        time_job(
            "read a stack of 37 frames",
            partial(read_all_frames, stack_path),
            "tifffile",
            partial(tifffile.imread, stack_path),
            5,
        ),
        time_job(
            "read a directory of 37 TIFF files",
            partial(read_all_frames, frames_directory),
            "tifffile",
            lambda: [tifffile.imread(file) for file in frame_paths],
        ),
    ]


def time_exporters(work_directory):
    table_run = analyze_files(
        work_directory / "walks.csv", work_directory / "run", cell_diameter_um=16, **CALIBRATION
    )
    video_run = analyze_files(
        DATA_DIRECTORY / "t98g-phase-video",
        work_directory / "video",
        pixel_size_um=0.87,
        interval_s=600,
    )
    output_paths = (work_directory / f"out{number}" for number in count())
    tracks = open_run(table_run).tracks

    def create_export_job(run_directory, format):
        return lambda: export_run(open_run(run_directory), next(output_paths), format=format)

    def run_export_command():
        command = [
            sys.executable,
            "-m",
            "cellsense_api",
            "export",
            table_run,
            "--out",
            next(output_paths),
        ]
        subprocess.run(command, check=True, capture_output=True)

    return [
        time_job("`cellsense export`, 720,000 points, with start-up", run_export_command),
        time_job(
            "all CSV tables, with features",
            create_export_job(table_run, "csv"),
            "DataFrame.to_csv of the tracks alone",
            lambda: tracks.to_csv(next(output_paths), index=False),
        ),
        *(
            time_job(f"{name}, 720,000 points", create_export_job(table_run, name))
            for name in ("parquet", "excel", "geff", "trackmate")
        ),
        time_job(
            "report, 720,000 points", lambda: write_report(open_run(table_run), next(output_paths))
        ),
        *(
            time_job(
                f"{name}, 37 frames of 1 megapixel",
                create_export_job(video_run, name),
                repeat_count=1,
            )
            for name in ("ctc", "labels", "mp4")
        ),
    ]


def main():
    with tempfile.TemporaryDirectory() as temporary_directory:
        work_directory = Path(temporary_directory)
        write_random_walks(work_directory / "walks.csv")
        print_table(time_readers(work_directory))
        print_table(time_exporters(work_directory))


if __name__ == "__main__":
    main()
