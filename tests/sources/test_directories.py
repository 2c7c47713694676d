import uuid

import numpy as np
import pytest
import tifffile
from PIL import Image

from cellsense_live.core.errors import CellSenseError
from cellsense_live.sources.stack import UnreadableFrameError
from cellsense_live.sources.video import open_video


@pytest.fixture
def read_sequences(tmp_path):
    """Write images whose pixels equal their index in `names`; return each video's indices."""

    def read_sequences(names, **options):
        for index, name in enumerate(names):
            (tmp_path / "cells" / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(np.full((6, 8), index, np.uint8)).save(tmp_path / "cells" / name)
        return {
            video.name: [
                None if frame in video.missing_frames else int(video.read_frame(frame)[0, 0])
                for frame in range(len(video))
            ]
            for video in open_video(tmp_path / "cells", **options)
        }

    return read_sequences


@pytest.mark.parametrize(
    "pattern",
    [
        *("{}.png", "frame{}.tif", "img_{:04}.TIF", "exp 3 ({}).jpg", "A{:03}.png", "A1_{}.png"),
        *("20180101ef002xy01t{:02}.tif", "img_{:09}_Default_000.tif", "well B2 v1.5 {}.tiff"),
        *("img_channel000_position000_time{:09}_z000.tif", "Image_{0}_{0}.png"),
        *("dish_00d{:02}h00m.tif", "scan_2024-03-01_{:02}-00-00.png", "C2C12_{}.png"),
        *("cells_c{:03}.png", "frames/{}.png"),
    ],
)
def test_frames_are_sorted_naturally(read_sequences, pattern):
    names = [pattern.format(number) for number in range(1, 13)]
    assert read_sequences(names) == {"cells": list(range(12))}


@pytest.mark.parametrize(
    "pattern",
    [
        *("xy{p:02}t{t:02}.tif", "t{t}_pos{p}.png", "A{p}_{t:03}.png", "Pos{p}/img_{t:03}.tif"),
        *("exp_w1Phase_s{p}_t{t}.TIF", "dish{p}-{t}.png", "movie_{p}_{t}.png", "{t:03}_B{p}.png"),
        *("img_channel000_position{p:03}_time{t:09}_z000.tif", "VID1_B2_{p}_00d0{t}h00m.tif"),
        *("r02c0{p}f01p01-ch1sk{t}fk1fl1.tiff", "C0{p}_t{t}.png"),
    ],
)
def test_positions_are_not_interleaved(read_sequences, pattern):
    names = [pattern.format(p=p, t=t) for p in (1, 2) for t in range(1, 6)]
    assert list(read_sequences(names).values()) == [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9]]


def test_positions_named_by_words_are_separate(read_sequences):
    names = [f"{word}_{t}.png" for word in ("control", "drug") for t in range(3)]
    assert read_sequences(names) == {"control": [0, 1, 2], "drug": [3, 4, 5]}


@pytest.mark.parametrize(
    ("pattern", "channels"),
    [
        ("t{t}_{c}.png", ("ch1", "ch2")),
        ("{c}_{t}.tif", ("BF", "GFP")),
        ("{c}/{t}.png", ("frames", "labels")),
    ],
)
def test_multiple_channels_require_channel_option(read_sequences, pattern, channels):
    names = [pattern.format(c=c, t=t) for c in channels for t in range(3)]
    with pytest.raises(CellSenseError, match="--channel"):
        read_sequences(names)
    assert read_sequences(names, channel=channels[1]) == {"cells": [3, 4, 5]}


def test_multiple_z_planes_require_z_option(read_sequences):
    names = [f"t{t}_z{z}.png" for z in (1, 2) for t in range(3)]
    with pytest.raises(CellSenseError, match="--z"):
        read_sequences(names)
    assert read_sequences(names, z=2) == {"cells": [3, 4, 5]}


def test_two_unlabelled_counters_require_time_axis_option(read_sequences):
    names = [f"{t}_{p}.png" for p in (1, 2) for t in range(5)]
    with pytest.raises(CellSenseError, match="--time-axis"):
        read_sequences(names)
    assert list(read_sequences(names, time_axis="1").values()) == [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9]]


def test_missing_frame_number_is_gap(read_sequences):
    assert read_sequences(["t1.png", "t2.png", "t5.png"]) == {"cells": [0, 1, None, None, 2]}


def test_missing_first_frame_preserves_alignment_between_positions(read_sequences):
    names = ["A1_t0.png", "A1_t1.png", "A1_t2.png", "A2_t1.png", "A2_t2.png"]
    assert read_sequences(names) == {"A1": [0, 1, 2], "A2": [None, 3, 4]}


@pytest.mark.parametrize("numbers", [(1, 2, 3, 4, 5, 6), (1, 3, 5, 2, 4, 6)])
def test_counter_shared_by_positions_creates_no_gaps(read_sequences, numbers):
    names = [f"{well}_{n}.png" for well, n in zip(["A1"] * 3 + ["A2"] * 3, numbers, strict=True)]
    assert read_sequences(names) == {"A1": [0, 1, 2], "A2": [3, 4, 5]}


def test_short_position_is_not_dropped(read_sequences):
    names = [f"A1_t{t}.png" for t in range(8)] + ["B1_t0.png", "B1_t1.png"]
    assert read_sequences(names)["B1"] == [8, 9]


def test_frame_with_different_suffix_or_case_is_included(read_sequences):
    names = [f"t{t}.tif" for t in range(6)] + ["t6.tiff", "T7.TIF", "t8.png"]
    assert read_sequences(names) == {"cells": list(range(9))}


def test_unrelated_files_are_ignored(read_sequences, tmp_path):
    (tmp_path / "cells").mkdir()
    for unrelated_name in ("Thumbs.db", "._t1.png", "notes.txt", "montage.avi"):
        (tmp_path / "cells" / unrelated_name).write_bytes(b"\0\5")
    names = [f"t{t}.png" for t in range(7)] + ["overview.png", "t3 - Copy.png", "t2_thumb.png"]
    assert read_sequences(names) == {"cells": list(range(7))}


def test_corrupt_or_wrong_size_frame_does_not_affect_others(read_sequences, tmp_path):
    read_sequences([f"t{t}.png" for t in range(5)])
    (tmp_path / "cells/t2.png").write_bytes(b"")
    Image.new("L", (3, 3)).save(tmp_path / "cells/t3.png")
    (video,) = open_video(tmp_path / "cells")
    assert video.read_frame(1)[0, 0] == 1
    for frame in (2, 3):
        with pytest.raises(UnreadableFrameError):
            video.read_frame(frame)
    assert video.read_frame(4)[0, 0] == 4


def test_timestamps_are_parsed_from_names(read_sequences, tmp_path):
    read_sequences([f"B2_00d00h{minute:02}m.png" for minute in (0, 10, 20, 40, 50)])
    (video,) = open_video(tmp_path / "cells")
    assert (video.interval_s, video.missing_frames, video.get_time_s(5)) == (600, {3}, 3000)


def test_mask_values_are_preserved(tmp_path):
    mask = np.arange(48, dtype=np.uint16).reshape(6, 8)
    coloured = Image.fromarray(mask.astype(np.uint8)).convert("P")
    coloured.putpalette(np.random.default_rng(0).integers(0, 256, 768).tolist())
    coloured.save(tmp_path / "0.png")
    Image.fromarray(mask * 1000).save(tmp_path / "1.png")
    (video,) = open_video(tmp_path)
    np.testing.assert_array_equal([video.read_frame(0), video.read_frame(1)], [mask, mask * 1000])


def test_directory_of_stacks_has_one_position_per_file(tmp_path):
    for value, name in enumerate(("A2", "A10")):
        tifffile.imwrite(tmp_path / f"{name}.tif", np.full((5, 6, 8), value, np.uint8))
    actual = [(video.name, len(video), video.read_frame(4)[0, 0]) for video in open_video(tmp_path)]
    assert actual == [("A2", 5, 0), ("A10", 5, 1)]


def test_empty_directory_error_lists_supported_suffixes(tmp_path):
    with pytest.raises(CellSenseError, match=r"no images.*\.tif"):
        open_video(tmp_path)


def test_real_image_directories(data):
    for name, frames, dtype in [
        ("t98g-phase-video", 37, "uint16"),
        ("c2c12-phase-video", 10, "uint8"),
    ]:
        (video,) = open_video(data / name)
        assert (len(video), video.read_frame(0).dtype, video.pixel_size_um) == (frames, dtype, None)


@pytest.mark.parametrize(
    "names",
    [
        [f"s{site}.png" for site in range(1, 6)],
        [f"plate_B{column:02}.png" for column in range(1, 6)],
        [f"Pos{site}/image.png" for site in range(5)],
        [f"img_{number}_{t:03}.png" for number in (1, 2) for t in range(5)],
        [f"t{t}_plane{plane}.png" for plane in (1, 2) for t in range(5)],
    ],
    ids=lambda names: names[0],
)
def test_ambiguous_number_requires_time_axis_option(read_sequences, names):
    with pytest.raises(CellSenseError, match="--time-axis"):
        read_sequences(names)


def test_guid_is_neither_time_nor_position(read_sequences):
    names = [f"scan_t{t}_{uuid.uuid5(uuid.NAMESPACE_OID, str(t))}.png" for t in range(5)]
    assert read_sequences(names) == {"cells": list(range(5))}
