import io
import zipfile

import pandas as pd

from cellsense_live.ingest.options import AnalysisOptions
from cellsense_live.ingest.run_creation import create_run_from_files
from cellsense_live.store.journal import JournalWriter
from tests.runs import CALIBRATION, save_video
from tests.serving import create_client, get_error_detail, get_json, wait_for_job, wait_until


def test_export_includes_latest_annotation_and_survives_restart(data_directory, client):
    with client:
        get_json(client.put("runs/table/well-exclusion", json={"well": "A1", "excluded": True}))
        job = wait_for_job(client, client.post("runs/table/exports", json={}))
    restarted_client = create_client(data_directory)
    with zipfile.ZipFile(
        io.BytesIO(restarted_client.get(f"jobs/{job['id']}/download").content)
    ) as archive:
        wells = pd.read_csv(io.BytesIO(archive.read("wells.csv")))
    assert wells["cells"].isna().tolist() == [True, False, False, False]
    restarted_client.delete(f"jobs/{job['id']}")
    assert not list((data_directory / "jobs").iterdir())


def test_failed_job_reports_command_error_message(data_directory, client):
    job = wait_for_job(
        client, client.post("analyses", json={"name": "new", "files": ["cells.csv"]})
    )
    assert job["state"] == "failed"
    assert job["error"].startswith("cells.csv")
    assert "pixel size" in job["error"]
    assert "no file" in get_error_detail(client.get(f"jobs/{job['id']}/download"), 404)


def test_interrupted_video_import_can_be_resumed(data_directory, client):
    options = AnalysisOptions(**CALIBRATION, cell_diameter_um=16, detector="hough")
    create_run_from_files(
        [save_video(data_directory / "video.tif", 2)],
        data_directory / "interrupted",
        options,
        warn=print,
    )
    with JournalWriter(data_directory / "interrupted") as journal:
        journal.update_state(state="running")
    assert get_json(client.post("runs/interrupted/resume"))["state"] == "interrupted"
    assert wait_until(
        lambda: get_json(client.get("jobs"))["items"][0]["state"] in ("done", "failed")
    )
    assert get_json(client.get("runs/interrupted/positions"))["items"][0]["analysed_frame"] == 1


def test_evaluation_uses_wells_of_selected_run(client):
    study = {"runs": [{"run": "table", "experiment": "=20160701_0"}]}
    with client:
        job = wait_for_job(client, client.post("evaluations", json=study))
        evaluation = get_json(client.get(f"jobs/{job['id']}/evaluation"))
    assert (evaluation["wells"], evaluation["classes"]) == (4, ["control", "drug"])


def test_invalid_job_is_rejected_before_queueing(client):
    study = {"runs": [{"run": "table", "experiment": "1"}]}
    assert "auto" in get_error_detail(
        client.post("evaluations", json=study | {"method": "magic"}), 400
    )
    assert "in use" in get_error_detail(
        client.post("trainings", json=study | {"name": "Simulated"}), 400
    )
    assert "csv" in get_error_detail(client.post("runs/table/exports", json={"format": "doc"}), 400)
    get_json(
        client.put(
            "runs/table/layout", json={"positions": [{"name": f"A{column}"} for column in "1234"]}
        )
    )
    assert "Label" in get_error_detail(client.post("evaluations", json=study), 400)
    assert get_json(client.get("jobs"))["total"] == 0


def test_job_interrupted_by_shutdown_is_marked_failed(data_directory, client):
    get_json(client.post("runs/table/reports"))  # waits: the pool is not running
    client.app.state.service.jobs.close()
    (job,) = get_json(create_client(data_directory).get("jobs"))["items"]
    assert (job["state"], job["error"]) == (
        "failed",
        "The service stopped before the job finished. Start it again.",
    )


def test_successful_job_reports_omitted_video(data_directory, client):
    save_video(data_directory / "intact.tif", 2)
    (data_directory / "damaged.tif").write_bytes(b"damaged")
    body = {"name": "batch", "files": ["intact.tif", "damaged.tif"], "detector": "hough"}
    job = wait_for_job(
        client, client.post("analyses", json=body | CALIBRATION | {"cell_diameter_um": 16})
    )
    assert job["state"] == "done"
    assert any(text.startswith("Left out:") and "damaged.tif" in text for text in job["warnings"])


def test_cancelled_analysis_moves_its_run_to_the_trash(data_directory, client):
    save_video(data_directory / "video.tif", 20)
    body = {"name": "new", "files": ["video.tif"], **CALIBRATION}
    job = get_json(client.post("analyses", json=body))
    assert "in use" in get_error_detail(client.post("analyses", json=body), 400)
    wait_until((data_directory / "new" / "run.json").exists)
    assert client.delete(f"jobs/{job['id']}").is_success
    assert not (data_directory / "new").exists()
    assert [entry["name"] for entry in get_json(client.get("trash"))["items"]] == ["new"]


def test_study_report_is_titled_with_its_runs(client):
    study = {"runs": [{"run": "table", "experiment": "1"}]}
    with client:
        job = wait_for_job(client, client.post("study-reports", json=study))
        report = client.get(f"jobs/{job['id']}/download").text
    assert "Study of table" in report
    assert job["id"] not in report


def test_study_sheet_is_evaluated_unless_it_leaves_the_data_directory(data_directory, client):
    (data_directory.parent / "other.csv").touch()
    sheet_path = data_directory / "study.csv"
    sheet_path.write_text("path,condition,experiment\n../other.csv,drug,1\n")
    assert "inside" in get_error_detail(
        client.post("evaluations", json={"sheet": "study.csv"}), 400
    )
    assert "either" in get_error_detail(client.post("evaluations", json={}), 400)
    sheet_path.write_text("path,condition,experiment\ntable,control,1\ntable,drug,1\n")
    with client:
        job = wait_for_job(client, client.post("evaluations", json={"sheet": "study.csv"}))
        assert (job["error"], job["runs"]) == (None, ["table"])
        assert get_json(client.get(f"jobs/{job['id']}/evaluation"))["wells"] == 4
