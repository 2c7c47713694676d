from dataclasses import replace
from itertools import islice

import cv2
import numpy as np
import pytest

from benchmarks.detection import FLAT_DISH, measure_centre_noise
from benchmarks.detection_sets import (
    REAL_SETS,
    Example,
    compute_f1,
    compute_mask_ious,
    match_centres,
    render_dishes,
)
from cellsense_live.detect.methods import detect_cells
from cellsense_live.detect.selection import select_network
from cellsense_live.simulate.dish import Dish, DishSettings


def score_examples(examples, *, with_diameter=True):
    return compute_f1(
        (
            detect_cells(
                example.image, diameter_px=example.diameter_px if with_diameter else None
            ).yx,
            example,
        )
        for example in examples
    )


@pytest.mark.parametrize(
    ("name", "image_count", "min_f1"),
    [
        ("U2OS", 3, 0.85),
        ("BriFiSeg", 96, 0.85),
        ("3T3", 1, 0.85),
        ("C2C12", 1, 0.85),
        ("T98G", 1, 0.85),
    ],
)
def test_real_cells_are_detected_with_no_settings(data, name, image_count, min_f1):
    examples = list(islice(REAL_SETS[name](), image_count))
    f1 = score_examples(examples, with_diameter=False)
    assert f1 > max(min_f1, score_examples(examples) - 0.03)


@pytest.mark.parametrize("name", ["U2OS", "3T3", "T98G"])  # only outlines give a true diameter
def test_diameter_of_real_cells_is_estimated(data, name):
    example = next(REAL_SETS[name]())
    assert detect_cells(example.image).diameter_px == pytest.approx(example.diameter_px, rel=0.25)


def test_sheets_from_an_unseen_laboratory_are_detected(data):
    assert score_examples(REAL_SETS["MCF-7"]()) > 0.75
    assert score_examples(REAL_SETS["MCF-7"](), with_diameter=False) > 0.65


def test_flat_faint_cells_in_sheets_are_detected():
    examples = render_dishes([1], **FLAT_DISH | {"shape_px": (600, 600), "cells": 40})
    assert score_examples(examples) > 0.85


def test_masks_follow_thin_real_cells(data):
    example = next(REAL_SETS["3T3"]())
    detections = detect_cells(example.image, diameter_px=example.diameter_px)
    assert np.median(compute_mask_ious(detections, example)) > 0.63


def test_each_mask_is_one_region_around_its_centre(field):
    detections = detect_cells(field.image, diameter_px=field.diameter_px)
    assert np.median(compute_mask_ious(detections, field)) > 0.8
    for value, yx in enumerate(detections.yx, start=1):
        mask = detections.labels == value
        assert cv2.connectedComponents(mask.view(np.uint8))[0] == 2
        assert np.linalg.norm(np.argwhere(mask).mean(axis=0) - yx) < 0.3 * field.diameter_px


def test_centres_of_real_flat_cells_are_stable_under_shifts(data):
    assert measure_centre_noise(next(REAL_SETS["U2OS"]()), frame_count=4) < 0.025


@pytest.mark.parametrize("defocus_um", [8, -18, -26])
def test_cells_are_detected_on_either_side_of_focus(defocus_um):
    dish = Dish(DishSettings(shape_px=(300, 300), pixel_size_um=0.8, cells=40, cluster_size=10))
    assert score_examples([Example(dish.render(defocus_um), dish.yx_px[dish.in_view], 20)]) > 0.93


def test_debris_is_not_detected():
    (empty,) = render_dishes([3], cells=0, pixel_size_um=0.33)
    assert len(detect_cells(empty.image, diameter_px=empty.diameter_px)) <= 2


def draw_caption(image):
    cv2.putText(image, "02:40:00", (20, 50), cv2.FONT_HERSHEY_SIMPLEX, 1.4, 255, 3)
    cv2.putText(image, "100 um", (850, 1020), cv2.FONT_HERSHEY_SIMPLEX, 1.2, 255, 2)
    image[1035:1047, 830:1000] = 255


def draw_chamber_lines(image):
    for offset in (0, 10, 20):
        image[100 + offset :: 330] = image[:, 100 + offset :: 330] = 60


def draw_dust_shadows(image):
    shadows = np.zeros(image.shape, np.float32)
    for x, y in np.random.default_rng(0).integers(len(image), size=(12, 2)).tolist():
        cv2.circle(shadows, (x, y), 30, 0.12, cv2.FILLED)
    image[:] = image * (1 - cv2.GaussianBlur(shadows, (0, 0), 9))


@pytest.mark.parametrize("draw", [draw_caption, draw_chamber_lines, draw_dust_shadows])
def test_artifacts_on_real_brightfield_add_no_cells(data, draw):
    example = next(REAL_SETS["U2OS"]())
    clean = detect_cells(example.image, diameter_px=74, doubtful=True)
    image = example.image.copy()
    draw(image)
    detections = detect_cells(image, diameter_px=74)
    match_count = len(match_centres(detections.yx, replace(example, yx=clean.yx))[0])
    assert len(detections) - match_count <= 2
    assert match_count > 0.9 * np.count_nonzero(clean.confidence >= 0.5)


def test_black_border_only_shifts_the_result(field):
    expected = detect_cells(field.image, diameter_px=25)
    actual = detect_cells(np.pad(field.image, ((70, 9), (31, 200))), diameter_px=25)
    np.testing.assert_allclose(actual.yx - (70, 31), expected.yx)
    np.testing.assert_array_equal(actual.labels[70:-9, 31:-200] > 0, expected.labels > 0)


def test_roundness_separates_dead_cells_from_spread_ones():
    settings = {"shape_px": (500, 500), "pixel_size_um": 0.8, "cells": 50, "cluster_size": 1}
    dish = Dish(DishSettings(**settings, spreading=1, deaths_per_day=8))
    dish.advance_to(7200)
    example = Example(dish.render(), dish.yx_px, 20)
    detections = detect_cells(example.image, diameter_px=20)
    detected, true = match_centres(detections.yx, example)
    rounding = dish.cells.rounding[true]
    assert np.mean(detections.roundness[detected][rounding == 1] > 0.8) > 0.85
    assert np.mean(detections.roundness[detected][rounding == 0] > 0.8) < 0.15


def test_specialists_are_selected_only_where_they_miss_no_cells(data):
    (compact,) = render_dishes([4], shape_px=(800, 800), pixel_size_um=0.9, spreading=0.2)
    spread, flat = (next(REAL_SETS[name]()).image for name in ("3T3", "U2OS"))
    flat = np.tile(
        cv2.resize(flat, None, fx=18 / 74, fy=18 / 74, interpolation=cv2.INTER_AREA), (4, 2)
    )
    mixed = np.hstack([compact.image[:, :400], (flat[:800] * (115 / flat.mean())).astype(np.uint8)])
    assert select_network(compact.image, 18) == "compact"
    assert select_network(compact.image[:300, :300], 18) == "phase"
    assert select_network(np.tile(spread, (2, 2)), 41) == "phase"
    assert select_network(mixed, 18) == "general"
    assert select_network(mixed, 18, current="compact") == "general"
    assert select_network(compact.image, 18, current="phase") == "phase"
    assert select_network(compact.image, 18, current="general") == "general"


def test_both_networks_give_compact_cells_the_same_centres(field):
    general, compact = (
        detect_cells(field.image, diameter_px=25, network=name) for name in ("general", "compact")
    )
    first, second = match_centres(compact.yx, replace(field, yx=general.yx))
    assert len(first) > 0.95 * len(general)
    assert np.median(np.linalg.norm(compact.yx[first] - general.yx[second], axis=1)) < 1
    assert np.median(compute_mask_ious(compact, field)) > 0.8
