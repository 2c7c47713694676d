"""A job's result is offered as current only while the fingerprints of its runs match."""

import shutil
import subprocess
import sys

import pytest

from cellsense_api.service import job_queue
from cellsense_live.ingest.analyze import analyze_files
from cellsense_live.store.annotations import DosingAnnotation, WellExclusion, add_annotation
from tests.runs import FakeAcquisition, render_video, run_analysis
from tests.serving import create_client, get_error_detail, get_json, wait_for_job

WRITE_FILE = (
    "import pathlib, sys; path = pathlib.Path(sys.argv[1]); "
    "path.parent.mkdir(); path.write_text('report')"
)


@pytest.fixture(autouse=True)
def stub_command_line(monkeypatch):
    """Replace the command line with a process that only writes the file of `--out`, if any."""

    def launch_stub(module, *arguments, **streams):
        option, _, output_path = arguments[-1].partition("=")
        code = WRITE_FILE if option == "--out" else ""
        return subprocess.Popen([sys.executable, "-S", "-c", code, output_path], **streams)

    monkeypatch.setattr(job_queue, "launch_module", launch_stub)


def create_idle_client(data_directory, monkeypatch):
    """Return a client whose jobs do not wait for the supervisor pool, which is not running."""
    client = create_client(data_directory)
    monkeypatch.setattr(client.app.state.service.supervisors, "is_busy", lambda _: False)
    return client


@pytest.fixture
def client(data_directory, monkeypatch):
    return create_idle_client(data_directory, monkeypatch)


def prepare_report(client, run_id):
    job = wait_for_job(client, client.post(f"runs/{run_id}/reports"))
    assert (job["state"], job["stale"], job["error"]) == ("done", False, None)
    assert client.get(f"jobs/{job['id']}/download").text == "report"
    return job


def assert_stale(client, job, resource="download"):
    (listed,) = (item for item in get_json(client.get("jobs"))["items"] if item["id"] == job["id"])
    assert (listed["stale"], listed["download"]) == (True, None)
    assert listed["error"] == get_error_detail(client.get(f"jobs/{job['id']}/{resource}"), 409)
    assert "Prepare it again" in listed["error"]


def annotate_run(run_directory):
    add_annotation(run_directory, DosingAnnotation(time_s=600))


def remove_model(run_directory):
    (run_directory / "model.cellsense").unlink()


def change_cell_diameter(run_directory):
    analyze_files(run_directory, run_directory, cell_diameter_um=30)


@pytest.mark.parametrize(
    ("run_id", "other_run_id", "change_run"),
    [
        ("table", "dish", annotate_run),
        ("table", "dish", change_cell_diameter),
        ("table", "dish", shutil.rmtree),
        ("dish", "table", remove_model),
    ],
)
def test_changed_input_makes_only_that_runs_download_stale(
    data_directory, client, run_id, other_run_id, change_run
):
    job, other_job = prepare_report(client, run_id), prepare_report(client, other_run_id)
    change_run(data_directory / run_id)
    assert_stale(client, job)
    restarted_client = create_client(data_directory)
    assert_stale(restarted_client, job)
    assert get_json(restarted_client.get(f"jobs/{other_job['id']}")) == other_job
    assert (other_job["partial"], other_job["download"]) == (False, f"{other_run_id}-report.html")


def test_changed_control_run_makes_download_stale(data_directory, client):
    calibration = {"pixel_size_um": 1, "interval_s": 300}
    controls = [data_directory / "table"]
    analyze_files(
        data_directory / "cells.csv", data_directory / "treated", controls=controls, **calibration
    )
    job = prepare_report(client, "treated")
    add_annotation(data_directory / "table", WellExclusion(positions=("A1",), excluded=True))
    assert_stale(client, job)


def test_annotation_makes_evaluation_stale(data_directory, client):
    study = {"runs": [{"run": "table", "experiment": "1"}]}
    job = wait_for_job(client, client.post("evaluations", json=study))
    assert (job["state"], job["stale"]) == ("done", False)
    annotate_run(data_directory / "table")
    assert_stale(client, job, "evaluation")


def test_download_without_recorded_inputs_is_stale(data_directory, client):
    job = prepare_report(client, "table")
    (data_directory / "jobs" / job["id"] / "inputs.json").unlink()
    assert_stale(client, job)


def test_download_prepared_during_acquisition_is_served_as_partial(tmp_path, monkeypatch):
    acquisition = FakeAcquisition(tmp_path / "live", [render_video(2)]).acquire_frames(1)
    acquisition.journal.update_state(state="stopped")  # analysis ends only for an inactive run
    run_analysis(tmp_path / "live")
    acquisition.journal.update_state(state="running")
    client = create_idle_client(tmp_path, monkeypatch)
    job = prepare_report(client, "live")
    acquisition.acquire_frames(1).finish()
    run_analysis(tmp_path / "live")
    response = client.get(f"jobs/{job['id']}/download")
    assert "partial-live-report.html" in response.headers["content-disposition"]
    assert get_json(client.get(f"jobs/{job['id']}"))["partial"]
    assert not prepare_report(client, "live")["partial"]
