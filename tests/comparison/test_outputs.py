"""The comparison of whole runs and studies, as it is stored, printed, posted and exported."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel

from cellsense_api.cli.summary import print_comparison
from cellsense_live import analyze_files, open_run
from cellsense_live.analysis.posted_findings import record_posted_findings
from cellsense_live.comparison.control import compare_with_control
from cellsense_live.export.report import write_report
from cellsense_live.export.study import export_study
from cellsense_live.store.journal import JournalWriter
from cellsense_live.store.manifest import read_manifest, replace_manifest
from cellsense_live.webhook import Webhook
from tests.comparison.test_control import CONTROL, DRUG, make_wells
from tests.runs import run_analysis
from tests.walks import make_study, simulate_walks


def analyze_plate(directory, steps_um, layout, seed=0, **options):
    """Analyse one well of 13 frames for each of `steps_um`, with (condition, control) `layout`."""
    directory.mkdir()
    cell, frame = np.indices((30, 13)).reshape(2, -1)
    tables = []
    for index, step_um in enumerate(steps_um):
        y, x = simulate_walks(seed + index, 30, 13, step_um).reshape(-1, 2).T
        columns = {"track_id": cell + 1, "frame": frame, "x_um": x, "y_um": y}
        tables.append(pd.DataFrame({"position": f"A{index + 1}"} | columns))
    pd.concat(tables).to_csv(directory / "tracks.csv", index=False)
    plate = pd.DataFrame(layout, columns=["condition", "control"])
    plate["well"] = [f"A{index + 1}" for index in plate.index]
    plate.to_csv(directory / "plate.csv", index=False)
    options = {"interval_s": 300, "plate": directory / "plate.csv"} | options
    return analyze_files(directory / "tracks.csv", directory / "run", **options)


def test_runs_with_one_directory_name_are_separate_experiments(tmp_path):
    monday = analyze_plate(tmp_path / "mon", [3] * 3, [("DMSO", "yes")] * 3)
    tuesday = analyze_plate(tmp_path / "tue", [2] * 3, [("drug", "")] * 3, 9, controls=[monday])
    comparison = open_run(tuesday).comparison
    assert {well.experiment for well in comparison.wells} == {"run", "mon/run"}
    assert (comparison.effects[0].differs, comparison.effects[0].replicate_unit) == (None, "run")


def test_posted_finding_is_withdrawn_once_after_the_run(tmp_path, monkeypatch):
    layout = [("DMSO", "yes")] * 3 + [("drug", "")] * 3
    run_directory = analyze_plate(tmp_path / "plate", [3, 3, 3, 1, 1, 1], layout)
    run = open_run(run_directory)
    assert run.comparison.is_final
    assert [alert.message for alert in run.alerts] == ["drug differs from DMSO in speed."]
    record_posted_findings(run_directory, run.alerts)
    posted = []
    monkeypatch.setattr(Webhook, "send", lambda self, alert: posted.append((self._url, alert)))

    manifest = read_manifest(run_directory)
    positions = tuple(
        p.model_copy(update={"condition": "DMSO", "control": True}) for p in manifest.positions
    )
    changes = {"positions": positions, "webhook": "http://127.0.0.1:1/unused"}
    replace_manifest(run_directory, manifest.model_copy(update=changes))
    run_analysis(run_directory)
    run_analysis(run_directory)

    messages = [alert.message for url, alert in posted if url]
    assert messages == ["Withdrawn: drug differs from DMSO in speed."]


def test_no_output_has_a_speed_at_an_untrackable_interval(tmp_path):
    layout = [("DMSO", "yes"), ("drug", "")]
    run = open_run(analyze_plate(tmp_path / "plate", [3, 1], layout, interval_s=7200))
    assert run.wells["speed_um_min"].isna().all()
    assert run.features["speed_um_min"].isna().all()
    assert run.census["denoised_speed_um_min"].isna().all()
    write_report(run, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Motion is not measured" in page
    assert 'id="superplots"' not in page


def test_journal_records_each_planned_end_that_was_passed(tmp_path):
    with JournalWriter(tmp_path) as journal:
        journal.update_state(state="running", frames_planned=5)
        journal.update_state(state="completed", frames_planned=7)
        journal.update_state(state="starting", frames_planned=9)
        assert journal.state.earlier_frame_counts == (7,)


def test_terminal_shows_a_finding_in_any_condition_and_measure(capsys):
    plate = make_wells("control", CONTROL)
    for index in range(20):
        plate += make_wells(f"c{index}", DRUG if index == 19 else CONTROL)
    plate = [w.model_copy(update={"response": {"growth": w.response["speed"]}}) for w in plate]
    print_comparison(compare_with_control(plate, is_final=True))
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["c19", "growth"] in [row[:2] for row in rows]


def test_study_export_tests_the_experiment_means_that_it_writes(tmp_path):
    study = make_study({"DMSO": 1, "drug": 0.6}, day_factors=[1, 1.4, 2], control="DMSO")
    export_study(study, tmp_path / "out")
    effects, means = (pd.read_csv(tmp_path / f"out/{n}.csv") for n in ("effects", "experiments"))
    speeds = np.log(means.pivot(index="experiment", columns="condition", values="speed_um_min"))
    speed = effects.set_index("measure").loc["speed"]
    assert (speed["replicate_unit"], speed["replicates"], speed["wells"]) == ("experiment", 3, 6)
    assert speed["p_value"] == pytest.approx(ttest_rel(speeds["drug"], speeds["DMSO"]).pvalue)
    assert not (tmp_path / "out/dose_responses.csv").exists()
