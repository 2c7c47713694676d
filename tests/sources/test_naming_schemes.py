import uuid
from itertools import product

import numpy as np
import pytest
import tifffile

from cellsense_live.core.errors import CellSenseError
from cellsense_live.sources.preview import describe_input, read_preview_frame
from cellsense_live.sources.video import open_video

# Columns 2 and 3 of row B; sites, channels and z planes 1 and 2; time points 1 to 3.
PATTERNS = {
    "incucyte elapsed": "VID7_{dye}_B{column}_{site}_00d0{t}h00m.tif",
    "incucyte date": "{dye}/my plate_B{column}_{site}_2024y03m0{t}d_14h30m.tif",
    "cytation": "B{column}_02_{c}_{site}Z{z}_{name}_00{t}.tif",
    "cytation stitched": "B{column}_-1_{c}_{site}_Stitched[{name}]_00{t}.tif",
    "cytation 5": "B{column}_02_SP{site}Z{z}_C{c}_{name}_T00{t}.tif",
    "operetta": "Images/r02c0{column}f0{site}p0{z}-ch{c}sk{t}fk1fl1.tiff",
    "harmony 5": "images/r02c0{column}/r02c0{column}f0{site}p0{z}-ch0{c}t0{t}.tiff",
    "columbus": "00200{column}-{site}-00{t}00{z}00{c}.tif",
    "imagexpress": "TimePoint_{t}/ZStep_{z}/Exp 1_B0{column}_s{site}_w{c}{guid}.TIF",
    "imagexpress hcs.ai": "timepoint{t}/exp_t{t}_B0{column}_s{site}_w{c}_z{z}.tif",
    "scanr": "data/B{column}--W0001{column}--P0000{site}--Z0000{z}--T0000{t}--{name}.tif",
    "micro-manager 1.4": "B{column}-Site_{site}/img_00000000{t}_{name}_00{z}.tif",
    "micro-manager 2": (
        "B{column}-Site_{site}/img_channel00{c}_position0{column}{site}_time00000000{t}_z00{z}.tif"
    ),
}


def write_image(path, value, page_count=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    pages = np.arange(page_count, dtype=np.uint16)[:, None, None] + np.full((4, 6), value, "u2")
    tifffile.imwrite(path, pages.squeeze(), metadata=None, photometric="minisblack")


def write_plate(directory, pattern, columns=(2, 3), sites=(1, 2), times=(1, 2, 3)):
    """Write images whose value has the digits column, site, channel, z and time."""
    planes = (1, 2) if "{z}" in pattern else (2,)
    for column, site, c, z, t in product(columns, sites, (1, 2), planes, times):
        value = int(f"{column}{site}{c}{z}{t}")
        names = {"name": ("Bright Field", "Cy5 647")[c - 1], "dye": ("Green", "Phase")[c - 1]}
        guid = str(uuid.uuid5(uuid.NAMESPACE_OID, str(value))).upper()
        name = pattern.format(column=column, site=site, c=c, z=z, t=t, guid=guid, **names)
        write_image(directory / name, value)


def read_values(directory, **options):
    return [
        (video.well, [int(video.read_frame(frame)[0, 0]) for frame in range(len(video))])
        for video in open_video(directory, **options)
    ]


@pytest.mark.parametrize("scheme", PATTERNS)
def test_scheme_separates_all_axes(tmp_path, scheme):
    write_plate(tmp_path, PATTERNS[scheme])
    z_count = 1 + ("{z}" in PATTERNS[scheme])
    assert read_values(tmp_path, channel=2, z=z_count) == [
        (f"B{column}", [int(f"{column}{site}22{t}") for t in (1, 2, 3)])
        for column, site in product((2, 3), (1, 2))
    ]
    description = describe_input(tmp_path)
    assert (len(description.channel_names), description.z_count) == (2, z_count)
    assert [position.frame_count for position in description.positions] == [3] * 4
    assert read_preview_frame(tmp_path, channel=2, z=z_count)[0, 0] == 21221


@pytest.mark.parametrize("scheme", PATTERNS)
def test_single_position_has_its_well(tmp_path, scheme):
    write_plate(tmp_path, PATTERNS[scheme], columns=[3], sites=[1], times=(1, 2))
    assert [video.well for video in open_video(tmp_path, channel=1, z=1)] == ["B3"]


@pytest.mark.parametrize("scheme", PATTERNS)
def test_sites_of_one_time_point_are_not_frames(tmp_path, scheme):
    write_plate(tmp_path, PATTERNS[scheme], columns=[3], sites=(1, 2, 3), times=[1])
    with pytest.raises(CellSenseError, match="one time point"):
        open_video(tmp_path, channel=1, z=1)


@pytest.mark.parametrize("channel", ["Cy5 647", "w2", "w2Cy5 647", 2])
def test_metamorph_wavelengths_z_stacks_and_stage_labels(tmp_path, channel):
    for (c, name), site, t in product(enumerate(("BF", "Cy5 647"), 1), (1, 2), (1, 2)):
        write_image(tmp_path / f"day 1_w{c}{name}_s{site}_t{t}.TIF", int(f"{c}{site}{t}0"), 2)
    (tmp_path / "day 1.nd").write_text('"DoStage", TRUE\n"Stage1", "B02_1"\n"Stage2", "C02_1"\n')
    assert read_values(tmp_path, channel=channel, z=2) == [
        ("B2", [2111, 2121]),
        ("C2", [2211, 2221]),
    ]


def test_micro_manager_channel_names(tmp_path):
    for c, t in product((0, 1), (0, 1)):
        write_image(tmp_path / f"Default/img_channel00{c}_position000_time00000000{t}_z000.tif", c)
    (tmp_path / "Default/metadata.txt").write_text('{"Summary": {"ChNames": [\n"Phase",\n"GFP"\n],')
    assert describe_input(tmp_path).channel_names == ("Phase", "GFP")
    assert read_values(tmp_path, channel="GFP") == [(None, [1, 1])]


def test_imagexpress_projection_is_not_a_z_plane(tmp_path):
    for t, (subdirectory, value) in product((1, 2), (("", 9), ("ZStep_1/", 1), ("ZStep_2/", 2))):
        write_image(tmp_path / f"TimePoint_{t}/{subdirectory}plate_AF48.TIF", value)
    assert read_values(tmp_path, z=1) == [("AF48", [1, 1])]


def test_cytation_read_steps_are_not_merged(tmp_path):
    for step, t in product((2, 3), (1, 2)):
        write_image(tmp_path / f"B2_0{step}_1_1_Bright Field_00{t}.tif", step)
    assert read_values(tmp_path, channel="03_1_Bright Field") == [("B2", [3, 3])]


def test_plates_with_same_wells_are_distinct(tmp_path):
    for plate, t in product((1, 2), (1, 2)):
        write_image(tmp_path / f"VID{plate}_B2_1_00d0{t}h00m.tif", plate)
    assert read_values(tmp_path) == [("VID1_B2", [1, 1]), ("VID2_B2", [2, 2])]


def test_incucyte_prefix_that_may_be_a_channel_is_rejected(tmp_path):
    for prefix, t in product(("nuclei", "cells"), (1, 2)):
        write_image(tmp_path / f"{prefix}_B2_1_00d0{t}h00m.tif", 1)
    with pytest.raises(CellSenseError, match="plates or channels"):
        open_video(tmp_path)


def test_real_incucyte_well_and_interval(data):
    description = describe_input(data / "nuli1-scratch-video")
    (position,) = description.positions
    assert (position.well, position.frame_count, description.interval_s) == ("E4", 12, 3600)


def test_table_description(tmp_path):
    (tmp_path / "t.csv").write_text("well,track_id,frame,x,y\nB2,1,0,1,1\nB2,2,4,1,1\n")
    (position,) = describe_input(tmp_path / "t.csv").positions
    assert (position.well, position.frame_count, position.track_count) == ("B2", 5, 2)
