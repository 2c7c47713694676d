"""Time features and predictions for one position of 1,000 tracks and 720 frames.

The pipeline runs these steps at every fifth frame, which the per-frame cost takes into account.
"""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import trackpy

from benchmarks.simulated_studies import INTERVAL_S, build_field_at_frame, simulate_paper_study
from benchmarks.timing import measure_min_time, print_table
from cellsense_live.comparison.measurements import measure_position
from cellsense_live.core.field_of_view import FieldOfView
from cellsense_live.core.layout import Position
from cellsense_live.core.study import Recording
from cellsense_live.core.tracks import Tracks
from cellsense_live.learn.model import Model
from cellsense_live.learn.training import train
from cellsense_live.motility.summary import build_feature_table, build_msd_table, summarise_tracks
from cellsense_live.runs.snapshot_schedule import SNAPSHOT_INTERVAL_FRAMES
from cellsense_live.simulate.dish import DishSettings, simulate_tracks

FRAME_COUNT, CELL_COUNT = 720, 1000


def main() -> None:
    settings = DishSettings(cells=CELL_COUNT, cycle_h=None, deaths_per_day=0)
    tracks = simulate_tracks(settings, frames=FRAME_COUNT, interval_s=INTERVAL_S)
    recording = Recording(Position(name="A1"), "test", tracks, INTERVAL_S, 16.0, simulated=True)
    fields = [
        build_field_at_frame(recording, frame)
        for frame in np.linspace(0, FRAME_COUNT - 1, 7).astype(int)
    ]
    study = simulate_paper_study(seed=0, frames=FRAME_COUNT)
    jobs = {
        "auto: describe and predict": partial(_predict, train(study, method="auto")),
        "cms: describe and predict": partial(_predict, train(study, method="cms")),
        "measures for the control comparison": partial(measure_position, experiment="test"),
        "track summary": lambda snapshot_field: summarise_tracks(
            snapshot_field.tracks, interval_s=INTERVAL_S, cell_diameter_um=16
        ),
        "all features, for export": build_feature_table,
    }
    rows = []
    for name, job in jobs.items():
        durations_s = [measure_min_time(partial(job, field), 3) for field in fields]
        mean_s = np.trapezoid(durations_s) / (len(durations_s) - 1) / SNAPSHOT_INTERVAL_FRAMES
        rows.append(
            {"job": name, "s at the end": durations_s[-1], "s a frame over the run": mean_s}
        )
    print_table(rows)
    _compare_msd_with_trackpy(tracks)


def _predict(model: Model, field: FieldOfView) -> None:
    model.predict([model.extract_features(field)])


def _compare_msd_with_trackpy(tracks: Tracks) -> None:
    y, x = tracks.yx_um.T
    rows = pd.DataFrame(
        {"particle": tracks.ids[tracks.track_index], "frame": tracks.frame, "y": y, "x": x}
    )

    def compute_msd() -> pd.DataFrame:
        return build_msd_table(tracks, interval_s=INTERVAL_S, max_lag=100)

    def compute_trackpy_msd() -> pd.DataFrame:
        with warnings.catch_warnings(action="ignore"):
            return trackpy.imsd(rows, mpp=1, fps=1 / INTERVAL_S, max_lagtime=100)

    own_s, peer_s = measure_min_time(compute_msd), measure_min_time(compute_trackpy_msd, 2)
    difference = np.nanmax(np.abs(compute_msd().to_numpy() / compute_trackpy_msd().to_numpy() - 1))
    row = {"MSD at 100 lags, s": own_s, "trackpy imsd, s": peer_s, "ratio": peer_s / own_s}
    print_table([row | {"largest relative difference": difference}])


if __name__ == "__main__":
    main()
