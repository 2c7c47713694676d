import io
import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from cellsense_live.core.checkpoints import CheckpointError
from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.layout import Position
from cellsense_live.core.migration import FORMAT_VERSION
from cellsense_live.store.database import fetch_rows, open_reader, open_writer, select_rows
from cellsense_live.store.manifest import Manifest, create_run_directory, read_manifest
from cellsense_live.store.record_arrays import decode_records, encode_records, parse_dtype
from cellsense_live.store.results import ResultsReader
from cellsense_live.store.results_writer import ResultsWriter
from cellsense_live.store.schema import CHECKPOINT_SCHEMAS

OLD_SCHEMA = "CREATE TABLE cells (id INTEGER PRIMARY KEY, x REAL)"
NEW_SCHEMA = """
CREATE TABLE cells (id INTEGER PRIMARY KEY, kind TEXT NOT NULL DEFAULT 'live', x REAL, y REAL);
CREATE TABLE events (frame INTEGER NOT NULL);
CREATE INDEX events_by_frame ON events (frame)
"""
QUERY = "SELECT id, kind, x, y, (SELECT count(*) FROM events) FROM cells"
MIGRATED_ROWS = [(1, "live", 2.5, None, 0)]

# Exits without any cleanup just before the migration runs the statement that starts with argv[3].
KILLED_MIGRATION = """
import os, sqlite3, sys
from cellsense_live.store.schema_migration import migrate_database
connection = sqlite3.connect(sys.argv[1])
connection.set_trace_callback(lambda sql: sql.startswith(sys.argv[3]) and os._exit(9))
migrate_database(connection, sys.argv[2])
"""


def create_old_database(path, version=1):
    with closing(open_writer(path, OLD_SCHEMA)) as connection:
        connection.executescript(
            f"INSERT INTO cells VALUES (1, 2.5); PRAGMA user_version={version}"
        )
    return path


def dump_database(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0], list(connection.iterdump())


@pytest.mark.parametrize("version", [1, FORMAT_VERSION])
def test_reader_and_writer_both_add_missing_tables_and_columns(tmp_path, version):
    path = create_old_database(tmp_path / "a.sqlite", version)
    content = path.read_bytes()
    assert select_rows(path, QUERY, schema=NEW_SCHEMA) == MIGRATED_ROWS
    assert path.read_bytes() == content

    with closing(open_writer(path, NEW_SCHEMA)) as connection:
        assert connection.execute(QUERY).fetchall() == MIGRATED_ROWS
        assert len(connection.execute("PRAGMA index_list(events)").fetchall()) == 1
    assert dump_database(path)[0] == FORMAT_VERSION


@pytest.mark.parametrize("statement", ["CREATE TABLE events", "COMMIT"])
def test_killed_migration_changes_nothing_and_can_be_repeated(tmp_path, statement):
    path = create_old_database(tmp_path / "a.sqlite")
    dump = dump_database(path)
    command = [sys.executable, "-c", KILLED_MIGRATION, path, NEW_SCHEMA, statement]
    assert subprocess.run(command, timeout=120).returncode == 9
    assert dump_database(path) == dump
    with closing(open_writer(path, NEW_SCHEMA)) as connection:
        assert connection.execute(QUERY).fetchall() == MIGRATED_ROWS


def test_failed_migration_is_rolled_back(tmp_path):
    path = create_old_database(tmp_path / "a.sqlite")
    dump = dump_database(path)
    with pytest.raises(CellSenseError, match="NOT NULL"):
        open_writer(path, "CREATE TABLE cells (id INTEGER, x REAL, y REAL, z REAL NOT NULL)")
    assert dump_database(path) == dump


def test_open_reader_follows_a_concurrent_migration_and_cannot_write(tmp_path):
    path = create_old_database(tmp_path / "a.sqlite")
    with closing(open_reader(path)) as reader:
        assert fetch_rows(reader, path, QUERY, (), schema=NEW_SCHEMA) == MIGRATED_ROWS
        with pytest.raises(CellSenseError, match="readonly"):
            fetch_rows(reader, path, "DELETE FROM main.cells", (), schema=NEW_SCHEMA)
        with closing(open_writer(path, NEW_SCHEMA)) as writer:
            writer.executescript("UPDATE cells SET y = 7; INSERT INTO events VALUES (3)")
            rows = fetch_rows(reader, path, QUERY, (), schema=NEW_SCHEMA)
    assert rows == [(1, "live", 2.5, 7.0, 1)]


def test_stored_records_gain_new_fields_and_never_lose_one():
    stored = np.array([(7, (1.5, 2.5))], [("id", "<i8"), ("yx", "<f8", (2,))])
    blob, dtype_text = encode_records(stored)
    dtype = np.dtype([("area", "<f4", (2,)), *stored.dtype.descr, ("flags", "<i4")])
    records = decode_records(blob, parse_dtype(dtype_text), dtype)
    np.testing.assert_equal(list(records[0]), [[np.nan] * 2, 7, [1.5, 2.5], 0])
    with pytest.raises(CellSenseError, match="unknown fields yx"):
        decode_records(blob, parse_dtype(dtype_text), np.dtype([("id", "<i8")]))


def test_checkpoint_with_a_missing_or_undeclared_key_is_neither_written_nor_read(tmp_path):
    complete = {key: np.array(0) for keys in CHECKPOINT_SCHEMAS["track"] for key in keys}
    incomplete = {key: value for key, value in complete.items() if key != "open_yx"}
    with ResultsWriter(tmp_path, "settings") as writer:
        writer.add_checkpoint("track", 0, complete)
        with pytest.raises(CheckpointError, match="lacks the keys open_yx"):
            writer.add_checkpoint("track", 0, incomplete)
        with pytest.raises(CheckpointError, match="undeclared keys renamed"):
            writer.add_checkpoint("track", 0, complete | {"renamed": np.array(0)})
    assert ResultsReader(tmp_path).read_checkpoint("track", 0).keys() == complete.keys()

    np.savez(buffer := io.BytesIO(), **incomplete)
    with closing(sqlite3.connect(tmp_path / "results.sqlite")) as connection, connection:
        connection.execute("UPDATE checkpoints SET state = ?", (buffer.getvalue(),))
    with pytest.raises(CheckpointError, match="lacks the keys open_yx"):
        ResultsReader(tmp_path).read_checkpoint("track", 0)


def create_run(run_directory):
    calibration = {"pixel_size_um": 1, "interval_s": 60}
    manifest = Manifest(origin="video", source="a", positions=[Position(name="A1")], **calibration)
    create_run_directory(run_directory, manifest)
    return manifest


def test_each_new_run_stores_a_distinct_id(tmp_path):
    first, second = create_run(tmp_path / "a"), create_run(tmp_path / "b")
    assert read_manifest(tmp_path / "a") == first
    assert first.id != second.id


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda d: d | {"format_version": FORMAT_VERSION + 1, "new_key": 1}, "Upgrade"),
        (lambda d: d | {"format_version": "2"}, "damaged: format_version"),
        (lambda d: d | {"interval_s": 0}, "damaged: interval_s"),
        (lambda d: {k: v for k, v in d.items() if k != "id"}, "damaged: the field id"),
        (lambda d: {"format_version": 1}, "damaged: the content is not of format 1"),
        (lambda d: [d], "damaged"),
    ],
)
def test_newer_or_damaged_manifest_raises(tmp_path, corrupt, message):
    document = create_run(tmp_path).model_dump(mode="json")
    (tmp_path / "run.json").write_text(json.dumps(corrupt(document)), "utf-8")
    with pytest.raises(CellSenseError, match=message):
        read_manifest(tmp_path)
