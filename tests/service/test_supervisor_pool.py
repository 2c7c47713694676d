import shutil
import subprocess
import time
from contextlib import closing

import pytest

from cellsense_api.run_supervisor import RunSupervisor, has_supervisor
from cellsense_api.service import supervisor_pool
from cellsense_hardware.acquisition import run_control
from cellsense_hardware.plan.schema import Plan
from cellsense_live.runs.run import open_run
from cellsense_live.store.annotations import DosingAnnotation, add_annotation
from cellsense_live.store.journal import JournalWriter
from tests.serving import copy_open_run, create_client, get_json, wait_until


@pytest.fixture
def analysis_processes(monkeypatch):
    """Replace analysis processes with sleeping stubs, and return the list of those started."""
    processes, popen = [], subprocess.Popen

    def start_stub(command, **options):
        processes.append(popen([command[0], "-c", "import time; time.sleep(600)"], **options))
        return processes[-1]

    monkeypatch.setattr(subprocess, "Popen", start_stub)
    monkeypatch.setattr(supervisor_pool, "POLL_INTERVAL_S", 0.02)
    return processes


def test_interrupted_run_resumes_at_service_start(tmp_path):
    plan_keys = {
        "microscope": "simulator",
        "clock": "fast",
        "pixel_size_um": 1.3,
        "detector": "hough",
    }
    plan_keys |= {"simulator": {"shape_px": [96, 96]}, "sequence": {"time_plan": {"loops": 3}}}
    run_control.create_run(Plan(**plan_keys, cell_diameter_um=16), tmp_path / "night")
    with JournalWriter(tmp_path / "night") as journal:
        journal.update_state(state="running")  # the state after a power failure
    assert open_run(tmp_path / "night").reader.journal.read_state().state == "interrupted"
    with create_client(tmp_path) as client:
        wait_until(lambda: not get_json(client.get("runs/night"))["analysing"])
        status = get_json(client.get("runs/night"))
    assert (status["state"], status["frames_analysed"], status["problem"]) == ("completed", 3, None)


def test_backlog_concurrency_is_limited_and_analysis_ends_with_service(
    data_directory, analysis_processes
):
    add_annotation(data_directory / "table", DosingAnnotation(time_s=600))
    for index in range(3):
        shutil.copytree(data_directory / "table", data_directory / f"copy{index}")
    with create_client(data_directory):
        wait_until(lambda: len(analysis_processes) == supervisor_pool.MAX_CONCURRENT_BACKLOG_RUNS)
        time.sleep(0.3)
    assert [process.poll() is None for process in analysis_processes] == [
        False
    ] * supervisor_pool.MAX_CONCURRENT_BACKLOG_RUNS
    assert not any(map(has_supervisor, data_directory.iterdir()))


def test_externally_supervised_run_is_not_analysed(data_directory, analysis_processes):
    add_annotation(data_directory / "table", DosingAnnotation(time_s=600))
    with closing(RunSupervisor(data_directory / "table")), create_client(data_directory) as client:
        copy_open_run(data_directory / "table", data_directory / "from files")
        time.sleep(0.3)
        assert get_json(client.get("runs"))["total"] == 3
    assert not analysis_processes


def test_unresumable_run_reports_cause(data_directory, analysis_processes):
    with JournalWriter(data_directory / "dish") as journal:
        journal.update_state(state="running")
    with create_client(data_directory) as client:
        assert "acquisition.json" in wait_until(
            lambda: get_json(client.get("runs/dish"))["problem"]
        )
