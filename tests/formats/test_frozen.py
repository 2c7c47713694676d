"""Runs and models of every released format open completely. The fixtures never change."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from cellsense_live import analyze_files, open_run
from cellsense_live.core.migration import FORMAT_VERSION
from cellsense_live.learn.model import load_model
from cellsense_live.store.annotations import ANNOTATIONS_FILE
from cellsense_live.store.database import open_writer
from cellsense_live.store.manifest import read_manifest, replace_manifest
from cellsense_live.store.results import RESULTS_FILE
from cellsense_live.store.schema import ANNOTATIONS_SCHEMA, RESULTS_SCHEMA
from tests.formats.summaries import summarize_model, summarize_run
from tests.runs import make_track_table
from tests.store.permissions import read_only_copy

FIXTURE_DIRECTORIES = sorted(Path(__file__).parent.glob("v*"))
all_origins = pytest.mark.parametrize("origin", ["acquired", "video", "table"])


@pytest.fixture(params=FIXTURE_DIRECTORIES, ids=lambda path: path.name)
def fixture_directory(request):
    return request.param


@pytest.fixture
def expected(fixture_directory):
    return json.loads((fixture_directory / "expected.json").read_text("utf-8"))


@pytest.fixture
def runs_directory(fixture_directory, tmp_path):
    shutil.unpack_archive(fixture_directory / "runs.zip", tmp_path / "runs")
    return tmp_path / "runs"


def assert_contains(actual, expected):
    """Assert equality, except that a dictionary in `actual` may have additional keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value)
    elif isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_contains(actual_item, expected_item)
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, 1e-3, 1e-5)
    else:
        assert actual == expected


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@all_origins
def test_run_opens_unchanged_and_can_be_reanalysed(runs_directory, expected, origin, tmp_path):
    files = read_files(runs_directory)
    assert_contains(summarize_run(runs_directory / origin), expected["runs"][origin])
    assert read_files(runs_directory) == files

    copy = open_run(analyze_files(runs_directory / origin, tmp_path / "copy"))
    assert len(copy.tracks) == pytest.approx(expected["runs"][origin]["sightings"], rel=0.2)
    assert copy.manifest.format_version == FORMAT_VERSION
    assert copy.manifest.id == read_manifest(runs_directory / origin).id


@all_origins
def test_run_opens_from_a_read_only_directory(runs_directory, expected, origin):
    summarize_run(runs_directory / origin)  # imports modules while the permissions allow it
    with read_only_copy(runs_directory / origin) as run_directory:
        summary = summarize_run(run_directory)
    assert_contains(summary, expected["runs"][origin])


@all_origins
def test_migration_preserves_the_content_and_the_id(runs_directory, expected, origin):
    run_directory = runs_directory / origin
    manifest = read_manifest(run_directory)
    replace_manifest(run_directory, manifest)
    for name, schema in ((RESULTS_FILE, RESULTS_SCHEMA), (ANNOTATIONS_FILE, ANNOTATIONS_SCHEMA)):
        open_writer(run_directory / name, schema).close()
        with closing(sqlite3.connect(run_directory / name)) as connection:
            assert connection.execute("PRAGMA user_version").fetchone() == (FORMAT_VERSION,)

    expected_summary = expected["runs"][origin]
    expected_summary["manifest"] |= {"format_version": FORMAT_VERSION, "id": manifest.id}
    assert_contains(summarize_run(run_directory), expected_summary)


def test_run_ids_are_distinct_and_independent_of_the_path(runs_directory):
    ids = {path.name: read_manifest(path).id for path in runs_directory.iterdir()}
    assert len(set(ids.values())) == 3
    moved_directory = (runs_directory / "video").rename(runs_directory / "moved")
    assert read_manifest(moved_directory).id == ids["video"]


@pytest.mark.parametrize("origin", ["acquired", "table"])
def test_run_serves_as_a_control_without_being_changed(runs_directory, origin, tmp_path):
    control_directory, run_directory = runs_directory / origin, tmp_path / "treated"
    control, files = read_manifest(control_directory), read_files(control_directory)
    make_track_table([10], frames=6).to_csv(tmp_path / "tracks.csv", index=False)
    calibration = {"pixel_size_um": control.pixel_size_um, "interval_s": control.interval_s}
    analyze_files(tmp_path / "tracks.csv", run_directory, **calibration)
    manifest = read_manifest(run_directory).model_copy(update={"simulated": control.simulated})
    replace_manifest(run_directory, manifest)

    run = open_run(analyze_files(run_directory, run_directory, controls=[control_directory]))

    assert [well.cells > 0 for well in run.comparison.wells] == [True, True]
    assert read_files(control_directory) == files


def test_models_give_the_same_predictions(fixture_directory, expected):
    for method, expected_summary in expected["models"].items():
        model = load_model(fixture_directory / "models" / f"{method}.cellsense")
        summary = summarize_model(model, expected_summary["image_features"])
        assert_contains(summary, expected_summary)
