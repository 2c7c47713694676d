from cellsense_live.ingest.analyze import analyze_files
from cellsense_live.runs.run import open_run
from cellsense_live.runs.status import is_analysed
from tests.runs import run_analysis
from tests.serving import get_error_detail, get_json, wait_until


def test_annotation_triggers_reanalysis(data_directory, client):
    with client:
        status = get_json(
            client.put("runs/table/well-exclusion", json={"well": "A2", "excluded": True})
        )
        assert status["analysing"]
        wait_until(lambda: not get_json(client.get("runs/table"))["analysing"])
    assert is_analysed(open_run(data_directory / "table").reader)
    wells = get_json(client.get("runs/table/comparison"))["wells"]
    assert [well["well"] for well in wells] == ["A1", "A3", "A4"]


def test_annotating_control_run_updates_comparison_of_dependent_run(data_directory, client):
    options = {"pixel_size_um": 1, "interval_s": 300, "controls": [data_directory / "table"]}
    analyze_files(data_directory / "cells.csv", data_directory / "treated", **options)

    def list_well_names():
        return {well["well"] for well in get_json(client.get("runs/treated/comparison"))["wells"]}

    with client:
        wait_until(lambda: not get_json(client.get("runs/treated"))["analysing"])
        well_names = list_well_names()
        get_json(client.put("runs/table/well-exclusion", json={"well": "A1", "excluded": True}))
        wait_until(lambda: list_well_names() != well_names)
        assert well_names - list_well_names() == {"table A1"}


def test_track_exclusion_is_logged_and_reversible(data_directory, client):
    original = open_run(data_directory / "dish").predictions
    cells = get_json(client.get("runs/dish/frames/9/overlay?position=A2"))["cells"]
    track_id = cells["track_id"][3]
    path = f"runs/dish/tracks/{track_id}/exclusion"
    assert "position" in get_error_detail(client.put(path, json={"excluded": True}), 400)

    get_json(client.put(f"{path}?position=A2", json={"excluded": True}))
    excluded = get_json(client.get("runs/dish/excluded-tracks"))["items"]
    assert excluded == [{"position": "A2", "track_id": track_id}]
    assert get_json(client.get(f"runs/dish/tracks/{track_id}?position=A2"))["prediction"] is None
    assert get_json(client.get("runs/dish/frames/9/overlay?position=A2"))["cells"]["excluded"][3]

    get_json(client.put(f"{path}?position=A2", json={"excluded": False}))
    run_analysis(data_directory / "dish")
    assert open_run(data_directory / "dish").predictions.equals(original)
    assert [
        annotation["excluded"] for annotation in get_json(client.get("runs/dish/marks"))["items"]
    ] == [True, False]


def test_curves_follow_dosing_annotation_and_its_reversal(data_directory, client):
    original = get_json(client.get("runs/table/curves"))
    assert get_json(client.put("runs/table/dosing", json={"time_s": 1500}))["dosed_at_s"] == 1500
    run_analysis(data_directory / "table")
    assert get_json(client.get("runs/table/curves")) != original
    assert get_json(client.put("runs/table/dosing", json={"time_s": None}))["dosed_at_s"] is None
    run_analysis(data_directory / "table")
    assert get_json(client.get("runs/table/curves")) == original


def test_invalid_annotations_are_rejected(client):
    conflicting_layout = {"positions": [{"name": "A1", "well": "A2", "condition": "other"}]}
    for path, body, status, expected_message in (
        ("dosing", {"time_s": 1e6}, 400, "run ends"),
        ("dosing", {"time_s": "now"}, 400, "not being recorded"),
        ("layout", conflicting_layout, 400, "differ in condition"),
        ("layout", {"positions": [{"name": "Z9"}]}, 404, "no position Z9"),
        ("well-exclusion", {"well": "Z9", "excluded": True}, 404, "no well"),
        ("model", {"model": "simulated"}, 400, "simulated cells"),
    ):
        assert expected_message in get_error_detail(
            client.put(f"runs/table/{path}", json=body), status
        )
    assert get_json(client.get("runs/table"))["marks"] == 0


def test_model_can_be_applied_to_completed_run(data_directory, client):
    (data_directory / "dish" / "model.cellsense").unlink()
    assert get_json(client.get("runs/dish"))["model"] is None
    assert get_json(client.put("runs/dish/model", json={"model": "simulated"}))["model"][
        "simulated"
    ]


def test_results_are_outdated_until_they_reflect_an_annotation(data_directory, client):
    status = get_json(
        client.put("runs/table/well-exclusion", json={"well": "A2", "excluded": True})
    )
    assert status["results_outdated"]
    run_analysis(data_directory / "table")
    wait_until(lambda: not get_json(client.get("runs/table"))["results_outdated"])
