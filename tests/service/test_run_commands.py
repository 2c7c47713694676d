"""Extend and resume of runs that have ended. No acquisition process is started."""

from datetime import UTC, datetime, timedelta

import pytest

from cellsense_hardware.acquisition import run_control
from cellsense_hardware.acquisition.run_commands import read_run_commands
from cellsense_live.core.errors import CellSenseError
from cellsense_live.store.journal import JournalWriter
from tests.serving import create_client, create_ended_run, get_error_detail, get_json


def test_extending_stopped_run_updates_its_frames_and_end(tmp_path):
    create_ended_run(tmp_path / "night", "stopped", started_s_ago=60)
    client = create_client(tmp_path)
    previous_end = datetime.fromisoformat(get_json(client.get("runs/night"))["ends"])
    status = get_json(client.post("runs/night/extend", json={"frames": 6}))
    assert (status["state"], status["frames_planned"]) == ("stopped", 10)
    assert datetime.fromisoformat(status["ends"]) - previous_end == timedelta(hours=1)


@pytest.mark.parametrize("state", ["completed", "stopped"])
def test_refused_extension_adds_no_frames(tmp_path, monkeypatch, state):
    def refuse_start(run_directory):
        raise CellSenseError("The microscope is in use.")

    monkeypatch.setattr(run_control, "start_acquisition", refuse_start)
    create_ended_run(tmp_path / "night", state, started_s_ago=86400)
    client = create_client(tmp_path)
    for _ in range(2):
        response = client.post("runs/night/extend", json={"frames": 6, "resume": True})
        assert "in use" in get_error_detail(response, 400)
    assert read_run_commands(tmp_path / "night").extra_frames == 0
    assert get_json(client.get("runs/night"))["frames_planned"] == 4


def test_resume_is_refused_only_after_planned_end(tmp_path, monkeypatch):
    started_runs = []
    monkeypatch.setattr(run_control, "start_acquisition", started_runs.append)
    create_ended_run(tmp_path / "night", "stopped", started_s_ago=2200)
    client = create_client(tmp_path)
    assert "Extend it" in get_error_detail(client.post("runs/night/resume"), 400)
    assert not started_runs
    with JournalWriter(tmp_path / "night") as journal:
        journal.update_state(started=datetime.now(UTC) - timedelta(seconds=1500))
    get_json(client.post("runs/night/resume"))
    assert len(started_runs) == 1
