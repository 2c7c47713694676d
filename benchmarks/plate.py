"""Time hour 12 of a full plate: 96 positions of 3636 x 3030 px with 1,000 simulated cells each.

The history is synthetic, because its frames would need over 400 GB: each cell of the first stored
frame gets a random walk back to frame 0. The last time points use the real store and pipeline.
"""

import argparse
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil

from benchmarks.detection_sets import REAL_SETS, tile_examples
from benchmarks.timing import print_table
from cellsense_api.demo.experiment import DEMO_MODEL_PATH
from cellsense_live.analysis.frame_scheduler import PositionCheckpoint
from cellsense_live.analysis.session import open_results_writer
from cellsense_live.analysis.worker_pool import WorkerPool
from cellsense_live.core.comparison import Comparison
from cellsense_live.core.layout import Position
from cellsense_live.core.records import FrameResult, Snapshot
from cellsense_live.ingest.options import AnalysisOptions
from cellsense_live.pipeline import analyze_run, process_frames
from cellsense_live.runs.reader import RunReader
from cellsense_live.runs.snapshot_schedule import SNAPSHOT_INTERVAL_FRAMES, iter_retained_frames
from cellsense_live.runs.status import compute_input_fingerprint, is_tracked
from cellsense_live.simulate.dish import Dish, DishSettings
from cellsense_live.store.frames import FrameWriter
from cellsense_live.store.journal import JournalRow, JournalWriter
from cellsense_live.store.manifest import AnalysisSettings, Manifest, create_run_directory

CALIBRATION = {"pixel_size_um": 0.33, "interval_s": 60}
FIRST_FRAME, LAST_FRAME = 714, 720


def create_plate_run(run_directory: Path, position_count: int, diameter_um: float) -> Manifest:
    layout = [
        Position(
            name=f"P{position_index}",
            well=f"P{position_index}",
            condition=f"c{position_index % 8}",
            control=not position_index % 8,
        )
        for position_index in range(position_count)
    ]
    manifest = Manifest(
        origin="microscope",
        source="simulator",
        simulated=True,
        positions=layout,
        analysis=AnalysisSettings(cell_diameter_um=diameter_um),
        **CALIBRATION,
    )
    create_run_directory(run_directory, manifest)
    AnalysisOptions(model=DEMO_MODEL_PATH).install_model(run_directory)
    return manifest


def write_synthetic_history(run_directory: Path, manifest: Manifest) -> None:
    (first_result,), _, checkpoint = process_frames(
        run_directory,
        manifest,
        [JournalRow(0, FIRST_FRAME, FIRST_FRAME * 60.0)],
        PositionCheckpoint({}, {}),
    )
    rng, history = np.random.default_rng(0), [first_result]
    velocity = np.zeros((len(first_result.observations), 2))
    for frame in reversed(range(FIRST_FRAME)):
        cells = history[-1].observations.copy()
        velocity = 0.5 * velocity + rng.normal(0, 0.3, velocity.shape)
        cells["yx_um"] += velocity
        history.append(
            FrameResult(first_result.metrics._replace(frame=frame, time_s=frame * 60.0), cells)
        )
    reader = RunReader(run_directory)
    with open_results_writer(reader) as results:
        for position_index in range(len(manifest.positions)):
            frames = [
                FrameResult(result.metrics._replace(position=position_index), result.observations)
                for result in history[::-1]
            ]
            results.add_frames(
                frames, checkpoint.tracking, stage_checkpoints=checkpoint.cell_stages
            )
        empty_results = {"wells": {}, "comparison": Comparison(elapsed_s=0, control=None)}
        input_fingerprint = compute_input_fingerprint(reader, reader.read_annotations())
        for frame in iter_retained_frames(FIRST_FRAME):
            results.add_snapshot(
                Snapshot(
                    frame=frame,
                    time_s=frame * 60,
                    kept=True,
                    basis=input_fingerprint,
                    **empty_results,
                ),
                {},
            )


def main(run_directory: Path, position_count: int, real_set: str | None) -> None:
    dish = Dish(DishSettings(seed=11, cells=1000))
    render, diameter_um = dish.render, dish.settings.cell_diameter_um
    if real_set:
        example = tile_examples(REAL_SETS[real_set](), dish.settings.shape_px)
        render, diameter_um = example.image.copy, example.diameter_px * CALIBRATION["pixel_size_um"]
    manifest = create_plate_run(run_directory, position_count, diameter_um)
    writers = [
        FrameWriter(run_directory, position.name, frame_count=721, **CALIBRATION)
        for position in manifest.positions
    ]
    writers[0].write(FIRST_FRAME, render())
    write_synthetic_history(run_directory, manifest)
    reader, process, rows = RunReader(run_directory), psutil.Process(), []
    with (
        WorkerPool() as workers,
        ThreadPoolExecutor() as executor,
        JournalWriter(run_directory, recover_rows=False) as journal,
    ):
        journal.update_state(state="running", frames_planned=LAST_FRAME + 1)
        analysis = executor.submit(analyze_run, run_directory, workers)
        for frame in range(FIRST_FRAME + 1, LAST_FRAME + 1):
            dish.advance_to((frame - FIRST_FRAME) * 60)
            image, start, peak_bytes = render(), time.perf_counter(), 0
            for position_index, writer in enumerate(writers):
                writer.write(frame, image)
                journal.add_row(JournalRow(position_index, frame, frame * 60.0))
            stored_s, is_snapshot_frame = (
                time.perf_counter() - start,
                frame % SNAPSHOT_INTERVAL_FRAMES == 0,
            )
            while not is_tracked(reader) or (
                is_snapshot_frame and reader.results.read_snapshot().frame < frame
            ):
                if analysis.done():
                    analysis.result()
                peak_bytes = max(peak_bytes, process.memory_info().rss)
                time.sleep(0.2)
            rows.append(
                {
                    "frame": frame,
                    "cells": reader.results.read_latest_frame_metrics()[0].cells,
                    "stored, s": stored_s,
                }
                | {"all done, s": time.perf_counter() - start, "predicted": is_snapshot_frame}
                | {"memory, GB": peak_bytes / 1e9}
            )
        journal.update_state(state="completed")
    print(
        f"{position_count} positions. The first frame also loads the history, as after a restart.\n"
    )
    print_table(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--positions", dest="position_count", type=int, default=96)
    parser.add_argument(
        "--real",
        dest="real_set",
        choices=REAL_SETS,
        help="tile the frames from this set of real cells",
    )
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory) / "run", **vars(parser.parse_args()))
