import pytest

from cellsense_live import CellSenseError, open_run
from cellsense_live.ingest.analyze import analyze_files
from cellsense_live.recordings import load_study
from cellsense_live.runs.fields import iter_reliable_fields
from cellsense_live.store.annotations import DosingAnnotation, WellExclusion, add_annotation
from tests.runs import CALIBRATION, make_track_table, save_video

HEADER = "path,condition,experiment,position,pixel_size_um,interval_s\n"


def write_study(directory, *rows):
    (directory / "study.csv").write_text(HEADER + "\n".join(rows))
    return directory / "study.csv"


@pytest.fixture
def table(tmp_path):
    make_track_table([0, 0, 5], frames=6).to_csv(tmp_path / "t.csv", index=False)
    return tmp_path / "t.csv"


def test_fields_of_one_path_and_condition_are_one_well(tmp_path, table):
    rows = ["t.csv,DMSO,1,A1,1,300", "t.csv,DMSO,1,a2,1,300", "t.csv,drug,1,A3,1,300"]
    wells = [recording.position.well_name for recording in load_study(write_study(tmp_path, *rows))]
    assert wells[0] == wells[1] != wells[2]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["t.csv,DMSO,1,B7,1,300"], "no position B7. It has: A1, A2, A3"),
        (["t.csv,DMSO,1,,1,300", "t.csv,drug,1,A3,1,300"], "A3|position"),
    ],
)
def test_a_row_that_does_not_fit_its_file_is_named(tmp_path, table, rows, message):
    with pytest.raises(CellSenseError, match=message):
        load_study(write_study(tmp_path, *rows))


def test_a_run_brings_its_wells_and_marks(tmp_path, table):
    (tmp_path / "plate.csv").write_text("well,condition\nA1,DMSO\nA2,DMSO\nA3,drug\n")
    run = analyze_files(table, tmp_path / "run", plate=tmp_path / "plate.csv", **CALIBRATION)
    add_annotation(run, DosingAnnotation(time_s=300))
    add_annotation(run, WellExclusion(positions=("A1",)))
    recordings = load_study(write_study(tmp_path, "run,DMSO,1,,,", "run,drug,1,,,"))
    labels = [(r.position.name, r.position.condition, r.dosed_at_s) for r in recordings]
    assert labels == [("A2", "DMSO", 300), ("A3", "drug", 300)]


def test_videos_are_tracked_once_and_a_bad_one_is_left_out(tmp_path, monkeypatch):
    video = save_video(tmp_path / "a.tif", 5)
    (tmp_path / "bad.tif").write_bytes(b"not an image")
    sheet, warnings = write_study(tmp_path, "bad.tif,drug,1,,1.3,300", "a.tif,DMSO,1,,1.3,300"), []
    (first,) = load_study(sheet, warn=warnings.append)
    assert "bad.tif" in warnings[0]
    run = open_run(analyze_files(video, tmp_path / "run", **CALIBRATION))
    (tracks,) = (field.tracks for field in iter_reliable_fields(run.reader))
    assert (first.tracks.yx_um == tracks.yx_um).all()
    monkeypatch.setattr("cellsense_live.pipeline.process_frames", None)
    (again,) = load_study(sheet, warn=warnings.append)
    assert (again.tracks.yx_um == tracks.yx_um).all()
