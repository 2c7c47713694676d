import cv2
import numpy as np
import pandas as pd
import pytest
import tifffile

from cellsense_live import open_run
from cellsense_live.export.formats import export_run
from cellsense_live.export.overlay import WOUND_EDGE_COLOUR, TrackOverlayRenderer
from cellsense_live.export.report.tables import build_run_tables
from cellsense_live.morphology.wound import WoundCheckpoint, measure_wound
from tests.cli.commands import run_command
from tests.serving import create_client, get_json


def render_scratch(width_px, angle=0.0, gain=1.0):
    """Return a textured sheet with a smooth band through its centre, and the band's mask."""
    rng = np.random.default_rng(0)
    y, x = np.mgrid[-150:150, -200:200]
    mask = np.abs(y * np.cos(angle) + x * np.sin(angle)) < width_px / 2
    sheet = 90 * cv2.GaussianBlur(rng.standard_normal(mask.shape), (0, 0), 2)
    return (gain * (120 + sheet * ~mask + rng.normal(0, 2, mask.shape))).astype(np.uint8), mask


@pytest.mark.parametrize("angle", [0, 0.5, np.pi / 4, np.pi / 2])
def test_closed_area_and_width_at_any_angle_and_brightness(angle):
    checkpoint = WoundCheckpoint()
    (image, mask), (later_image, later_mask) = (
        render_scratch(160, angle),
        render_scratch(70, angle, gain=0.6),
    )
    first, later = (measure_wound(frame, 18, checkpoint) for frame in (image, later_image))
    assert first.area_px - later.area_px == pytest.approx(mask.sum() - later_mask.sum(), rel=0.1)
    assert first.width_px == pytest.approx(160, rel=0.1)
    assert measure_wound(render_scratch(0)[0], 18, checkpoint).area_px == 0


def test_an_unbroken_sheet_and_a_blank_frame_have_no_wound():
    for image in (render_scratch(0)[0], render_scratch(1000)[0], np.zeros((50, 50))):
        assert measure_wound(image, 18, WoundCheckpoint()) is None


def test_the_assay_option_reaches_every_output(tmp_path):
    video = np.array([render_scratch(width_px)[0] for width_px in (160, 120, 90, 50)])
    tifffile.imwrite(tmp_path / "dish.tif", video, imagej=True, metadata={"axes": "TYX"})
    labels = np.zeros(video.shape, np.uint16)
    labels[:, 20:36, 20:36], labels[:, 260:276, 300:316] = 1, 2
    tifffile.imwrite(tmp_path / "masks.tif", labels, imagej=True, metadata={"axes": "TYX"})
    run_command(
        *("analyze", tmp_path / "dish.tif", "--out", tmp_path / "run", "--assay", "scratch"),
        *("--masks", tmp_path / "masks.tif", "--pixel-size-um", "2", "--interval-s", "3600"),
    )
    run = open_run(tmp_path / "run")
    export_run(run, tmp_path / "out")
    widths_um = pd.read_csv(tmp_path / "out/census.csv")["wound_width_um"]
    np.testing.assert_allclose(widths_um, [320, 240, 180, 100], atol=20)
    (wound,) = pd.read_csv(tmp_path / "out/wounds.csv").to_dict("records")
    assert (wound["closure_um_per_h"], wound["half_closure_h"]) == pytest.approx((72, 2.2), rel=0.1)
    items = get_json(create_client(tmp_path).get("runs/run/census"))["items"]
    assert [item["wound_width_um"] for item in items] == pytest.approx(widths_um.tolist())
    assert len(build_run_tables(run)["Wound closure"]) == 1
    canvas = TrackOverlayRenderer(run, "dish", max_side_px=400).render_frame(0)
    edge_rows = np.nonzero((canvas == WOUND_EDGE_COLOUR).all(axis=2))[0]
    assert np.median(np.abs(edge_rows - 150)) == pytest.approx(80, abs=8)
