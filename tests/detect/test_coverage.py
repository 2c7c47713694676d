import numpy as np
import pytest

from benchmarks.detection_sets import REAL_SETS, render_dishes
from cellsense_live.core.detections import MAX_UNEXPLAINED_FRACTION
from cellsense_live.detect import specifications
from cellsense_live.detect.maps import Channel
from cellsense_live.detect.methods import detect_cells


@pytest.mark.parametrize("name", REAL_SETS)
def test_detected_real_cells_explain_their_image(data, name):
    example = next(REAL_SETS[name]())
    detections = detect_cells(example.image, diameter_px=example.diameter_px)
    assert detections.unexplained_fraction < MAX_UNEXPLAINED_FRACTION


def test_flat_cells_that_hough_misses_are_unexplained(data):
    example = next(REAL_SETS["U2OS"]())
    detections = detect_cells(example.image, diameter_px=74, method="hough")
    assert len(detections) < 0.2 * len(example.yx)
    assert detections.unexplained_fraction > MAX_UNEXPLAINED_FRACTION


@pytest.mark.parametrize("name", ["U2OS", "3T3"])
def test_texture_is_unexplained_where_the_network_sees_nothing(data, name, monkeypatch):
    predict_maps = specifications.predict_maps

    def predict_background(*arguments):
        maps = predict_maps(*arguments)
        maps[[Channel.CENTRE, Channel.FOREGROUND], len(maps[0]) // 12 :] = -10
        return maps

    monkeypatch.setattr(specifications, "predict_maps", predict_background)
    monkeypatch.setattr(specifications, "_MAX_AVERAGED_CAPACITY", 0)
    example = next(REAL_SETS[name]())
    detections = detect_cells(example.image, diameter_px=example.diameter_px)
    assert detections.unexplained_fraction > MAX_UNEXPLAINED_FRACTION


def test_texture_is_unexplained_where_no_diameter_is_estimated(field, monkeypatch):
    monkeypatch.setattr("cellsense_live.detect.methods.estimate_diameter", lambda *_: None)
    detections = detect_cells(field.image, pixel_size_um=0.65)
    assert len(detections) == 0
    assert detections.unexplained_fraction > MAX_UNEXPLAINED_FRACTION


@pytest.mark.parametrize("diameter_px", [None, 25])
def test_debris_and_noise_are_not_cell_like(diameter_px):
    (empty,) = render_dishes([1], shape_px=(600, 600), cells=0, debris_per_mm2=500)
    for image in (empty.image, np.random.default_rng(0).normal(100, 5, (400, 400))):
        assert detect_cells(image, diameter_px=diameter_px).unexplained_fraction < 0.2
