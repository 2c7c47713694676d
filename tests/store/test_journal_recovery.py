"""A lost, damaged or outdated journal changes no frame, and is rebuilt."""

import json
import os
import shutil
import sqlite3
import zipfile
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
import tifffile

from cellsense_hardware.acquisition import run_control
from cellsense_hardware.plan.schema import Plan
from cellsense_live import analyze_files, open_run
from cellsense_live.core.layout import Position
from cellsense_live.store.frames import FrameHeader, FrameWriter
from cellsense_live.store.journal import JournalReader, JournalRow, JournalWriter, repair_journal
from cellsense_live.store.manifest import Manifest, create_run_directory

FORMAT_1_RUNS = Path(__file__).parents[1] / "formats" / "v1" / "runs.zip"
STARTED = datetime(2027, 1, 4, 18, tzinfo=UTC)
DAMAGES = ["empty", "missing", "truncated", "corrupt", "overwritten", "older copy"]
VIDEO_TIMES_S = [0.0, 61.3, 119.1, 180.7, 244.0]


def damage_journal(run_directory, damage):
    path = run_directory / "journal.sqlite"
    if damage == "older copy":
        with closing(sqlite3.connect(path)) as connection, connection:
            connection.execute("DELETE FROM frames WHERE frame > 0")
            connection.execute("UPDATE run SET state = replace(state, 'completed', 'running')")
    elif damage == "missing":
        path.unlink()
    else:
        content = path.read_bytes()
        contents = {
            "empty": b"",
            "truncated": content[: len(content) // 2],
            "corrupt": content[:4096] + b"\xa5" * 4096 + content[8192:],
            "overwritten": b"not a database" * 100,
        }
        path.write_bytes(contents[damage])


def read_shards(run_directory):
    shards = {p: (p.read_bytes(), p.stat().st_mtime_ns) for p in run_directory.glob("**/c.*")}
    assert shards
    return shards


def read_rows(run_directory, field_count=8):
    return sorted(row[:field_count] for row in JournalReader(run_directory).read_rows())


def delete_results(run_directory):
    for path in run_directory.glob("results.sqlite*"):
        path.unlink()


def extract_format_1_run(name, directory):
    with zipfile.ZipFile(FORMAT_1_RUNS) as archive:
        archive.extractall(directory, [n for n in archive.namelist() if n.startswith(f"{name}/")])
    return directory / name


def write_real_time_run(run_directory, *, with_headers=True, skipped_slots=()):
    """Store 6 of 8 planned time points at two positions, as a real clock would."""
    positions = [Position(name="A1"), Position(name="A2")]
    calibration = {"pixel_size_um": 1, "interval_s": 60}
    manifest = Manifest(origin="microscope", source="", positions=positions, **calibration)
    create_run_directory(run_directory, manifest)
    (run_directory / "acquisition.json").write_text('{"interval_s": 60, "frames": 8}')
    with JournalWriter(run_directory) as journal:
        journal.update_state(state="stopped", started=STARTED, frames_planned=8)
        for frame, position in np.ndindex(6, 2):
            if (position, frame) in skipped_slots:
                journal.add_row(JournalRow(position, frame, 60.0 * frame, "snap_failed"))
                continue
            time_s = 60 * frame + 7.3 * position + (20 if frame == 3 else 0.0)
            fields = {"time_s": time_s, "x_um": 9e3 * position, "y_um": 1.0, "light_s": 0.11}
            header = FrameHeader(**fields, run_started=STARTED) if with_headers else None
            writer = FrameWriter(run_directory, f"A{position + 1}", frame_count=8, **calibration)
            writer.write(frame, np.full((4, 4), frame, np.uint8), header)
            os.utime(writer.path / f"0/c.{frame}.0.0", (STARTED.timestamp() + time_s + 0.2,) * 2)
            journal.add_row(JournalRow(position, frame, **fields))


@pytest.mark.parametrize("damage", DAMAGES)
def test_readers_and_the_repair_restore_each_row_from_its_frame(tmp_path, damage):
    write_real_time_run(tmp_path)
    expected_rows, shards = JournalReader(tmp_path).read_rows(), read_shards(tmp_path)
    damage_journal(tmp_path, damage)
    reader = JournalReader(tmp_path)
    for is_repaired in (False, True):
        state = reader.read_state()
        assert reader.read_rows() == expected_rows
        assert (state.state, state.started, state.frames_planned) == ("stopped", STARTED, 8)
        assert [alert.kind for alert in reader.read_alerts()] == ["journal_rebuilt"]
        assert reader.read_estimated_slots() == set()
        assert (reader.get_pending_recovery() is None) == is_repaired
        repair_journal(tmp_path)
    assert read_shards(tmp_path) == shards
    was_kept = bool(list(tmp_path.glob("damaged_journals/*/journal.sqlite")))
    assert was_kept == (damage in ("truncated", "corrupt", "overwritten"))


def test_gaps_stay_gaps_and_only_a_killed_run_is_interrupted(tmp_path):
    write_real_time_run(tmp_path, skipped_slots={(0, 2), (1, 4), (1, 5)})
    (tmp_path / "ballast.bin").touch()
    damage_journal(tmp_path, "missing")
    reader = JournalReader(tmp_path)
    gaps = [row[:4] for row in reader.read_rows() if row.status != "stored"]
    assert gaps == [(0, 2, 120, "not_stored"), (1, 4, 240, "not_stored")]
    assert reader.read_state().state == "interrupted"


def test_a_frame_whose_row_a_kill_prevented_is_adopted_without_an_alert(tmp_path):
    write_real_time_run(tmp_path)
    with JournalWriter(tmp_path) as journal:
        journal.update_state(state="running")
        writer = FrameWriter(tmp_path, "A1", pixel_size_um=1, interval_s=60, frame_count=8)
        writer.write(6, np.ones((4, 4), np.uint8), FrameHeader(time_s=360.5))
    JournalWriter(tmp_path).close()
    reader = JournalReader(tmp_path)
    assert reader.read_latest_rows()[0] == JournalRow(0, 6, 360.5, seq=13)
    assert (reader.read_state().state, reader.read_alerts()) == ("interrupted", [])


@pytest.mark.parametrize("has_file_times", [True, False])
def test_frames_without_headers_get_times_that_are_marked_as_estimates(tmp_path, has_file_times):
    write_real_time_run(tmp_path, with_headers=False)
    rows = read_rows(tmp_path)
    for path in () if has_file_times else read_shards(tmp_path):
        os.utime(path)
    expected_s = [time_s if has_file_times else 60 * frame for _, frame, time_s, *_ in rows]
    reader = JournalReader(tmp_path)
    for _ in range(2):
        damage_journal(tmp_path, "empty")
        repair_journal(tmp_path)
        assert [row[2] for row in read_rows(tmp_path)] == pytest.approx(expected_s, abs=0.01)
        assert reader.read_estimated_slots() == {row[:2] for row in rows}
        assert "times of 12 of them are estimates" in reader.read_alerts()[0].message
    if has_file_times:
        assert abs((reader.read_state().started - STARTED).total_seconds()) < 0.5


def test_the_readable_rows_of_a_truncated_journal_keep_their_true_times(tmp_path):
    write_real_time_run(tmp_path, with_headers=False)
    expected_rows = read_rows(tmp_path)
    damage_journal(tmp_path, "truncated")
    repair_journal(tmp_path)
    assert read_rows(tmp_path) == expected_rows
    assert JournalReader(tmp_path).read_estimated_slots() == set()


@pytest.mark.parametrize("name", ["acquired", "video", "table"])
@pytest.mark.parametrize("damage", ["empty", "overwritten"])
def test_a_format_1_run_takes_its_times_from_its_results(tmp_path, name, damage):
    run_directory = extract_format_1_run(name, tmp_path)
    if name == "acquired":  # the times of a virtual clock would be known without the results
        path = run_directory / "acquisition.json"
        path.write_text(json.dumps(json.loads(path.read_bytes()) | {"virtual_clock": False}))
    reader = JournalReader(run_directory)
    expected = read_rows(run_directory, 4), "completed", reader.read_state().frames_planned, set()
    track_count = len(open_run(run_directory).tracks)
    damage_journal(run_directory, damage)
    assert len(open_run(run_directory).tracks) == track_count
    for _ in range(2):
        state, estimated_slots = reader.read_state(), reader.read_estimated_slots()
        actual = read_rows(run_directory, 4), state.state, state.frames_planned, estimated_slots
        assert actual == expected
        repair_journal(run_directory)


def test_a_format_1_import_with_no_results_and_no_video_is_analysed_with_estimates(tmp_path):
    run_directory = extract_format_1_run("video", tmp_path)
    expected_rows, shards = read_rows(run_directory, 4), read_shards(run_directory)
    damage_journal(run_directory, "missing")
    delete_results(run_directory)
    run = open_run(analyze_files(run_directory, run_directory))
    assert (read_rows(run_directory, 4), read_shards(run_directory)) == (expected_rows, shards)
    assert run.frames["time_estimated"].all()
    assert len(run.tracks)


@pytest.fixture(scope="module")
def acquired_run(tmp_path_factory):
    run_directory = tmp_path_factory.mktemp("acquired") / "run"
    sequence = {"time_plan": {"interval": 60, "loops": 3}}
    dish = {"shape_px": (64, 64), "cells": 3}
    plan = Plan(microscope="simulator", clock="fast", simulator=dish, sequence=sequence)
    run_control.create_run(plan, run_directory)
    assert run_control.start_acquisition(run_directory).wait() == 0
    return run_directory


@pytest.mark.parametrize("damage", ["missing", "corrupt", "older copy"])
def test_acquisition_continues_after_the_last_stored_frame(acquired_run, tmp_path, damage):
    run_directory = shutil.copytree(acquired_run, tmp_path / "run")
    expected_rows, shards = read_rows(run_directory), read_shards(run_directory)
    started = JournalReader(run_directory).read_state().started
    damage_journal(run_directory, damage)
    run_control.extend_run(run_directory, frame_count=1)
    assert run_control.start_acquisition(run_directory).wait() == 0
    assert read_shards(run_directory).items() > shards.items()
    assert read_rows(run_directory)[:3] == expected_rows
    assert read_rows(run_directory, 4)[3:] == [(0, 3, 180, "stored")]
    state = JournalReader(run_directory).read_state()
    assert (state.state, state.started) == ("completed", started)


def test_a_copy_is_analysed_whole_and_its_original_is_unchanged(acquired_run, tmp_path):
    run_directory = shutil.copytree(acquired_run, tmp_path / "run")
    damage_journal(run_directory, "overwritten")
    content = (run_directory / "journal.sqlite").read_bytes()
    run = open_run(analyze_files(run_directory, tmp_path / "copy", cell_diameter_um=16))
    assert read_rows(tmp_path / "copy") == read_rows(acquired_run)
    assert set(run.tracks["frame"]) == {0, 1, 2}
    assert (run_directory / "journal.sqlite").read_bytes() == content


@pytest.fixture(scope="module")
def imported_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("imported")
    frames = np.random.default_rng(0).integers(90, 110, (5, 32, 32), np.uint8)
    metadata = {"axes": "TYX", "Plane": {"DeltaT": VIDEO_TIMES_S}}
    tifffile.imwrite(directory / "A1.ome.tif", frames, metadata=metadata, photometric="minisblack")
    options = {"pixel_size_um": 1, "cell_diameter_um": 12, "detector": "hough"}
    run_directory = analyze_files(directory / "A1.ome.tif", directory / "run", **options)
    delete_results(run_directory)
    return run_directory


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("is_finished", [True, False])
def test_an_import_writes_only_the_frames_that_it_lacks(
    imported_run, tmp_path, damage, is_finished
):
    run_directory = shutil.copytree(imported_run, tmp_path / "run")
    if not is_finished:  # concurrent writes end out of order
        for path in run_directory.glob("*/*/c.[24].0.0"):
            path.unlink()
        with closing(sqlite3.connect(run_directory / "journal.sqlite")) as connection, connection:
            connection.execute("DELETE FROM frames WHERE frame > 1")
            connection.execute("UPDATE run SET state = replace(state, 'completed', 'running')")
    shards = read_shards(run_directory)
    damage_journal(run_directory, damage)
    assert JournalReader(run_directory).count_statuses()["stored"] == (5 if is_finished else 3)
    analyze_files(run_directory, run_directory)
    assert read_rows(run_directory, 4) == [(0, n, t, "stored") for n, t in enumerate(VIDEO_TIMES_S)]
    assert read_shards(run_directory).items() >= shards.items()
    assert len(read_shards(run_directory)) == 10
    assert JournalReader(run_directory).get_pending_recovery() is None
