"""A position whose images the detections do not explain is reported and withheld."""

import json
import shutil

import pandas as pd
import pytest

from cellsense_live import open_run
from cellsense_live.core.records import TRACKED, FrameMetrics
from cellsense_live.export.formats import export_run
from cellsense_live.export.report import write_report
from cellsense_live.recordings import load_study
from cellsense_live.runs.coverage import WITHHELD_REASON, compute_withheld_flags
from cellsense_live.store.manifest import MODEL_FILE
from tests.runs import FakeAcquisition, analyse_with_unexplained_frames, render_video


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        ("X", "1"),
        ("X..", "100"),
        ("..X..", "00000"),
        ("-X-X", "0111"),
        ("." * 30 + "X-.X...", "0" * 30 + "0001000"),
        ("X...X...", "10001111"),
    ],
)
def test_withholding_needs_two_unreliable_frames_unless_there_is_only_one(frames, expected):
    fractions = {"X": 0.51, ".": 0.5, "-": None}
    metrics = [
        FrameMetrics(0, frame, 0.0, TRACKED, unexplained_fraction=fractions[symbol])
        for frame, symbol in enumerate(frames)
    ]
    assert "".join(map(str, compute_withheld_flags(metrics).astype(int))) == expected


def test_saturated_frames_do_not_withhold_a_position():
    clean = FrameMetrics(0, 0, 0.0, TRACKED, saturated_share=0.0, unexplained_fraction=0.05)
    saturated = clean._replace(saturated_share=0.95, unexplained_fraction=0.7)
    assert not compute_withheld_flags([clean] * 2 + [saturated] * 6 + [clean] * 12).any()


def list_texture_alerts(run):
    return [(a.position, a.frame) for a in run.alerts if a.kind == "unexplained_texture"]


@pytest.mark.parametrize(("frame_count", "expected"), [(1, [("A1", 0)]), (3, [])])
def test_one_unreliable_frame_raises_an_alert_only_if_it_is_alone(tmp_path, frame_count, expected):
    FakeAcquisition(tmp_path, [render_video(frame_count)]).acquire_frames(frame_count).finish()
    for _ in range(2):
        analyse_with_unexplained_frames(tmp_path, "A1", {0})
    run = open_run(tmp_path)
    assert list_texture_alerts(run) == expected
    assert run.census["count"].isna().tolist() == [True, False, False][:frame_count]
    assert run.wells["withheld"].notna().all() == bool(expected)


@pytest.fixture(scope="module")
def run(tmp_path_factory, simulated_model):
    run_directory = tmp_path_factory.mktemp("coverage") / "run"
    videos = [render_video(7), render_video(7, seed=1, dose=10)]
    FakeAcquisition(run_directory, videos).acquire_frames(7).finish()
    shutil.copyfile(simulated_model, run_directory / MODEL_FILE)
    analyse_with_unexplained_frames(run_directory, "A2", range(2, 7))
    return open_run(run_directory)


def test_a_withheld_position_has_no_counts_predictions_or_findings(run):
    assert list_texture_alerts(run) == [("A2", 3)]
    census = run.census.set_index("position")
    assert census.loc["A2", "unexplained_fraction"].tolist()[2:] == [0.9] * 5
    assert census.loc["A2", ["count", "confluence", "divisions"]].isna().all(axis=None)
    assert set(census.loc["A2", "withheld"]) == {WITHHELD_REASON}
    assert census.loc["A1", "count"].notna().all()
    assert set(run.predictions.query("position == 'A2'")["reason"]) == {WITHHELD_REASON}
    assert "A2" not in set(run.clusters["position"])
    control, treated = run.wells.itertuples()
    assert (treated.reason, treated.withheld) == (WITHHELD_REASON, f"A2: {WITHHELD_REASON}")
    assert pd.isna([treated.cells, treated.speed_um_min, control.withheld]).all()
    assert run.comparison.effects == []
    assert run.comparison.reason.startswith(f"A2: {WITHHELD_REASON}")


def test_exports_and_the_report_give_the_reason(run, tmp_path):
    export_run(run, tmp_path)
    about = json.loads((tmp_path / "about_csv.json").read_text("utf-8"))
    assert about["withheld_positions"] == {"A2": WITHHELD_REASON}
    write_report(run, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert f"<figcaption>A2: drug, frame 6. {WITHHELD_REASON}" in page
    assert f"SHA-256 {run.detector_weights}" in page


def test_a_study_leaves_a_withheld_position_out(run):
    sheet = run.reader.directory.with_name("study.csv")
    sheet.write_text("path,condition,experiment\nrun,control,1\nrun,drug,1\n")
    with pytest.warns(UserWarning, match="Left out: position A2"):
        recordings = load_study(sheet)
    assert [(r.position.name, r.position.condition) for r in recordings] == [("A1", "control")]
