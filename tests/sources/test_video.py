from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
import tifffile
import zarr

from cellsense_live.core.errors import CellSenseError
from cellsense_live.sources.stack import UnreadableFrameError
from cellsense_live.sources.video import open_video
from cellsense_live.store.frames import FrameWriter, get_store_path


def make_random_stack(*shape, dtype=np.uint16):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (*shape, 12, 16), dtype)


def read_all_frames(video):
    return np.array([video.read_frame(frame) for frame in range(len(video))])


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32])
@pytest.mark.parametrize(
    "options",
    [{}, {"compression": "lzw"}, {"byteorder": ">"}, {"metadata": None}, {"bigtiff": True}],
)
def test_stack_values_are_exact(tmp_path, dtype, options):
    stack = make_random_stack(5, dtype=dtype)
    tifffile.imwrite(tmp_path / "cells.tif", stack, **options)
    (video,) = open_video(tmp_path / "cells.tif")
    assert video.name == "cells"
    assert video.read_frame(0).dtype == dtype
    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_array_equal(list(pool.map(video.read_frame, range(5))), stack)


def test_stack_written_page_by_page_is_one_video(tmp_path):
    for image in make_random_stack(5):
        tifffile.imwrite(tmp_path / "a.tif", image, append=True)
    np.testing.assert_array_equal(
        read_all_frames(*open_video(tmp_path / "a.tif")), make_random_stack(5)
    )


@pytest.mark.parametrize("frames", [3, 4])
def test_short_stack_saved_as_colour_planes_is_not_blended(tmp_path, frames):
    tifffile.imwrite(
        tmp_path / "a.tif", make_random_stack(frames), photometric="rgb", planarconfig="separate"
    )
    np.testing.assert_array_equal(
        read_all_frames(*open_video(tmp_path / "a.tif")), make_random_stack(frames)
    )


def test_grey_rgb_is_exact_and_colour_channel_is_selectable(tmp_path):
    grey = make_random_stack(5, dtype=np.uint8)
    tifffile.imwrite(tmp_path / "grey.tif", np.stack([grey] * 3, -1), photometric="rgb")
    tifffile.imwrite(tmp_path / "rgb.tif", np.stack([~grey, grey, ~grey], -1), photometric="rgb")
    np.testing.assert_array_equal(read_all_frames(*open_video(tmp_path / "grey.tif")), grey)
    np.testing.assert_array_equal(
        read_all_frames(*open_video(tmp_path / "rgb.tif", channel="green")), grey
    )


def test_hyperstack_requires_channel_and_z_and_options_override_calibration(tmp_path):
    path, stack = tmp_path / "h.tif", make_random_stack(4, 3, 2)
    metadata = {"axes": "TZCYX", "unit": "um", "finterval": 2, "tunit": "min", "fps": 7}
    tifffile.imwrite(path, stack, imagej=True, resolution=(2, 2), metadata=metadata)
    with pytest.raises(CellSenseError, match="--channel"):
        open_video(path)
    with pytest.raises(CellSenseError, match="--z"):
        open_video(path, channel=2)
    (video,) = open_video(path, channel=2, z=3)
    np.testing.assert_array_equal(read_all_frames(video), stack[:, 2, 1])
    assert video.get_calibration() == (0.5, 120)
    (video,) = open_video(path, channel=1, z=1, pixel_size_um=0.3, interval_s=10)
    assert (video.get_calibration(), video.get_time_s(3)) == ((0.3, 10), 30)


def test_plain_imagej_slices_are_time_but_z_stack_requires_time_axis(tmp_path):
    tifffile.imwrite(
        tmp_path / "t.tif", make_random_stack(5), imagej=True, metadata={"axes": "ZYX"}
    )
    assert len(*open_video(tmp_path / "t.tif")) == 5
    metadata = {"axes": "ZYX", "spacing": 2.5}
    tifffile.imwrite(tmp_path / "z.tif", make_random_stack(5), imagej=True, metadata=metadata)
    with pytest.raises(CellSenseError, match="--time-axis z"):
        open_video(tmp_path / "z.tif")
    assert len(*open_video(tmp_path / "z.tif", time_axis="z")) == 5


def test_time_saved_as_channels_requires_time_axis(tmp_path):
    tifffile.imwrite(tmp_path / "c.tif", make_random_stack(5), imagej=True)
    with pytest.raises(CellSenseError, match="--time-axis c"):
        open_video(tmp_path / "c.tif")
    np.testing.assert_array_equal(
        read_all_frames(*open_video(tmp_path / "c.tif", time_axis="c")), make_random_stack(5)
    )


def test_ome_positions_with_named_channels_and_timestamps(tmp_path):
    path, stacks = tmp_path / "plate.ome.tif", make_random_stack(2, 3, 2)
    with tifffile.TiffWriter(path) as writer:
        for name, stack in zip(("B2", "B3"), stacks, strict=True):
            metadata = {
                "axes": "TCYX",
                "Name": name,
                "PhysicalSizeX": 650,
                "PhysicalSizeXUnit": "nm",
            }
            metadata |= {"Channel": {"Name": ["GFP", "Phase"]}}
            writer.write(stack, metadata=metadata | {"Plane": {"DeltaT": [5, 6, 65, 66, 131, 132]}})
    first, second = open_video(path, channel="phase")
    assert (first.name, second.name, second.pixel_size_um) == ("B2", "B3", 0.65)
    assert [second.get_time_s(frame) for frame in range(3)] == [0, 60, 126]
    np.testing.assert_array_equal(read_all_frames(second), stacks[1, :, 1])


def test_unknown_axes_are_rejected(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", make_random_stack(5, 2), photometric="minisblack")
    with pytest.raises(CellSenseError, match="which axis is time"):
        open_video(tmp_path / "a.tif")


@pytest.mark.parametrize("options", [{}, {"imagej": True}, {"ome": True}])
def test_truncated_stack_is_rejected(tmp_path, options):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, make_random_stack(20), metadata={"axes": "TYX"}, **options)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(CellSenseError, match=r"a\.tif"):
        read_all_frames(*open_video(path))


@pytest.mark.parametrize("name", ["a.tif", "a.mp4", "a.nd2", "a.czi", "a.png", "a.docx"])
@pytest.mark.parametrize("content", [b"", b"not an image" * 50], ids=["empty", "text"])
def test_corrupt_file_error_names_file(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(CellSenseError, match=name):
        read_all_frames(*open_video(tmp_path / name))


@pytest.mark.parametrize(("name", "codec"), [("a.avi", "MJPG"), ("zellé 1.mp4", "mp4v")])
def test_movie_supports_random_access_and_ignores_frame_rate(tmp_path, name, codec):
    writer = cv2.VideoWriter(str(tmp_path / name), cv2.VideoWriter.fourcc(*codec), 25, (32, 32))
    for frame in range(10):
        writer.write(np.full((32, 32, 3), 20 * frame + 20, np.uint8))
    writer.release()
    (video,) = open_video(tmp_path / name)
    assert (len(video), video.interval_s) == (10, None)
    assert [round(video.read_frame(frame).mean() / 20) - 1 for frame in (7, 2, 9, 9)] == [
        7,
        2,
        9,
        9,
    ]


def test_frame_store_round_trip_with_unwritten_frame(tmp_path):
    writer = FrameWriter(tmp_path, "A1", pixel_size_um=0.33, interval_s=60, frame_count=3)
    for frame in (0, 2):
        writer.write(frame, make_random_stack(3)[frame])
    (video,) = open_video(get_store_path(tmp_path, "A1"))
    assert (video.name, video.missing_frames, video.get_calibration()) == ("A1", {1}, (0.33, 60))
    np.testing.assert_array_equal(video.read_frame(2), make_random_stack(3)[2])
    with pytest.raises(UnreadableFrameError):
        video.read_frame(1)


def test_ome_zarr_0_4_plate(tmp_path):
    root, stacks = zarr.open_group(tmp_path / "p.zarr", zarr_format=2), make_random_stack(2, 3, 2)
    axes = [{"name": "t", "type": "time", "unit": "minute"}, {"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "micrometer"} for name in "yx"]
    level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [2, 1, 3, 3]}]}
    for well, stack in zip(("B/2", "B/10"), stacks, strict=True):
        image = root.create_group(f"{well}/0")
        image.attrs["multiscales"] = [{"version": "0.4", "axes": axes, "datasets": [level]}]
        image.create_array("0", data=stack, chunks=(1, 1, 12, 16))
    videos = open_video(tmp_path / "p.zarr", channel=2)
    assert [(v.name, *v.get_calibration()) for v in videos] == [("B2_0", 3, 120), ("B10_0", 3, 120)]
    np.testing.assert_array_equal(read_all_frames(videos[1]), stacks[1, :, 1])


def test_czi_scenes_and_channels(tmp_path):
    czi = pytest.importorskip("pylibCZIrw.czi", reason="It has no wheels for Python 3.14.")
    path, stacks = tmp_path / "a.czi", make_random_stack(2, 3, 2)
    with czi.create_czi(str(path)) as file:
        for scene, t, c in np.ndindex(2, 3, 2):
            location = {"location": (100 * scene, 0), "plane": {"T": t, "C": c}, "scene": scene}
            file.write(stacks[scene, t, c, ..., None], **location)
        file.write_metadata(channel_names={0: "DAPI", 1: "DIC"}, scale_x=4e-7, scale_y=4e-7)
    videos = open_video(path, channel="DIC")
    assert [video.pixel_size_um for video in videos] == [0.4, 0.4]
    np.testing.assert_array_equal([read_all_frames(video) for video in videos], stacks[:, :, 1])


def test_real_nd2(data):
    import nd2

    path = data / "formats/cluster.nd2"
    (video,) = open_video(path, channel=2, z=4)
    np.testing.assert_array_equal(read_all_frames(video), nd2.imread(path)[:, 3, 1])
    assert video.get_calibration() == pytest.approx((0.1678, 10.65), rel=1e-3)


def test_real_micro_manager_positions(data):
    path = data / "formats/181003_multi_pos_time_course_1_MMStack.ome.tif"
    videos = open_video(path)
    assert len({video.name for video in videos}) == 2
    assert [video.get_calibration() for video in videos] == [(5.2304, 5)] * 2
    for series_index, video in enumerate(videos):
        expected = tifffile.imread(path, series=series_index, is_mmstack=False)
        np.testing.assert_array_equal(read_all_frames(video), expected)


def test_dpi_is_not_used_as_pixel_size(data):
    (video,) = open_video(data / "formats/imagej_96dpi.tif", interval_s=60)
    with pytest.raises(CellSenseError, match="--pixel-size-um"):
        video.get_calibration()


@pytest.mark.parametrize(("axes", "option"), [("TZYX", "z"), ("TCYX", "channel")])
def test_time_axis_option_exchanges_axes(tmp_path, axes, option):
    stack = make_random_stack(3, 5)
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, metadata={"axes": axes})
    (video,) = open_video(tmp_path / "a.tif", time_axis=option[0], **{option: 2})
    np.testing.assert_array_equal(read_all_frames(video), stack[1])


def test_ome_companion_file_gives_axes_and_well(tmp_path):
    stack, namespace = make_random_stack(3, 2), "http://www.openmicroscopy.org/Schemas/OME/2016-06"
    link = f'<OME xmlns="{namespace}"><BinaryOnly MetadataFile="a.companion.ome" UUID="u"/></OME>'
    tifffile.imwrite(tmp_path / "a.ome.tif", stack, description=link, metadata=None)
    with pytest.raises(CellSenseError, match=r"a\.companion\.ome, which is missing"):
        open_video(tmp_path / "a.ome.tif")
    (tmp_path / "a.companion.ome").write_text(
        f'<OME xmlns="{namespace}" UUID="u"><Plate><Well Row="1" Column="2"><WellSample>'
        '<ImageRef ID="Image:0"/></WellSample></Well></Plate><Image ID="Image:0">'
        '<Pixels DimensionOrder="XYCZT" Type="uint16" SizeX="16" SizeY="12" SizeC="2" SizeZ="1" '
        'SizeT="3" PhysicalSizeX="0.5"><TiffData PlaneCount="6"><UUID FileName="a.ome.tif">v</UUID>'
        "</TiffData></Pixels></Image></OME>"
    )
    (video,) = open_video(tmp_path / "a.ome.tif", channel=2)
    assert (video.well, video.pixel_size_um) == ("B3", 0.5)
    np.testing.assert_array_equal(read_all_frames(video), stack[:, 1])


def test_metaseries_pixel_size(tmp_path):
    values = [("state", "bool", "on"), ("x", "float", 0.65), ("y", "float", 0.65)]
    properties = "".join(
        f'<prop id="spatial-calibration-{key}" type="{kind}" value="{value}"/>'
        for key, kind, value in [*values, ("units", "string", "um")]
    )
    tifffile.imwrite(
        tmp_path / "a.tif",
        make_random_stack(),
        description=f"<MetaData><PlaneInfo>{properties}</PlaneInfo></MetaData>",
        software="MetaSeries",
        metadata=None,
    )
    assert open_video(tmp_path / "a.tif")[0].pixel_size_um == 0.65


def test_czi_time_offsets_and_wells(tmp_path, monkeypatch):
    czi = pytest.importorskip("pylibCZIrw.czi", reason="It has no wheels for Python 3.14.")

    with czi.create_czi(str(tmp_path / "a.czi")) as file:
        for t, image in enumerate(make_random_stack(3)):
            file.write(image[..., None], plane={"T": t}, scene=0)
    xml = (  # the library's writer cannot store these elements
        "<ImageDocument><Information><Image><Dimensions><T><Positions><List>"
        "<Offsets>0 300 610 900</Offsets></List></Positions></T><S><Scenes>"
        '<Scene Index="0" Name="P1"><Shape Name="B4"/></Scene></Scenes></S>'
        "</Dimensions></Image></Information></ImageDocument>"
    )
    monkeypatch.setattr(czi.CziReader, "raw_metadata", xml)
    (video,) = open_video(tmp_path / "a.czi")
    assert (video.well, [video.get_time_s(t) for t in range(len(video))]) == ("B4", [0, 300, 610])


def test_matroska_frames_are_counted(tmp_path):
    writer = cv2.VideoWriter(str(tmp_path / "a.mkv"), cv2.VideoWriter.fourcc(*"FFV1"), 7, (16, 12))
    stack = make_random_stack(9, dtype=np.uint8)
    for image in stack:
        writer.write(np.dstack([image] * 3))
    writer.release()
    np.testing.assert_array_equal(read_all_frames(*open_video(tmp_path / "a.mkv")), stack)
