import numpy as np
import pytest
import tifffile

from cellsense_api.service import uploads
from cellsense_api.service.app import MAX_BODY_BYTES
from tests.serving import create_client, get_error_detail, get_json


@pytest.fixture
def client(tmp_path):
    return create_client(tmp_path)


def upload_file(client, name, content=b"content"):
    return client.put("uploads", params={"name": name}, content=content)


def test_upload_exceeds_body_limit_and_never_replaces_a_file(tmp_path, client):
    name, content = "Tag 1/5 µM #2 [B].tif", bytes(MAX_BODY_BYTES + 1)
    for _ in range(2):
        assert get_json(upload_file(client, name, content))["name"] == f"uploads/{name}"
    assert "uploaded before" in get_error_detail(upload_file(client, name), 400)
    (path,) = (tmp_path / "uploads" / "Tag 1").iterdir()
    assert path.read_bytes() == content
    assert client.post("plate", content=content).status_code == 413


@pytest.mark.parametrize(
    "name",
    ["../a.csv", "/a.csv", "a\\b.csv", "C:a.csv", "NUL.csv", "rig.cfg", "run.json", "a/b/c/d.tif"],
)
def test_invalid_upload_name_writes_nothing(tmp_path, client, name):
    assert get_error_detail(upload_file(client, name), 400)
    assert not list(tmp_path.iterdir())


def test_upload_leaves_disk_reserve(client, monkeypatch):
    monkeypatch.setattr(uploads, "DISK_RESERVE_BYTES", 10**18)
    assert "reserve" in get_error_detail(upload_file(client, "a.csv"), 400)


def test_short_directory_of_frames_is_one_video_with_a_preview(tmp_path, client):
    for directory, shape in (("frames", (32, 32)), ("stacks", (5, 32, 32))):
        (tmp_path / directory).mkdir()
        for index in range(3):
            tifffile.imwrite(tmp_path / directory / f"t{index}.tif", np.ones(shape, np.uint8))
    names = [file["name"] for file in get_json(client.get("files"))["items"]]
    assert names == ["frames", "stacks", "stacks/t0.tif", "stacks/t1.tif", "stacks/t2.tif"]
    preview = get_json(client.post("file-previews", json={"file": "frames"}))
    assert [position["frame_count"] for position in preview["positions"]] == [3]
    assert preview["thumbnail"].startswith("data:image/jpeg")
