import tempfile
from pathlib import Path

import numpy as np
import pytest
import yaozarrs
import zarr
from hypothesis import given
from hypothesis import strategies as st

from cellsense_live.core.errors import CellSenseError
from cellsense_live.store.frames import (
    DamagedFrameError,
    FrameExistsError,
    FrameHeader,
    FrameReader,
    FrameWriter,
    get_store_path,
    read_frame_header,
)


def make_writer(directory, name="A1", frames=3):
    return FrameWriter(directory, name, pixel_size_um=0.33, interval_s=60, frame_count=frames)


def make_noise(shape, dtype="uint8", seed=0):
    return (np.random.default_rng(seed).random(shape) * 250).astype(dtype)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", ">u2", "float32"])
def test_zarr_and_the_validator_accept_what_is_written(tmp_path, dtype):
    image = make_noise((601, 1100), dtype)
    make_writer(tmp_path).write(1, image, FrameHeader(time_s=61.5))

    yaozarrs.validate_zarr_store(tmp_path / "A1.ome.zarr")
    group = zarr.open_group(tmp_path / "A1.ome.zarr", mode="r")
    assert [group[level].shape for level in "012"] == [(3, 601, 1100), (3, 300, 550), (3, 150, 275)]
    np.testing.assert_array_equal(group["0"][1], image)
    means = image[:600].reshape(300, 2, 550, 2).mean(axis=(1, 3))
    np.testing.assert_allclose(group["1"][1], means, atol=0.51)
    np.testing.assert_array_equal(FrameReader(tmp_path, "A1").read(1, 2), group["2"][1])


@given(st.integers(1, 1100), st.integers(1, 600), st.lists(st.integers(0, 1200), min_size=4))
def test_any_region_equals_the_same_slice_of_the_image(height, width, edges):
    image, rows, columns = make_noise((height, width)), slice(*edges[:2]), slice(*edges[2:4])
    with tempfile.TemporaryDirectory() as directory:
        make_writer(Path(directory)).write(0, image)
        region = FrameReader(Path(directory), "A1").read(0, rows=rows, columns=columns)
    np.testing.assert_array_equal(region, image[rows, columns])


def test_a_reopened_store_keeps_its_frames_and_grows(tmp_path):
    make_writer(tmp_path).write(0, make_noise((20, 30)))
    make_writer(tmp_path, frames=5).write(7, make_noise((20, 30), seed=1))

    array = zarr.open_array(tmp_path / "A1.ome.zarr/0", mode="r")
    assert array.shape == (8, 20, 30)
    np.testing.assert_array_equal(
        array[[0, 7]], [make_noise((20, 30)), make_noise((20, 30), seed=1)]
    )


def test_damage_anywhere_in_a_file_is_detected_or_harmless(tmp_path):
    image = make_noise((16, 16))
    make_writer(tmp_path).write(0, image)
    shard = tmp_path / "A1.ome.zarr/0/c.0.0.0"
    content, reader, detected_count = shard.read_bytes(), FrameReader(tmp_path, "A1"), 0
    for offset in range(len(content)):
        for damaged in (
            content[:offset],
            content[:offset] + bytes([content[offset] ^ 0x44]) + content[offset + 1 :],
        ):
            shard.write_bytes(damaged)
            try:
                np.testing.assert_array_equal(reader.read(0), image)
            except DamagedFrameError:
                detected_count += 1
    assert detected_count >= 2 * len(content) - 2


def test_a_stored_frame_is_never_replaced(tmp_path):
    image, header = make_noise((8, 8)), FrameHeader(time_s=0.1 + 0.2, z_um=-3)
    make_writer(tmp_path).write(0, image, header)
    shard = tmp_path / "A1.ome.zarr/0/c.0.0.0"
    expected = shard.read_bytes(), shard.stat().st_mtime_ns

    writer = make_writer(tmp_path, frames=0)
    writer.write(0, image, FrameHeader(time_s=9))
    writer.clean_up_write(0)
    with pytest.raises(FrameExistsError, match="never overwritten"):
        writer.write(0, make_noise((8, 8), seed=1))
    assert (shard.read_bytes(), shard.stat().st_mtime_ns) == expected
    assert read_frame_header(writer.path, 0) == header
    assert FrameReader(tmp_path, "A1").frame_count == 3

    shard.write_bytes(expected[0][:-9])
    with pytest.raises(FrameExistsError):
        writer.write(0, image)
    assert read_frame_header(writer.path, 0) == header


def test_lost_metadata_is_not_replaced_by_that_of_another_shape(tmp_path):
    make_writer(tmp_path).write(0, make_noise((8, 8)))
    (tmp_path / "A1.ome.zarr/zarr.json").unlink()
    with pytest.raises(CellSenseError, match="one shape and type"):
        make_writer(tmp_path).write(1, make_noise((9, 9)))
    yaozarrs.validate_zarr_store(tmp_path / "A1.ome.zarr")
    for name in ("zarr.json", "0/zarr.json"):
        (tmp_path / "A1.ome.zarr" / name).unlink()
    with pytest.raises(DamagedFrameError):
        make_writer(tmp_path)


def test_clean_up_completes_a_stored_frame_and_clears_an_incomplete_one(tmp_path):
    writer = make_writer(tmp_path)
    writer.write(0, make_noise((8, 8)))
    expected = FrameReader(tmp_path, "A1").read(0, 1)
    (writer.path / "1/c.0.0.0").rename(writer.path / "1/c.1.0.0")
    (writer.path / "0/c.1.0.0.1234abcd.part").write_bytes(b"partial")
    for frame in (0, 1):
        writer.clean_up_write(frame)
    np.testing.assert_array_equal(FrameReader(tmp_path, "A1").read(0, 1), expected)
    assert not list(writer.path.glob("*/c.1.*"))


def test_an_unwritten_frame_is_not_read_as_black(tmp_path):
    make_writer(tmp_path).write(0, make_noise((8, 8)))
    with pytest.raises(DamagedFrameError, match="Frame 1 of position A1"):
        FrameReader(tmp_path, "A1").read(1)


def test_a_frame_of_another_size_is_refused(tmp_path):
    make_writer(tmp_path).write(0, make_noise((8, 8)))
    with pytest.raises(CellSenseError, match="8 x 8 uint8, and this one is 8 x 9 uint8"):
        make_writer(tmp_path).write(1, make_noise((8, 9)))


def test_names_make_safe_and_distinct_directories_on_windows(tmp_path):
    names = ["A1", "a1", "A1.", "A1 ", "../A1", "a/b", "a\\b", "a:b", "CON", "nul", "µ", "é" * 200]
    paths = [get_store_path(tmp_path, name) for name in names]
    assert len({path.name.lower() for path in paths}) == len(names)
    for path in paths:
        assert path.parent == tmp_path
        assert len(path.name) <= 60
        assert not set(path.name) & set('<>:"/\\|?* ')
        assert path.name.split(".")[0].upper() not in ("CON", "NUL")


def test_a_rename_that_a_virus_scanner_blocks_is_tried_again(tmp_path, monkeypatch):
    replace, errors = Path.replace, [PermissionError()] * 2

    def replace_unreliably(self, target):
        if errors:
            raise errors.pop()
        return replace(self, target)

    monkeypatch.setattr(Path, "replace", replace_unreliably)
    make_writer(tmp_path).write(0, make_noise((8, 8)))
    np.testing.assert_array_equal(FrameReader(tmp_path, "A1").read(0), make_noise((8, 8)))
