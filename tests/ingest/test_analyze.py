import numpy as np
import pytest
import tifffile

from cellsense_live import CellSenseError, open_run
from cellsense_live.ingest.analyze import analyze_files
from cellsense_live.runs.status import is_analysed
from cellsense_live.store.annotations import DosingAnnotation, add_annotation
from tests.runs import CALIBRATION, assert_same_results, make_track_table, render_video, save_video

OPTIONS = CALIBRATION | {"cell_diameter_um": 16}


def read_directory_contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture
def video(tmp_path):
    return save_video(tmp_path / "cells.tif", 7)


def test_run_from_video_is_self_contained(tmp_path, video):
    analyze_files(video, tmp_path / "run", **OPTIONS)
    video.unlink()
    run = open_run((tmp_path / "run").rename(tmp_path / "moved µ"))
    assert np.array_equal(run.image("cells", 6), render_video(7)[6])
    assert run.frames["time_s"].tolist() == [300 * frame for frame in range(7)]
    assert run.tracks.groupby("track_id").size().eq(7).sum() >= 15


def test_track_table_is_imported_exactly(tmp_path):
    table = make_track_table([0, 0], frames=8)
    table.sample(frac=1, random_state=0).to_csv(tmp_path / "t.csv", index=False)
    run_directory = analyze_files(
        tmp_path / "t.csv", tmp_path / "run", pixel_size_um=2, interval_s=60
    )
    tracks = open_run(run_directory).tracks
    assert tracks["track_id"].tolist() == table["track_id"].tolist()
    assert np.allclose(tracks[["x_um", "y_um", "time_s"]], table[["x", "y", "frame"]] * [2, 2, 60])


def test_reanalysis_preserves_frames_and_annotations(tmp_path, video):
    first = analyze_files(video, tmp_path / "first", **OPTIONS)
    add_annotation(first, DosingAnnotation(time_s=600))
    second = analyze_files(first, tmp_path / "second")
    analyze_files(first, first)
    assert_same_results(open_run(first), open_run(second))
    analyze_files(second, second, detector="hough")
    assert open_run(second).reader.read_annotations().dosed_at_s == 600
    assert not open_run(second).tracks.equals(open_run(first).tracks)
    with pytest.raises(CellSenseError, match="--pixel-size-um cannot change"):
        analyze_files(first, tmp_path / "third", pixel_size_um=2)


def test_interrupted_analysis_resumes_from_checkpoint(tmp_path):
    video, progress_calls = save_video(tmp_path / "cells.tif", 20), []

    def interrupt_tracking(task, done, total):
        if task == "Tracking cells":
            raise InterruptedError

    with pytest.raises(InterruptedError):
        analyze_files(video, tmp_path / "cut", progress=interrupt_tracking, **OPTIONS)
    analyze_files(
        video,
        tmp_path / "cut",
        progress=lambda *arguments: progress_calls.append(arguments),
        **OPTIONS,
    )
    assert progress_calls[0] == ("Tracking cells", 20, 20)
    uninterrupted = analyze_files(video, tmp_path / "whole", **OPTIONS)
    assert_same_results(open_run(tmp_path / "cut"), open_run(uninterrupted))


def test_unreadable_video_is_skipped_with_warning(tmp_path, video):
    (tmp_path / "bad.tif").write_bytes(b"not an image")
    (tmp_path / "day 2").mkdir()
    inputs, warning_messages = (
        [tmp_path / "bad.tif", video, save_video(tmp_path / "day 2/cells.tif", 3)],
        [],
    )
    run = open_run(analyze_files(inputs, tmp_path / "run", warn=warning_messages.append, **OPTIONS))
    assert len(warning_messages) == 1
    assert "bad.tif" in warning_messages[0]
    assert run.tracks.groupby("position", sort=False)["frame"].max().tolist() == [6, 2]
    assert len(run.wells) == 2
    assert is_analysed(run.reader)


def test_supplied_masks_are_used_as_detections(tmp_path, video):
    masks = np.zeros((7, 192, 224), np.uint16)
    for frame in range(7):
        masks[frame, 20:31, 20 + frame : 31 + frame] = 900 + frame
        masks[frame, 100:111, 50:61] = 3
    tifffile.imwrite(tmp_path / "masks.tif", masks, imagej=True, metadata={"axes": "TYX"})
    run = open_run(
        analyze_files(video, tmp_path / "run", masks=[tmp_path / "masks.tif"], **OPTIONS)
    )
    last = run.spots("cells", 6, 6).sort_values("y_px")
    assert np.allclose(last[["y_px", "x_px"]], [[25, 31], [105, 55]])
    assert run.tracks["track_id"].nunique() == 2
    assert np.array_equal(run.labels("cells", 6) > 0, masks[6] > 0)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"pixel_size_um": None}, "--pixel-size-um"),
        ({"pixel_size_um": -1}, "--pixel-size-um is -1"),
        ({"interval_s": float("nan")}, "--interval-s is nan"),
        ({"model": "absent.cellsense"}, "absent.cellsense"),
    ],
)
def test_invalid_options_create_no_run_directory(tmp_path, video, overrides, message):
    with pytest.raises(CellSenseError, match=message):
        analyze_files(video, tmp_path / "run", **OPTIONS | overrides)
    assert not (tmp_path / "run").exists()


def test_existing_run_directory_is_not_modified(tmp_path, video):
    run_directory = analyze_files(video, tmp_path / "run", **OPTIONS)
    before = read_directory_contents(run_directory)
    with pytest.raises(CellSenseError, match="already in use"):
        analyze_files(video, run_directory, **OPTIONS)
    assert read_directory_contents(run_directory) == before


def test_model_trained_on_simulation_is_rejected_for_real_data(tmp_path, video, simulated_model):
    with pytest.raises(CellSenseError, match="simulated"):
        analyze_files(video, tmp_path / "run", model=simulated_model, **OPTIONS)


def test_real_t98g_video_needs_only_calibration(tmp_path, data):
    run_directory = analyze_files(
        data / "t98g-phase-video", tmp_path / "run", pixel_size_um=0.87, interval_s=600
    )
    run = open_run(run_directory)
    lengths = run.tracks.groupby("track_id").size()
    assert run.reader.get_cell_diameter_um(0) == pytest.approx(60, rel=0.35)
    assert lengths[lengths >= 20].sum() > 0.75 * lengths.sum()
    assert run.alerts == []
