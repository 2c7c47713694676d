"""A derived result is current only while all of its inputs are unchanged."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cellsense_live import analyze_files, open_run
from cellsense_live.export.formats import export_run
from cellsense_live.recordings import load_study
from cellsense_live.runs.status import is_analysed
from cellsense_live.store.annotations import LayoutAnnotation, WellExclusion, add_annotation
from tests.runs import (
    CALIBRATION,
    FakeAcquisition,
    assert_same_results,
    make_track_table,
    render_video,
    run_analysis,
    save_video,
)

TABLE_OPTIONS = {"pixel_size_um": 1, "interval_s": 300, "cell_diameter_um": 16}


def analyse_table(run_directory, doses, **options):
    table_path = run_directory.with_suffix(".csv")
    make_track_table(doses, frames=26).to_csv(table_path, index=False)
    return open_run(analyze_files(table_path, run_directory, **TABLE_OPTIONS, **options))


def get_speed_effect(run):
    return next(effect.effect for effect in run.comparison.effects if effect.measure == "speed")


@pytest.fixture
def install_weights(monkeypatch):
    def install(digest):
        for module in ("runs.detector_weights", "recordings"):
            monkeypatch.setattr(f"cellsense_live.{module}.get_weights_digest", lambda: digest)

    return install


@pytest.mark.parametrize("change", ["annotation", "replacement"])
def test_a_comparison_follows_the_content_of_its_control_run(tmp_path, change):
    control = tmp_path / "control"
    analyse_table(control, [0, 10])
    run = analyse_table(tmp_path / "run", [10], controls=[control])
    stale_effect = get_speed_effect(run)
    assert run.is_current
    if change == "annotation":
        add_annotation(control, WellExclusion(positions=("A2",)))
    else:
        shutil.rmtree(control)
        analyse_table(control, [0, 0])
    assert not run.is_current
    run_analysis(tmp_path / "run")
    expected = get_speed_effect(analyse_table(tmp_path / "fresh", [10], controls=[control]))
    assert run.is_current
    assert get_speed_effect(run) == expected < stale_effect - 5


def test_a_missing_control_is_reported_until_it_returns(tmp_path):
    control = analyse_table(tmp_path / "control", [0]).reader.directory
    run = analyse_table(tmp_path / "run", [10], controls=[control])
    control.rename(tmp_path / "moved")
    run_analysis(tmp_path / "run")
    assert ([alert.kind for alert in run.alerts], run.comparison.effects) == (
        ["analysis_failed"],
        [],
    )
    (tmp_path / "moved").rename(control)
    run_analysis(tmp_path / "run")
    assert run.alerts == []
    assert get_speed_effect(run) < -20


def test_a_finding_is_withdrawn_when_its_labels_change(tmp_path):
    rows = [f"A{n},DMSO,yes" if n <= 4 else f"A{n},drugY,no" for n in range(1, 9)]
    (tmp_path / "plate.csv").write_text("\n".join(["well,condition,control", *rows]))
    run = analyse_table(tmp_path / "run", [0] * 4 + [10] * 4, plate=tmp_path / "plate.csv")
    assert "drugY differs from DMSO in speed." in [alert.message for alert in run.alerts]
    relabelled = [p.model_copy(update={"condition": "drugX"}) for p in run.manifest.positions[4:]]
    add_annotation(tmp_path / "run", LayoutAnnotation(positions=relabelled))
    run_analysis(tmp_path / "run")
    messages = [alert.message for alert in run.alerts]
    assert "drugX differs from DMSO in speed." in messages
    assert not any("drugY" in message for message in messages)
    log = [alert.message for alert in run.reader.results.read_alerts()]
    assert log.count("Withdrawn: drugY differs from DMSO in speed.") == 1


def test_new_weights_redo_a_run_from_frame_zero(tmp_path, install_weights):
    video = render_video(4)
    install_weights("old")
    acquisition = FakeAcquisition(tmp_path / "run", [video]).acquire_frames(2)
    acquisition.journal.update_state(state="stopped")
    run_analysis(tmp_path / "run")
    run = open_run(tmp_path / "run")
    old_results_id = run.reader.results.read_version().id
    install_weights("new")
    assert (run.detector_weights, run.is_current, is_analysed(run.reader)) == ("old", False, True)
    assert set(np.unique(run.labels("A1", 1))) == {0, *run.spots("A1", 1, 1)["track_id"]}
    acquisition.acquire_frames(2).finish()
    run_analysis(tmp_path / "run")
    assert (run.detector_weights, run.is_current) == ("new", True)
    assert run.reader.results.read_version().id != old_results_id
    FakeAcquisition(tmp_path / "fresh", [video]).acquire_frames(4).finish()
    run_analysis(tmp_path / "fresh")
    assert_same_results(run, open_run(tmp_path / "fresh"))
    export_run(run, tmp_path / "export")
    about = json.loads((tmp_path / "export/about_csv.json").read_text("utf-8"))
    assert about["detector_weights"] == "new"


def test_runs_of_different_weights_are_not_compared_unnoticed(tmp_path, install_weights):
    video = save_video(tmp_path / "cells.tif", 4)
    options = CALIBRATION | {"cell_diameter_um": 16}
    install_weights("old")
    control = analyze_files(video, tmp_path / "control", **options)
    install_weights("new")
    run = open_run(analyze_files(video, tmp_path / "run", controls=[control], **options))
    assert run.comparison.control is None
    assert "not analysed with the detector weights" in run.alerts[0].message
    (tmp_path / "study.csv").write_text("path,condition,experiment\ncontrol,a,1\nrun,b,1\n")
    with pytest.warns(UserWarning, match="mixes detector weights.*: control"):
        load_study(tmp_path / "study.csv")
    run_analysis(control)
    run_analysis(tmp_path / "run")
    assert (run.comparison.control, run.alerts) == ("control", [])


def test_the_study_cache_depends_on_the_weights(tmp_path, monkeypatch, install_weights):
    monkeypatch.setenv("CELLSENSE_CACHE", str(tmp_path / "cache"))
    save_video(tmp_path / "a.tif", 2)
    row = {"path": "a.tif", "condition": "a", "experiment": 1, "cell_diameter_um": 16}
    pd.DataFrame([row | CALIBRATION]).to_csv(tmp_path / "study.csv", index=False)
    for digest, expected_count in (("old", 1), ("old", 1), ("new", 2)):
        install_weights(digest)
        load_study(tmp_path / "study.csv")
        assert len(list((tmp_path / "cache/videos").iterdir())) == expected_count


@pytest.mark.parametrize("origin", ["acquired", "video", "table"])
def test_format_1_results_are_kept_until_analysis_runs_again(tmp_path, origin):
    shutil.unpack_archive(Path(__file__).parents[1] / "formats/v1/runs.zip", tmp_path)
    run = open_run(tmp_path / origin)
    assert is_analysed(run.reader)  # so neither the service nor an export redoes them
    assert (run.detector_weights, run.is_current) == (None, origin == "table")
    run_analysis(tmp_path / origin)
    assert run.is_current
    assert (run.detector_weights is None) == (origin == "table")
