"""Runs that the format 1 release began, and that were killed during acquisition, can be resumed.

`freeze_interrupted.py` created the fixture, with its write-ahead logs as the kill left them.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from cellsense_live import analyze_files, open_run
from cellsense_live.store.results import ResultsReader
from tests.cli.commands import run_command
from tests.formats.freeze_interrupted import PLAN, describe_run
from tests.store.permissions import read_only_copy

FRAME_COUNT = PLAN["sequence"]["time_plan"]["loops"]


@pytest.fixture
def expected(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("interrupted_v1.zip"), tmp_path)
    return json.loads((tmp_path / "expected.json").read_text("utf-8"))


def assert_starts_with(rows, expected_rows):
    expected_table = pd.DataFrame(expected_rows)
    table = pd.DataFrame(rows[: len(expected_rows)])[expected_table.columns]
    pd.testing.assert_frame_equal(table, expected_table)


@pytest.mark.parametrize("detector", ["network", "hough"])
def test_resume_keeps_every_frame_and_tracks_span_the_restart(tmp_path, expected, detector):
    run_directory, before = tmp_path / detector, expected[detector]
    last_tracked_frame = max(row["frame"] for row in before["tracks"])
    assert 0 < last_tracked_frame < len(before["frames"]) < FRAME_COUNT
    results_id = ResultsReader(shutil.copytree(run_directory, tmp_path / "copy")).read_version().id

    run_command("resume", run_directory)

    after, run = describe_run(run_directory), open_run(run_directory)
    assert len(after["pixels"]) == FRAME_COUNT
    assert after["pixels"][: len(before["pixels"])] == before["pixels"]
    assert_starts_with(after["frames"], before["frames"])
    track_ids = run.tracks.groupby("frame")["track_id"].agg(set)
    spanning_ids = track_ids[last_tracked_frame] & track_ids[len(before["frames"]) + 1]
    assert len(spanning_ids) >= 0.8 * len(track_ids[last_tracked_frame]) > 5
    uninterrupted = open_run(analyze_files(run_directory, tmp_path / "uninterrupted"))
    pd.testing.assert_frame_equal(run.tracks, uninterrupted.tracks, atol=1e-3)
    if detector == "hough":  # it has no weights to change, so it continues from the checkpoint
        assert ResultsReader(run_directory).read_version().id == results_id
        earlier_rows = [row for row in after["tracks"] if row["frame"] <= last_tracked_frame]
        assert_starts_with(earlier_rows, before["tracks"])


@pytest.mark.parametrize("has_shared_memory_files", [True, False])
def test_read_only_copy_includes_the_write_ahead_log(tmp_path, expected, has_shared_memory_files):
    describe_run(tmp_path / "hough")  # imports modules while the permissions allow it
    if not has_shared_memory_files:
        for path in (tmp_path / "network").glob("*-shm"):
            path.unlink()
    with read_only_copy(tmp_path / "network") as run_directory:
        actual = describe_run(run_directory)
    assert actual["pixels"] == expected["network"]["pixels"]
    assert_starts_with(actual["tracks"], expected["network"]["tracks"])
