import shutil

import pytest

from cellsense_live.core.alerts import Alert
from cellsense_live.ingest.analyze import analyze_files
from cellsense_live.store.journal import JournalRow
from tests.runs import FakeAcquisition, render_video
from tests.serving import create_client, get_json


@pytest.fixture(autouse=True)
def disable_status_cache(monkeypatch):
    monkeypatch.setattr("cellsense_api.service.state.REFRESH_AGE_S", 0)
    monkeypatch.setattr("cellsense_api.service.state.MAX_STATUS_AGE_S", 0)


def test_poll_returns_only_changes_since_cursor(tmp_path):
    acquisition, client = (
        FakeAcquisition(tmp_path / "live", [render_video(1)] * 2).acquire_frames(1),
        create_client(tmp_path),
    )

    def poll_changes(previous_response):
        return get_json(
            client.get("runs/live/changes", params={"since": previous_response["cursor"]})
        )

    first = poll_changes({"cursor": "unknown"})
    assert (first["reset"], first["run"]["state"], len(first["positions"])) == (True, "running", 2)
    assert poll_changes(first) == first | {"reset": False, "run": None, "positions": []}

    acquisition.journal.add_row(JournalRow(1, 1, 300.0, "snap failed"))
    second = poll_changes(first)
    assert [
        (position["name"], position["last_frame"], position["stored_frame"])
        for position in second["positions"]
    ] == [("A2", 1, 0)]
    assert second["run"]["images"] == {"stored": 2, "snap failed": 1}

    acquisition.journal.add_alert(Alert(kind="low_disk", message="Low disk space."))
    third = poll_changes(second)
    assert [alert["kind"] for alert in third["alerts"]] == ["low_disk"]
    assert get_json(client.get("runs/live/alerts"))["items"] == third["alerts"]
    acquisition.journal.close()
    assert (poll_changes(third)["run"]["state"], poll_changes(third)["alerts"]) == (
        "interrupted",
        [],
    )
    assert len(poll_changes(first)["positions"]) == len(poll_changes(first)["alerts"]) == 1


def test_reanalysis_resets_cursor(data_directory, client):
    cursor = get_json(client.get("runs/table/changes"))["cursor"]
    analyze_files(data_directory / "table", data_directory / "table", cell_diameter_um=30)
    assert get_json(client.get("runs/table/changes", params={"since": cursor}))["reset"]
    shutil.rmtree(data_directory / "table")
    assert client.get("runs/table/changes").status_code == 404
