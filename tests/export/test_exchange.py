import cv2
import numpy as np
import pytest
import tifffile
import yaozarrs
import zarr
from PIL import Image
from traccuracy.loaders import load_ctc_data

from cellsense_live.export.formats import export_run
from cellsense_live.export.lineage import LineageGraph
from cellsense_live.sources.track_tables import read_track_table
from cellsense_live.sources.video import open_video
from cellsense_live.store.annotations import WellExclusion, add_annotation


def test_lineage_graph_links_gaps_and_divisions(lineage_run):
    lineage = LineageGraph.from_run(lineage_run, "family")
    links = sorted(zip(lineage.source.tolist(), lineage.target.tolist(), strict=True))
    assert links == [(0, 1), (1, 2), (2, 3), (2, 5), (3, 4), (5, 6)]
    assert lineage.label_lineages().tolist() == [0, 0, 0, 0, 0, 0, 0, 1]
    assert lineage.label_tracklets().tolist() == [0, 0, 0, 1, 1, 2, 2, 3]
    assert lineage.label_tracklets(split_at_gaps=True).tolist() == [0, 0, 1, 2, 2, 3, 3, 4]


def test_trackmate_round_trip_preserves_division_and_calibration(lineage_run, tmp_path):
    export_run(lineage_run, tmp_path, format="trackmate")
    table = read_track_table(tmp_path / "trackmate/family.xml")
    tracks = table.positions["family"]
    assert (table.pixel_size_um, table.interval_s) == (0.5, 60)
    assert tracks.parent_ids.tolist() == [-1, 0, 0]
    np.testing.assert_array_equal(tracks.yx_um, lineage_run.reader.read_tracks(0).yx_um[:7])


def test_trackmate_names_a_tiff_with_the_frames(video_run, tmp_path):
    export_run(video_run, tmp_path / "out", format="trackmate")
    (xml_path,) = (tmp_path / "out/trackmate").glob("*.xml")
    assert f'filename="{xml_path.stem}.tif"' in xml_path.read_text(encoding="utf-8")
    stack = tifffile.imread(xml_path.with_suffix(".tif"))
    np.testing.assert_array_equal(stack[2], video_run.image(video_run.reader.position_names[0], 2))
    assert not stack[3].any()  # a gap


def test_geff_contains_graph_and_omits_excluded_positions(lineage_run, plate_run, tmp_path):
    export_run(lineage_run, tmp_path / "a", format="geff")
    group = zarr.open_group(tmp_path / "a/geff/family.geff", mode="r")
    assert group["nodes/props/t/values"][:].tolist() == [0, 1, 3, 4, 5, 4, 5, 2]
    assert group["nodes/props/x/values"][0] == 5
    assert [2, 5] in group["edges/ids"][:].tolist()
    add_annotation(
        plate_run.reader.directory,
        WellExclusion(positions=tuple(plate_run.reader.position_names[1:])),
    )
    export_run(plate_run, tmp_path / "b", format="geff")
    (geff_path,) = (tmp_path / "b/geff").iterdir()
    assert zarr.open_group(geff_path, mode="r").attrs["geff"]["extra"]["cellsense"]["simulated"]


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
def test_traccuracy_reads_ctc_export_with_gap(video_run, tmp_path):
    export_run(video_run, tmp_path, format="ctc")
    ctc_directory = tmp_path / "ctc/dish_RES"
    graph = load_ctc_data(str(ctc_directory), run_checks=True).graph
    assert (len(graph.nodes), len(graph.edges)) == (15, 12)
    assert not tifffile.imread(ctc_directory / "mask003.tif").any()
    assert (ctc_directory / "res_track.txt").read_bytes().startswith(b"1 0 2 0\n2 4 5 1\n")


def test_labels_are_valid_ome_zarr_and_match_input_masks(video_run, video_directory, tmp_path):
    export_run(video_run, tmp_path, format="labels")
    store = tmp_path / "labels/dish.ome.zarr"
    yaozarrs.validate_zarr_store(str(store))
    (images,), (labels,) = open_video(store), open_video(store / "labels/tracks")
    np.testing.assert_array_equal(images.read_frame(4), video_run.image("dish", 4))
    input_mask = np.array(Image.open(video_directory / "masks/t4.png"))
    np.testing.assert_array_equal(labels.read_frame(4) > 0, input_mask > 0)
    for spot in video_run.spots("dish", 4, 4).itertuples():
        assert labels.read_frame(4)[round(spot.y_px), round(spot.x_px)] == spot.track_id


def test_movie_circles_cells_and_shows_gap(video_run, tmp_path):
    export_run(video_run, tmp_path, format="mp4")
    movie = cv2.VideoCapture(str(tmp_path / "mp4/dish.mp4"))
    frames = np.array([movie.read()[1] for _ in range(6)], int)
    assert not movie.read()[0]
    zoom = frames.shape[1] / 96
    y, x = np.nonzero(np.ptp(frames[0], axis=2) > 35) / np.array(zoom)
    centres = np.array([(20, 20), (48, 60), (76, 30)]) + 0.5
    distance = np.hypot(y[:, None] - centres[:, 0], x[:, None] - centres[:, 1])
    assert set(distance.argmin(axis=1)) == {0, 1, 2}
    assert np.median(distance.min(axis=1)) == pytest.approx(6.8, abs=0.5)
    assert frames[3, 150:400].max() < 20 < frames[4, 150:400].max()
