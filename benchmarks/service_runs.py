"""Large runs for the service benchmark, with random walks as tracks."""

import os
import shutil
from pathlib import Path

import numpy as np

from cellsense_api.demo.experiment import DEMO_MODEL_PATH, DOSES_UM
from cellsense_live.analysis.frame_metrics import convert_tracks_to_frames
from cellsense_live.analysis.session import open_results_writer
from cellsense_live.analysis.worker_pool import WorkerPool
from cellsense_live.core.layout import Position
from cellsense_live.core.tracks import Tracks
from cellsense_live.pipeline import analyze_run
from cellsense_live.runs.reader import RunReader
from cellsense_live.simulate.dish import Dish, DishSettings
from cellsense_live.store.frames import FrameWriter, get_store_path
from cellsense_live.store.journal import JournalRow, JournalWriter
from cellsense_live.store.manifest import MODEL_FILE, Manifest, create_run_directory

DISH_SETTINGS = DishSettings(cells=1000)  # 3636 x 3030 pixels


def create_large_run(
    run_directory: Path, *, position_count: int, frame_count: int, cell_count: int
) -> None:
    """Create an analysed run. All frames are hard links to one image, to save disk space."""
    layout = [_create_position(position_index) for position_index in range(position_count)]
    calibration = {"pixel_size_um": DISH_SETTINGS.pixel_size_um, "interval_s": 60}
    manifest = Manifest(
        origin="microscope", source="simulator", simulated=True, positions=layout, **calibration
    )
    create_run_directory(run_directory, manifest)
    shutil.copyfile(DEMO_MODEL_PATH, run_directory / MODEL_FILE)
    FrameWriter(run_directory, "A1", frame_count=frame_count, **calibration).write(
        0, Dish(DISH_SETTINGS).render()
    )
    first_store = get_store_path(run_directory, "A1")
    for shard in list(first_store.glob("*/c.0.0.0")):
        for frame in range(1, frame_count):
            os.link(shard, shard.with_name(f"c.{frame}.0.0"))
    for position in layout[1:]:
        shutil.copytree(
            first_store, get_store_path(run_directory, position.name), copy_function=os.link
        )
    with JournalWriter(run_directory, recover_rows=False) as journal:
        journal.add_rows(
            JournalRow(position_index, frame_index, 60.0 * frame_index)
            for frame_index in range(frame_count)
            for position_index in range(position_count)
        )
        journal.update_state(state="completed", frames_planned=frame_count)
    with open_results_writer(RunReader(run_directory)) as results:
        for position_index, position in enumerate(layout):
            tracks = _simulate_random_walks(
                np.random.default_rng(position_index), frame_count, cell_count, position.dose or 0
            )
            results.add_frames(
                convert_tracks_to_frames(position_index, tracks, DISH_SETTINGS.cell_diameter_um), {}
            )
    with WorkerPool() as workers:
        analyze_run(run_directory, workers)


def _create_position(position_index: int) -> Position:
    name = f"{'ABCDEFGH'[position_index // 12]}{position_index % 12 + 1}"
    condition, dose = list(DOSES_UM.items())[position_index % 12 // 3]
    return Position(
        name=name, well=name, condition=condition, control=not dose, dose=dose, dose_unit="µM"
    )


def _simulate_random_walks(
    rng: np.random.Generator, frame_count: int, cell_count: int, dose: float
) -> Tracks:
    centres = rng.uniform(0.1, 0.9, (cell_count // 25, 2)) * DISH_SETTINGS.size_um
    starts = np.repeat(centres, 25, axis=0) + rng.normal(0, 25, (cell_count, 2))
    step_um = rng.normal(0.8, 0.04) * (1 - 0.6 * dose / (1 + dose))
    yx_um = starts[:, None] + rng.normal(0, step_um, (cell_count, frame_count, 2)).cumsum(axis=1)
    track, frame = np.divmod(np.arange(cell_count * frame_count), frame_count)
    return Tracks.from_observations(track, frame, 60.0 * frame, yx_um.reshape(-1, 2))
