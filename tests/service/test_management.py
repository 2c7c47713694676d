import pytest

from cellsense_api.service import run_summaries
from cellsense_live.ingest.analyze import analyze_files
from cellsense_live.runs.run import open_run
from cellsense_live.store.journal import JournalRow
from cellsense_live.store.manifest import read_manifest, replace_manifest
from tests.runs import CALIBRATION, FakeAcquisition, render_video, run_analysis, save_video
from tests.serving import create_client, get_error_detail, get_json, wait_for_job


def list_names(client, resource, key="name"):
    return sorted(item[key] for item in get_json(client.get(resource))["items"])


def test_run_is_renamed_trashed_restored_and_deleted(data_directory, client):
    get_json(client.get("runs/table"))
    assert "in use" in get_error_detail(client.put("runs/table/name", json={"name": "dish"}), 400)
    get_json(client.put("runs/table/name", json={"name": "day 1"}))
    entry = get_json(client.post("runs/day 1/trash"))
    assert list_names(client, "runs", "id") == ["dish"]

    get_json(client.put("runs/dish/name", json={"name": "day 1"}))
    assert "in use" in get_error_detail(client.post(f"trash/{entry['id']}/restore"), 400)
    other_entry = get_json(client.post("runs/day 1/trash"))
    assert client.post(f"trash/{entry['id']}/restore").is_success
    assert get_json(client.get("runs/day 1/comparison"))["control"] == "control"
    assert client.delete(f"trash/{other_entry['id']}").is_success
    assert not list((data_directory / ".trash").iterdir())


def test_run_that_is_recorded_or_a_control_cannot_be_moved(data_directory, client):
    acquisition = FakeAcquisition(data_directory / "live", [render_video(1)])
    assert "being recorded" in get_error_detail(client.post("runs/live/trash"), 400)
    acquisition.finish()
    manifest = read_manifest(data_directory / "live").model_copy(update={"controls": ("../dish",)})
    replace_manifest(data_directory / "live", manifest)
    response = client.put("runs/dish/name", json={"name": "other"})
    assert "control of live" in get_error_detail(response, 400)


def test_model_is_named_by_content_and_can_be_removed_from_run(data_directory, client):
    get_json(client.put("models/simulated/name", json={"name": "motion"}))
    assert get_json(client.get("runs/dish/setup"))["model_name"] == "motion.cellsense"
    entry = get_json(client.post("models/motion/trash"))
    assert get_json(client.get("runs/dish/setup"))["model_name"] is None
    assert client.post(f"trash/{entry['id']}/restore").is_success
    assert list_names(client, "models") == ["motion.cellsense"]

    assert get_json(client.delete("runs/dish/model"))["model"] is None
    run_analysis(data_directory / "dish")
    assert not any(t["prediction"] for t in get_json(client.get("runs/dish/tracks"))["items"])


def test_recalibration_scales_tracks_and_keeps_annotations(tmp_path):
    options = {**CALIBRATION, "cell_diameter_um": 16, "detector": "hough"}
    original = open_run(
        analyze_files(save_video(tmp_path / "A1.tif", 3), tmp_path / "a", **options)
    )
    with create_client(tmp_path) as client:
        get_json(
            client.put("runs/a/layout", json={"positions": [{"name": "A1", "condition": "x"}]})
        )
        get_json(client.put("runs/a/dosing", json={"time_s": 300}))
        body = {"name": "b", "pixel_size_um": 1.4, "interval_s": 60}
        job = wait_for_job(client, client.post("runs/a/recalibrations", json=body))
        assert job["error"] is None
        status = get_json(client.get("runs/b"))
    assert (status["pixel_size_um"], status["time_s"], status["dosed_at_s"]) == (1.4, 120, 60)
    assert status["conditions"] == ["x"]
    assert original.manifest == read_manifest(tmp_path / "a")


def test_run_list_counts_missing_images(tmp_path):
    acquisition = FakeAcquisition(tmp_path / "night", [render_video(1)] * 2).acquire_frames(1)
    acquisition.journal.add_rows(JournalRow(index, 1, 300.0, "snap failed") for index in range(2))
    acquisition.finish()
    (run,) = get_json(create_client(tmp_path).get("runs"))["items"]
    assert (run["images_stored"], run["images_missing"]) == (2, 2)


def test_run_list_reads_only_changed_runs(client, monkeypatch):
    monkeypatch.setattr(run_summaries, "MIN_FILE_AGE_S", 0)
    expected = get_json(client.get("runs"))
    with monkeypatch.context() as patch:
        patch.setattr(run_summaries, "_read_summary", lambda run_id, _: pytest.fail(run_id))
        assert get_json(client.get("runs")) == expected
    get_json(
        client.put("runs/table/layout", json={"positions": [{"name": "A2", "condition": "x"}]})
    )
    assert any("x" in run["conditions"] for run in get_json(client.get("runs"))["items"])


def test_recalibration_of_acquired_run_keeps_its_times_and_gaps(tmp_path):
    acquisition = FakeAcquisition(tmp_path / "a", [render_video(3)] * 2).acquire_frames(1)
    acquisition.journal.add_rows(JournalRow(index, 1, 300.0, "snap failed") for index in range(2))
    for index, writer in enumerate(acquisition.writers):
        writer.write(2, acquisition.videos[index][2])
        acquisition.journal.add_row(JournalRow(index, 2, 604.0))
    acquisition.finish()
    manifest = read_manifest(tmp_path / "a")
    settings = manifest.analysis.model_copy(update={"detector": "hough"})
    replace_manifest(
        tmp_path / "a", manifest.model_copy(update={"simulated": False, "analysis": settings})
    )
    run_analysis(tmp_path / "a")
    with create_client(tmp_path) as client:
        body = {"name": "b", "pixel_size_um": 1.4, "interval_s": 300}
        assert (
            wait_for_job(client, client.post("runs/a/recalibrations", json=body))["error"] is None
        )
        frames = get_json(client.get("runs/b/frames?position=A1"))["items"]
        assert get_json(client.get("runs/b"))["conditions"] == ["control", "drug"]
    assert [frame["time_s"] for frame in frames if frame["status"] == "stored"] == [0, 604]
