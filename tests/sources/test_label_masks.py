import numpy as np
import pytest
from PIL import Image

from cellsense_live import analyze_files, open_run
from cellsense_live.core.errors import CellSenseError
from cellsense_live.sources.label_masks import is_intensity_image, match_masks, open_masks
from cellsense_live.sources.video import open_video

CALIBRATION = {"pixel_size_um": 1, "interval_s": 60, "cell_diameter_um": 17}


def write_directory(directory, mask_suffix, frame_count=8):
    """Write noisy images of three cells, each with a mask that also has a single-pixel label."""
    (directory / "masks").mkdir(parents=True)
    labels = np.zeros((64, 64), np.uint16)
    labels[5:20, 5:20], labels[35:50, 35:50], labels[5:20, 40:55], labels[60, 2] = 1, 2, 3, 4
    for t in range(frame_count):
        image = np.random.default_rng(t).integers(90, 160, (64, 64), np.uint8)
        image[labels > 0] += 90
        Image.fromarray(image).save(directory / f"t{t}.tif")
        Image.fromarray(image).save(directory / f"t{t}_cp_output.png")
        (directory / f"t{t}_seg.npy").write_bytes(b"not to be loaded")
        if mask_suffix:
            Image.fromarray(labels).save(directory / mask_suffix.format(f"t{t}"))
    return directory


@pytest.mark.parametrize("name", ["{}_cp_masks.png", "{}_masks.tif", "masks/{}_cp_masks.png"])
def test_masks_beside_images_are_separated(tmp_path, name):
    directory = write_directory(tmp_path, name)
    videos, masks = open_video(directory), open_masks(directory)
    assert match_masks(videos, masks) == [0]
    assert (videos[0].read_frame(3).min(), masks[0].read_frame(3).max()) == (90, 4)


def test_cellpose_directory_is_analysed_with_its_masks(tmp_path):
    directory = write_directory(tmp_path / "cells", "{}_cp_masks.png")
    tracks = open_run(analyze_files(directory, tmp_path / "run", **CALIBRATION)).tracks
    assert tracks.groupby("track_id").size().tolist() == [8, 8, 8]


@pytest.mark.parametrize("name", ["", "t0_seg.npy"])
def test_pickled_masks_are_rejected(tmp_path, name):
    with pytest.raises(CellSenseError, match="--save_png"):
        open_masks(write_directory(tmp_path, None) / name)


def test_images_are_rejected_as_masks(tmp_path):
    videos = open_video(write_directory(tmp_path, None))
    with pytest.raises(CellSenseError, match="not a label mask"):
        match_masks(videos, videos)


def test_missing_last_mask_is_rejected(tmp_path):
    (write_directory(tmp_path, "{}_cp_masks.png") / "t7_cp_masks.png").unlink()
    with pytest.raises(CellSenseError, match="one mask for each frame"):
        match_masks(open_video(tmp_path), open_masks(tmp_path))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("t98g-phase-video", True),
        ("hsc-brightfield-video", True),
        ("mdamb231-qpi-video/frames", True),
        ("mdamb231-qpi-video/labels", False),
        ("t98g-reference-masks", False),
    ],
)
def test_real_images_and_masks_are_distinguished(data, name, expected):
    assert is_intensity_image(open_video(data / name)[0].read_frame(0)) == expected
