from dataclasses import dataclass

import numpy as np
import pandas as pd

from cellsense_live import analyze_files, open_run
from cellsense_live.analysis.cell_stages.interface import CellStage
from cellsense_live.analysis.cell_stages.registry import CELL_STAGES
from cellsense_live.core.checkpoints import checkpoint_field
from tests.runs import FakeAcquisition, render_video, run_analysis


@dataclass
class CounterCheckpoint:
    frame_count: int = checkpoint_field("frame_count", default=0)


class CentreIntensityStage(CellStage[CounterCheckpoint]):
    name = "centre_intensity"
    kind = "measure"
    checkpoint_type = CounterCheckpoint

    def advance(self, frame):
        self.checkpoint.frame_count += 1
        y, x = frame.detections.yx[frame.detection_index].astype(int).T
        return {
            "track_id": frame.observations["track_id"],
            "intensity": frame.image[y, x],
            "frame_count": np.full(len(y), self.checkpoint.frame_count),
        }


def test_a_registered_measure_covers_every_frame_across_restarts(tmp_path):
    video = render_video(4)
    acquisition = FakeAcquisition(tmp_path, [video])
    acquisition.journal.update_state(state="stopped")
    acquisition.acquire_frames(1)
    run_analysis(tmp_path)  # before the stage exists
    CELL_STAGES.append(CentreIntensityStage)
    try:
        for frame_count in (1, 2):
            acquisition.acquire_frames(frame_count)
            run_analysis(tmp_path)
    finally:
        CELL_STAGES.remove(CentreIntensityStage)
        acquisition.finish()
    spots = open_run(tmp_path).spots("A1")
    assert set(spots["frame"]) == {0, 1, 2, 3}
    assert (spots["frame_count"] == spots["frame"] + 1).all()
    y, x = (spots[["y_px", "x_px"]].to_numpy() + 1e-9).astype(int).T
    np.testing.assert_array_equal(spots["intensity"], video[spots["frame"], y, x])


def test_a_division_is_one_event_of_the_parent_track(tmp_path):
    rows = [(1, None, 0), (1, None, 1), (2, 1, 2), (2, 1, 3), (3, 1, 3), (3, 1, 4)]
    table = pd.DataFrame(rows, columns=["track_id", "parent_id", "frame"])
    table = table.astype({"parent_id": "Int64"}).assign(x=10 * table["track_id"], y=5)
    table.to_csv(tmp_path / "cells.csv", index=False)
    options = {"pixel_size_um": 1, "interval_s": 60}
    events = open_run(analyze_files(tmp_path / "cells.csv", tmp_path / "run", **options)).events
    assert events.to_dict("records") == [
        {"position": "cells", "track_id": 1, "event": "division", "frame": 2, "time_s": 120.0}
    ]
