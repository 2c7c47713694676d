import shutil

import pytest

from tests.serving import copy_open_run, create_client, get_error_detail, get_json


def get_run_states(client):
    return {run["id"]: run["state"] for run in get_json(client.get("runs"))["items"]}


def test_runs_are_listed_from_root_runs_subdirectory_or_single_run(data_directory, client):
    for name in ("table", "Übung 1 #2"):
        copy_open_run(data_directory / "table", data_directory / "runs" / name)
    assert get_run_states(client).keys() == {"dish", "table", "runs~table", "Übung 1 #2"}
    assert get_json(client.get("runs/Übung 1 %232"))["positions"] == 4
    assert get_run_states(create_client(data_directory / "dish")) == {"dish": "completed"}


def test_run_with_damaged_journal_is_served_from_its_recovery(data_directory, client):
    (data_directory / "table" / "journal.sqlite").write_bytes(b"damaged " * 600)
    assert get_run_states(client) == {"dish": "completed", "table": "completed"}


@pytest.mark.parametrize("file_name", ["run.json", "results.sqlite", "marks.sqlite"])
def test_damaged_run_is_listed_as_unreadable(data_directory, client, file_name):
    (data_directory / "table" / file_name).write_bytes(b"damaged " * 600)
    assert get_run_states(client) == {"dish": "completed", "table": "unreadable"}
    assert file_name in get_error_detail(client.get("runs/table"), 400)


def test_tracks_are_served_despite_damaged_model(data_directory, client):
    (data_directory / "dish" / "model.cellsense").write_bytes(b"damaged")
    assert "not a model" in get_json(client.get("runs/dish"))["problem"]
    assert get_json(client.get("runs/dish/tracks"))["items"]


def test_file_list_omits_runs_and_unrelated_files(data_directory, client):
    (data_directory / "day 1" / "A1").mkdir(parents=True)
    frame_names = (f"day 1/A1/t{frame}.tif" for frame in range(30))
    for name in (*frame_names, "day 1/film.AVI", "~$open.xlsx", ".hidden.csv", "notes.docx"):
        (data_directory / name).touch()
    files = {file["name"]: file["kind"] for file in get_json(client.get("files"))["items"]}
    videos = dict.fromkeys(["day 1/A1", "day 1/film.AVI"], "video")
    assert files == videos | dict.fromkeys(["cells.csv", "layout.csv"], "table")
    assert get_json(client.get("plate?file=layout.csv"))["total"] == 4


def test_request_cannot_reference_unlisted_path(data_directory, client):
    parent_directory = data_directory.parent
    copy_open_run(data_directory / "dish", parent_directory / "other")
    shutil.copyfile(data_directory / "layout.csv", parent_directory / "layout.csv")
    (parent_directory / "rig.cfg").touch()
    plans = [
        {"microscope": str(parent_directory / "rig.cfg")},
        {"microscope": "../rig.cfg"},
        {"model": "../../other/model.cellsense"},
        {"control_runs": ["../other"]},
        {"plate_map": str(parent_directory / "layout.csv")},
        {"replay": {"video": "../other/A1.ome.zarr"}},
    ]
    for plan in plans:
        body = {"name": "new", "plan": {"microscope": "demo"} | plan}
        assert get_error_detail(client.post("runs", json=body), 404)
    assert get_error_detail(client.get("plate?file=../layout.csv"), 404)
    assert get_error_detail(client.get("runs/%2E%2E/tracks"), 404)
    assert get_error_detail(
        client.post("analyses", json={"name": "new", "files": ["../other"]}), 404
    )
    assert not (data_directory / "new").exists()


@pytest.mark.parametrize("name", ["../up", "a\\b", "C:x", "CON", "nul.txt", "dot.", "DISH", "jobs"])
def test_new_name_must_be_unused_and_portable(client, name):
    body = {"name": name, "files": ["cells.csv"]}
    assert name.replace("\\", "\\\\") in get_error_detail(client.post("analyses", json=body), 400)
