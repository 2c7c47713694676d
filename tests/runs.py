"""Small simulated videos, tables and runs for the tests."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
import tifffile

from cellsense_live.analysis.worker_pool import WorkerPool
from cellsense_live.core.layout import Position
from cellsense_live.core.study import Recording
from cellsense_live.pipeline import analyze_run
from cellsense_live.runs.images import PositionImages
from cellsense_live.simulate.dish import Dish, DishSettings, simulate_tracks
from cellsense_live.store.frames import FrameWriter
from cellsense_live.store.journal import JournalRow, JournalWriter
from cellsense_live.store.manifest import AnalysisSettings, Manifest, create_run_directory

CALIBRATION = {"pixel_size_um": 1.3, "interval_s": 300}
TABLES = ("tracks", "clusters", "predictions", "wells", "census")


def render_video(frames, seed=0, **settings):
    dish = Dish(
        DishSettings(seed=seed, shape_px=(192, 224), pixel_size_um=1.3, cells=24, **settings)
    )
    images = []
    for frame in range(frames):
        dish.advance_to(frame * 300)
        images.append(dish.render())
    return np.array(images)


def save_video(path, frames, seed=0):
    tifffile.imwrite(path, render_video(frames, seed), imagej=True, metadata={"axes": "TYX"})
    return path


def make_track_table(doses, *, frames=40, seed=0):
    """Positions A1, A2, ... in pixels of 1 µm, 300 s apart."""
    parts = []
    for index, dose in enumerate(doses):
        settings = DishSettings(
            seed=seed + index, shape_px=(400, 400), pixel_size_um=1, cells=40, dose=dose
        )
        tracks = simulate_tracks(settings, frames=frames, interval_s=300)
        y, x = tracks.yx_um.T
        columns = {
            "track_id": tracks.ids[tracks.track_index],
            "frame": tracks.frame,
            "x": x,
            "y": y,
        }
        parts.append(pd.DataFrame({"position": f"A{index + 1}"} | columns))
    return pd.concat(parts)


def simulate_study():
    """Two experiments, each with two wells of either condition."""
    recordings = []
    for seed in range(8):
        condition, dose = [("control", 0), ("drug", 10)][seed % 2]
        settings = DishSettings(
            seed=100 + seed, shape_px=(192, 224), pixel_size_um=1.3, cells=24, dose=dose
        )
        tracks = simulate_tracks(settings, frames=33, interval_s=300)
        position = Position(name=f"W{seed}", well=f"W{seed}", condition=condition)
        recordings.append(Recording(position, str(seed // 4), tracks, 300, 16, simulated=True))
    return recordings


class FakeAcquisition:
    """Stores videos of a control and a treated well as acquisition does, slot by slot."""

    def __init__(self, run_directory, videos, *, diameter_um=16):
        self.videos, self.acquired_count = videos, 0
        positions = [
            Position(
                name=f"A{index + 1}", condition="drug" if index else "control", control=not index
            )
            for index in range(len(videos))
        ]
        manifest = Manifest(
            origin="microscope",
            source="test",
            simulated=True,
            positions=positions,
            analysis=AnalysisSettings(cell_diameter_um=diameter_um),
            **CALIBRATION,
        )
        create_run_directory(run_directory, manifest)
        self.writers = [
            FrameWriter(run_directory, p.name, frame_count=1, **CALIBRATION) for p in positions
        ]
        self.journal = JournalWriter(run_directory)
        self.journal.update_state(state="running", frames_planned=len(videos[0]))

    def acquire_frames(self, frames):
        for frame in range(self.acquired_count, self.acquired_count + frames):
            for index, images in enumerate(self.videos):
                self.writers[index].write(frame, images[frame])
                self.journal.add_row(JournalRow(index, frame, frame * 300.0 + index))
        self.acquired_count += frames
        return self

    def finish(self):
        self.journal.update_state(state="completed")
        self.journal.close()


def run_analysis(run_directory):
    with WorkerPool() as workers:
        analyze_run(run_directory, workers)


def read_history(run):
    """Return the content of every snapshot, without fingerprints and run names."""
    history = []
    for snapshot in run.reader.results.read_snapshots():
        positions = [
            run.reader.results.read_position_snapshot(index, snapshot.frame)
            for index in range(len(run.reader.position_names))
        ]
        text = snapshot.model_dump_json(exclude={"basis"}).replace(
            f'"{run.reader.directory.name}"', ""
        )
        history.append((snapshot.frame, text, [(a.summary, a.tracks.tobytes()) for a in positions]))
    return history


def assert_same_results(run, other):
    for table in TABLES:
        pd.testing.assert_frame_equal(getattr(run, table), getattr(other, table), check_exact=True)
    assert read_history(run) == read_history(other)


def analyse_with_unexplained_frames(run_directory, position_name, frames):
    """Analyse with a detector that leaves 90% of these `frames` of one position unexplained."""
    detect_cells = PositionImages.detect_cells

    def patched(images, frame, *arguments):
        is_unexplained = images._position_name == position_name and frame in frames
        detections = detect_cells(images, frame, *arguments)
        return replace(detections, unexplained_fraction=0.9 if is_unexplained else 0.0)

    with patch.object(PositionImages, "detect_cells", patched):
        run_analysis(run_directory)
