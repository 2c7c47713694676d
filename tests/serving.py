"""A small data directory and a service on it, for the service and dashboard tests."""

import shutil
import threading
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import cache

import uvicorn
from fastapi.testclient import TestClient

from cellsense_api.service.app import create_app
from cellsense_api.service.server import create_listener
from cellsense_hardware.devices.settings import StagePosition
from cellsense_hardware.plan.resolved_plan import ImagingSite, ResolvedPlan, write_resolved_plan
from cellsense_hardware.plan.schema import Plan
from cellsense_hardware.plan.validation import PlanReport, build_manifest
from cellsense_live.core.layout import Position
from cellsense_live.ingest.analyze import analyze_files
from cellsense_live.store.journal import JournalWriter
from cellsense_live.store.manifest import MODEL_FILE, create_run_directory
from tests.runs import FakeAcquisition, make_track_table, render_video, run_analysis

FRAME_COUNT = 23
PLATE_LAYOUT = "well,condition,control\nA1,control,yes\nA2,drug,\nA3,control,yes\nA4,drug,\n"


def create_data_directory(data_directory, model_path):
    """Create the runs `dish` (two imaged wells, with predictions) and `table` (four wells)."""
    shutil.copytree(_build_template_directory(model_path), data_directory)
    return data_directory


@cache
def _build_template_directory(model_path):
    data_directory = model_path.parent / "served"
    (data_directory / "models").mkdir(parents=True)
    shutil.copyfile(model_path, data_directory / "models" / model_path.name)
    FakeAcquisition(
        data_directory / "dish", [render_video(FRAME_COUNT), render_video(FRAME_COUNT, 1, dose=10)]
    ).acquire_frames(FRAME_COUNT).finish()
    shutil.copyfile(model_path, data_directory / "dish" / MODEL_FILE)
    run_analysis(data_directory / "dish")
    make_track_table([0, 10, 0, 10], frames=16).to_csv(data_directory / "cells.csv", index=False)
    (data_directory / "layout.csv").write_text(PLATE_LAYOUT, encoding="utf-8")
    calibration = {"pixel_size_um": 1, "interval_s": 300}
    analyze_files(
        data_directory / "cells.csv",
        data_directory / "table",
        plate=data_directory / "layout.csv",
        **calibration,
    )
    return data_directory


def create_ended_run(run_directory, state, *, started_s_ago):
    """Create a simulator run of 4 slots, 600 s apart, with no frames and a dosing at 20 min."""
    sites = tuple(
        ImagingSite(
            position=Position(name=well, well=well, condition=condition, control=not index),
            stage_position=StagePosition(x_um=9000 * index, y_um=0, z_um=7),
        )
        for index, (well, condition) in enumerate([("A1", "DMSO"), ("A2", "taxol")])
    )
    plan = Plan(microscope="simulator", pixel_size_um=1.3, dosed_at_s=1200, detector="hough")
    resolved_plan = ResolvedPlan(plan=plan, interval_s=600, frames=4, sites=sites)
    report = PlanReport(simulated=True, positions=[site.position for site in sites], interval_s=600)
    create_run_directory(run_directory, build_manifest(resolved_plan, report))
    write_resolved_plan(run_directory, resolved_plan)
    with JournalWriter(run_directory) as journal:
        started = datetime.now(UTC) - timedelta(seconds=started_s_ago)
        journal.update_state(state=state, frames_planned=4, started=started)


def copy_open_run(run_directory, destination):
    """Copy a run without the temporary files that exist while the service reads it."""
    shutil.copytree(
        run_directory, destination, ignore=shutil.ignore_patterns("*-wal", "*-shm", "*.lock*")
    )


def create_client(data_directory, **access_options):
    """Return a test client. Its supervisor pool runs, and starts processes, only inside `with`."""
    return TestClient(
        create_app(data_directory, **access_options), base_url="http://127.0.0.1/api/v1"
    )


@contextmanager
def serve_in_thread(data_directory, port=0, **access_options):
    """Run the service in a thread, and yield its base URL."""
    config = uvicorn.Config(
        create_app(data_directory, **access_options), log_config=None, ws="none"
    )
    server = uvicorn.Server(config)
    with create_listener("127.0.0.1", port) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def wait_until(condition, timeout_s=240):
    """Poll `condition`, and return its first truthy result."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"The condition was still false after {timeout_s} s."
        time.sleep(0.15)
    return result


def wait_for_job(client, response):
    """Return the job that `response` started, once it is done or has failed."""

    def get_finished_job():
        job = get_json(client.get(f"jobs/{get_json(response)['id']}"))
        return job if job["state"] in ("done", "failed") else None

    return wait_until(get_finished_job)


def get_json(response):
    """Assert that `response` is successful, and return its JSON body."""
    assert response.is_success, response.text
    return response.json()


def get_error_detail(response, expected_status):
    """Assert that `response` has `expected_status`, and return its error message."""
    assert response.status_code == expected_status, response.text
    return response.json()["detail"]
