"""An interrupted analysis, damaged results and a full disk are all recoverable."""

import sqlite3
import sys
from contextlib import closing

import pytest

from cellsense_live import analyze_files, open_run
from cellsense_live.core.errors import CellSenseError
from cellsense_live.ingest.options import AnalysisOptions
from cellsense_live.ingest.run_creation import create_run_from_files
from cellsense_live.store.journal import JournalReader, JournalRow, JournalWriter
from cellsense_live.store.results import RESULTS_FILE, ResultsReader

CALIBRATION = {"pixel_size_um": 1, "interval_s": 60}


def write_table(path, step_px):
    rows = [f"{i},{t},{100 * i + step_px * t},{50 * i}" for i in range(3) for t in range(8)]
    path.write_text("\n".join(["track_id,frame,x,y", *rows]), encoding="utf-8")


def test_an_interrupted_table_is_repeatable_and_a_damaged_snapshot_is_named(tmp_path):
    path, run_directory = tmp_path / "tracks.csv", tmp_path / "run"
    write_table(path, 2)
    create_run_from_files([path], run_directory, AnalysisOptions(**CALIBRATION), warn=print)
    write_table(path, 3)
    with pytest.raises(CellSenseError, match="already in use"):
        analyze_files(path, run_directory, **CALIBRATION)
    write_table(path, 2)
    assert len(open_run(analyze_files(path, run_directory, **CALIBRATION)).tracks) == 24

    with closing(sqlite3.connect(run_directory / RESULTS_FILE)) as connection, connection:
        connection.execute("UPDATE snapshots SET snapshot = substr(snapshot, 1, 20)")
    with pytest.raises(CellSenseError, match="damaged snapshot"):
        ResultsReader(run_directory).read_snapshot()


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_journal_is_readable_when_no_file_can_grow(tmp_path):
    import resource

    with JournalWriter(tmp_path) as journal:
        journal.add_row(JournalRow(0, 0, 0.0))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        rows = JournalReader(tmp_path).read_rows()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert len(rows) == 1
