import numpy as np
import pytest

from benchmarks.detection_sets import render_dishes
from cellsense_live.detect.diameter import estimate_diameter


@pytest.mark.parametrize(
    ("diameter_px", "side_px", "cells", "cluster_size"),
    [(8, 240, 80, 25), (12, 200, 24, 25), (25, 700, 60, 1), (48, 900, 10, 1), (150, 1100, 14, 7)],
)
def test_diameter_is_estimated_at_any_magnification(diameter_px, side_px, cells, cluster_size):
    (field,) = render_dishes(
        [2],
        shape_px=(side_px, side_px),
        pixel_size_um=16 / diameter_px,
        cells=cells,
        cluster_size=cluster_size,
    )
    assert estimate_diameter([field.image]) == pytest.approx(diameter_px, rel=0.15)


def test_cells_in_one_corner_of_a_large_frame_are_enough(field):
    image = np.pad(field.image, ((1500, 0), (1700, 0)), mode="median")
    assert estimate_diameter([image]) == pytest.approx(field.diameter_px, rel=0.15)


def test_dark_frame_is_ignored(field):
    dark = np.zeros_like(field.image)
    assert estimate_diameter([dark, field.image]) == estimate_diameter([field.image])
    assert estimate_diameter([dark]) is None
    assert estimate_diameter([]) is None


def test_pixel_size_selects_the_plausible_one_of_two_diameters():
    small, large = (
        next(render_dishes([2], shape_px=(side, side), pixel_size_um=size_um, cells=40)).image
        for side, size_um in ((200, 16 / 14), (1400, 16 / 98))
    )
    assert estimate_diameter([small, large], pixel_size_um=1.2) < 14 * 1.5
    assert estimate_diameter([small, large], pixel_size_um=0.16) > 98 / 1.5


@pytest.mark.parametrize("pixel_size_um", [0.33, 0.65, 1.3])
def test_debris_alone_gives_no_diameter(pixel_size_um):
    (empty,) = render_dishes([5], cells=0, pixel_size_um=pixel_size_um)
    assert estimate_diameter([empty.image]) is None


def test_three_cells_among_debris_are_enough():
    (sparse,) = render_dishes([5], shape_px=(400, 400), cells=3, cluster_size=1)
    assert estimate_diameter([sparse.image]) == pytest.approx(sparse.diameter_px, rel=0.25)
