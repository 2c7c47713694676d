import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy.spatial import KDTree

from cellsense_live import CellSenseError, open_run
from cellsense_live.analysis.session import open_results_writer
from cellsense_live.ingest.options import AnalysisOptions
from cellsense_live.runs.status import is_analysed, is_tracked
from cellsense_live.store.annotations import DosingAnnotation, add_annotation
from cellsense_live.store.frames import get_store_path
from tests.runs import (
    FakeAcquisition,
    assert_same_results,
    read_history,
    render_video,
    run_analysis,
)

FRAME_COUNT = 33


@pytest.fixture(scope="module")
def videos():
    return [render_video(FRAME_COUNT, seed=1), render_video(FRAME_COUNT, seed=2, dose=10)]


@pytest.fixture(scope="module")
def start_run(videos, tmp_path_factory, simulated_model):
    def start_run():
        run_directory = tmp_path_factory.mktemp("plate") / "overnight"
        acquisition = FakeAcquisition(run_directory, videos, diameter_um=None)
        AnalysisOptions(model=simulated_model).install_model(run_directory)
        return run_directory, acquisition

    return start_run


@pytest.fixture(scope="module")
def offline_run(start_run):
    run_directory, acquisition = start_run()
    acquisition.acquire_frames(FRAME_COUNT).finish()
    run_analysis(run_directory)
    return open_run(run_directory)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_finished_run_has_tracks_clusters_and_labels(offline_run):
    assert is_analysed(offline_run.reader)
    assert offline_run.tracks.groupby("position")["frame"].nunique().tolist() == [
        FRAME_COUNT,
        FRAME_COUNT,
    ]
    assert offline_run.reader.get_cell_diameter_um(0) == pytest.approx(16, rel=0.4)
    assert offline_run.clusters["label"].notna().any()
    assert offline_run.predictions["label"].notna().any()
    assert (
        offline_run.predictions["label"].isna() == offline_run.predictions["reason"].notna()
    ).all()
    assert [frame for frame, *_ in read_history(offline_run)] == [0, 5, 10, 15, 20, 25, 30, 32]


def test_live_results_equal_those_of_the_finished_run(start_run, offline_run):
    run_directory, acquisition = start_run()
    run = open_run(run_directory)
    with ThreadPoolExecutor() as background:
        live = background.submit(run_analysis, run_directory)
        try:
            for frames in (1, 1, 6, 2, 1, 17):
                acquisition.acquire_frames(frames)
                wait_until(lambda: live.done() or is_tracked(run.reader))
            acquisition.journal.update_state(state="paused")
            wait_until(lambda: live.done() or is_analysed(run.reader))
            assert run.reader.results.read_snapshot().frame == 27
            acquisition.journal.update_state(state="running")
            acquisition.acquire_frames(5)
        finally:
            acquisition.finish()
        live.result()
    assert_same_results(run, offline_run)


def test_results_at_a_frame_do_not_change_with_later_frames(start_run, offline_run):
    run_directory, acquisition = start_run()
    acquisition.acquire_frames(26).finish()
    run_analysis(run_directory)
    early, whole = open_run(run_directory), offline_run.tracks
    assert read_history(early) == read_history(offline_run)[:6]
    pd.testing.assert_frame_equal(
        early.tracks.drop(columns="cluster_id"),
        whole[whole["frame"] < 26].drop(columns="cluster_id").reset_index(drop=True),
        check_exact=True,
    )


def test_a_late_dosing_annotation_equals_an_early_one(start_run):
    (late, late_acquisition), (early, early_acquisition) = start_run(), start_run()
    late_acquisition.acquire_frames(18).finish()
    run_analysis(late)
    unannotated = read_history(open_run(late))
    add_annotation(late, DosingAnnotation(time_s=1500))
    assert not is_analysed(open_run(late).reader)
    run_analysis(late)
    add_annotation(early, DosingAnnotation(time_s=1500))
    early_acquisition.acquire_frames(18).finish()
    run_analysis(early)
    assert_same_results(open_run(late), open_run(early))
    assert read_history(open_run(late)) != unannotated


def test_dark_and_damaged_frames_are_gaps_that_break_no_track(tmp_path, videos):
    images = videos[0][:10].copy()
    images[[0, 4]] = 0
    run_directory = tmp_path / "run"
    FakeAcquisition(run_directory, [images], diameter_um=None).acquire_frames(10).finish()
    shard = get_store_path(run_directory, "A1") / "0" / "c.7.0.0"
    shard.write_bytes(shard.read_bytes()[::-1])
    run_analysis(run_directory)
    run = open_run(run_directory)
    gaps = run.census.query("status != 'tracked'").set_index("frame")["status"].to_dict()
    assert gaps == {0: "no cells", 4: "no cells", 7: "damaged"}
    assert not run.tracks["frame"].isin(gaps).any()
    # A cell that one track follows through the undamaged video must keep its ID across the gaps.
    FakeAcquisition(tmp_path / "reference", [videos[0][1:10]], diameter_um=None).acquire_frames(
        9
    ).finish()
    run_analysis(tmp_path / "reference")
    reference = open_run(tmp_path / "reference")
    pairs = reference.spots("A1", 0, 0).merge(
        reference.spots("A1", 8, 8), on="track_id", suffixes=("_first", "_last")
    )
    track_ids = []
    for frame, suffix in ((1, "first"), (9, "last")):
        spots = run.spots("A1", frame, frame)
        distance_px, index = KDTree(spots[["y_px", "x_px"]]).query(
            pairs[[f"y_px_{suffix}", f"x_px_{suffix}"]]
        )
        assert distance_px.max() < 2
        track_ids.append(spots["track_id"].iloc[index].tolist())
    assert len(pairs) >= 15
    assert track_ids[0] == track_ids[1]
    assert {"no_cells", "damaged_frame"} <= {alert.kind for alert in run.alerts}


def test_masks_carry_track_ids(offline_run):
    labels, spots = offline_run.labels("A1", 9), offline_run.spots("A1", 9, 9)
    assert set(np.unique(labels)) - {0} == set(spots["track_id"])
    rows, columns = (spots[name].round().clip(0, 191).astype(int) for name in ("y_px", "x_px"))
    assert np.mean(labels[rows, columns] == spots["track_id"]) > 0.8


def test_a_run_has_one_analysis(offline_run):
    with (
        open_results_writer(offline_run.reader),
        pytest.raises(CellSenseError, match="another process"),
    ):
        run_analysis(offline_run.reader.directory)
