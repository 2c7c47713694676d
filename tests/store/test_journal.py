import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest

from cellsense_live.core.alerts import Alert
from cellsense_live.core.errors import CellSenseError
from cellsense_live.store.database import is_on_network_share, open_reader, open_writer
from cellsense_live.store.journal import JournalReader, JournalRow, JournalWriter


def test_rows_and_alerts_can_be_read_while_they_are_written(tmp_path):
    reader = JournalReader(tmp_path)
    assert (reader.read_rows(), reader.read_state().state) == ([], "created")
    with JournalWriter(tmp_path) as journal:
        journal.add_rows(
            [
                JournalRow(0, 0, 0.0, x_um=5.0),
                JournalRow(1, 0, 0.2),
                JournalRow(0, 1, 60.0, "paused"),
            ]
        )
        journal.add_alert(Alert(kind="low_disk", message="Low."))

        assert reader.read_rows(after=1, limit=1) == [JournalRow(1, 0, 0.2, seq=2)]
        assert [row.frame for row in reader.read_rows(position=0)] == [0, 1]
        assert reader.read_latest_rows()[0].status == "paused"
        assert (
            reader.read_latest_rows(stored=True)[0]
            == reader.read_row(0, 0)
            == JournalRow(0, 0, 0.0, x_um=5, seq=1)
        )
        assert reader.count_statuses() == {"stored": 2, "paused": 1}
        assert [alert.message for alert in reader.read_alerts()] == ["Low."]
        assert reader.read_alerts(after=1) == []


def test_a_slot_cannot_get_two_rows(tmp_path):
    with JournalWriter(tmp_path) as journal, pytest.raises(sqlite3.IntegrityError):
        journal.add_rows([JournalRow(0, 0, 0.0), JournalRow(0, 0, 1.0)])
    assert JournalReader(tmp_path).read_rows() == []


def test_a_run_is_running_only_while_its_one_writer_lives(tmp_path):
    (run := tmp_path / "run #1 100%").mkdir()
    with JournalWriter(run) as journal:
        journal.update_state(state="running", frames_planned=3)
        assert JournalReader(run).read_state().state == "running"
        with pytest.raises(CellSenseError, match="another process"):
            JournalWriter(run)
        shutil.copytree(run, tmp_path / "copy", ignore=shutil.ignore_patterns("*.lock"))
        assert JournalReader(tmp_path / "copy").read_state().state == "interrupted"
    with ThreadPoolExecutor(8) as pool:
        states = set(pool.map(lambda _: JournalReader(run).read_state().state, range(100)))
    assert states == {"interrupted"}


def test_a_database_on_a_share_uses_no_write_ahead_log(tmp_path, monkeypatch):
    (share := tmp_path / "share").mkdir()
    mounts = [
        SimpleNamespace(mountpoint=tmp_path.anchor, fstype="ext4", opts="rw"),
        SimpleNamespace(mountpoint=str(share), fstype="cifs", opts="rw"),
    ]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    assert not is_on_network_share(tmp_path / "shared")
    for directory, mode in ((share, "truncate"), (tmp_path, "wal")):
        with closing(open_writer(directory / "a.sqlite", "CREATE TABLE t (x)")) as connection:
            assert connection.execute("PRAGMA journal_mode").fetchone() == (mode,)


def test_a_newer_or_damaged_database_is_explained(tmp_path):
    with closing(open_writer(tmp_path / "new.sqlite", "CREATE TABLE t (x)")) as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(CellSenseError, match="Upgrade"):
        open_reader(tmp_path / "new.sqlite")
    (tmp_path / "bad.sqlite").write_bytes(b"not a database" * 100)
    with pytest.raises(CellSenseError, match="intact"):
        open_reader(tmp_path / "bad.sqlite")
