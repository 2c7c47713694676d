"""What protects a run that nobody watches: the resume check, ownership, messages and a dry run."""

import json
import shutil
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import cv2
import numpy as np
import pytest

from cellsense_hardware.acquisition import run_control
from cellsense_hardware.acquisition.dry_run import perform_dry_run
from cellsense_hardware.acquisition.session_record import find_original_location, get_run_time_s
from cellsense_hardware.plan.schema import Plan
from cellsense_hardware.plan.validation import resolve_and_check_plan
from cellsense_live.core.errors import CellSenseError
from cellsense_live.store.journal import JournalWriter
from tests.hardware.rigs import make_sequence, wait_until


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            server.messages.append(json.loads(body)["kind"] if body else self.path)
            self.send_response(200)
            self.end_headers()

        do_POST = do_GET

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.messages, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def test_an_interrupted_run_continues_only_with_its_origin_and_sample(rig):
    rig.config_path.write_bytes(
        rig.config_path.read_bytes().replace(b"FaultyCamera", b"FieldCamera")
    )
    rig.start_run(rig.make_plan(positions=2, loops=2)).wait()

    def resume_with_scene(state="interrupted", **scene):
        run_control.extend_run(rig.run_directory, frame_count=1)
        with JournalWriter(rig.run_directory) as journal:
            journal.update_state(state="running" if state == "interrupted" else state)
        (rig.directory / "scene.json").write_text(json.dumps(scene), encoding="utf-8")
        run_control.restart_acquisition(rig.run_directory)
        wait_until(lambda: not rig.journal.read_state().active)
        return rig.journal.read_state().reason, len(rig.read_statuses())

    assert resume_with_scene() == (None, 3)
    move_count = (rig.directory / "move to 1000.count").stat().st_size
    reason, frame_count = resume_with_scene(origin_um=1000)  # the stage was zeroed at A1
    assert (reason.split(":")[0], frame_count) == ("The stage origin has changed", 3)
    assert (rig.directory / "move to 1000.count").stat().st_size == move_count
    reason, frame_count = resume_with_scene(dish=1)
    assert (reason.split(".")[0], frame_count) == (
        "The field at A1, A0 no longer matches its last frame",
        3,
    )
    assert resume_with_scene("failed", dish=1) == (None, 6)
    assert not rig.is_lamp_on


def test_an_active_run_reports_to_its_monitors_and_its_copy_stays_idle(rig, server, tmp_path):
    alerts = {"webhook": server.url, "heartbeat": f"{server.url}/alive"}
    process = rig.start_run(rig.make_plan(interval=600, alerts=alerts))
    wait_until(lambda: rig.journal.read_state().next_slot and len(server.messages) == 2)
    copy_directory = shutil.copytree(
        rig.run_directory, tmp_path / "copy", ignore=shutil.ignore_patterns("*.lock", "*-shm")
    )
    started = rig.journal.read_state().started
    # To the reader, a wall clock that is set forward looks like an earlier start.
    assert get_run_time_s(rig.run_directory, started - timedelta(hours=1)) == pytest.approx(
        (datetime.now(UTC) - started).total_seconds(), abs=5
    )
    run_control.request_state(rig.run_directory, "stop")
    process.wait()

    assert sorted(server.messages) == ["/alive", "run_ended", "run_started"]
    with pytest.raises(CellSenseError, match="is a copy of"):
        run_control.restart_acquisition(copy_directory)
    assert find_original_location(rig.run_directory.rename(tmp_path / "renamed")) is None


def test_a_dry_run_draws_the_cells_of_each_position(tmp_path):
    plan = Plan(
        microscope="simulator",
        simulator={"shape_px": (96, 128), "cells": 10},
        cell_diameter_um=15,
        sequence=make_sequence(2, 600),
    )
    _, resolved_plan = resolve_and_check_plan(plan, tmp_path / "run")
    report = perform_dry_run(resolved_plan, tmp_path / "pictures", tmp_path)
    assert report.problems == []
    assert report.cell_counts == pytest.approx({"A0": 10, "A1": 10}, abs=3)
    assert sorted(path.name for path in (tmp_path / "pictures").iterdir()) == ["A0.png", "A1.png"]
    picture = cv2.imdecode(
        np.fromfile(tmp_path / "pictures" / "A1.png", np.uint8), cv2.IMREAD_COLOR
    )
    assert picture.shape == (96, 128, 3)
    assert (picture[..., 0] != picture[..., 2]).any()


def test_a_dry_run_reports_faults_and_a_slow_cycle(rig):
    plan = rig.make_plan(2, 600, light={"settle_ms": 100}, cell_diameter_um=10, detector="hough")
    _, resolved_plan = resolve_and_check_plan(plan, rig.run_directory)
    rig.set_faults({"move to 1000": "error"})
    resolved_plan = resolved_plan.model_copy(update={"interval_s": 0.05})
    report = perform_dry_run(resolved_plan, rig.directory / "pictures", rig.directory)
    fault, gap, timing = report.problems
    assert (fault[:23], gap) == ("A1: A stage move failed", "A1 has no image: move_failed.")
    assert "the interval is 0.05 s" in timing
    assert (report.cell_counts, rig.is_lamp_on) == ({"A0": 0}, False)
