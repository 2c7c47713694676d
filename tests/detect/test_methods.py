from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from benchmarks.detection_sets import compute_f1, match_centres, render_dishes
from cellsense_live.core.detections import HIGH_CONFIDENCE, LOW_CONFIDENCE
from cellsense_live.core.errors import CellSenseError
from cellsense_live.detect.methods import detect_cells

both_methods = pytest.mark.parametrize("method", ["network", "hough"])


@pytest.mark.parametrize(("method", "min_f1"), [("network", 0.96), ("hough", 0.8)])
def test_simulated_cells_are_detected(field, method, min_f1):
    detections = detect_cells(field.image, diameter_px=field.diameter_px, method=method)
    assert compute_f1([(detections.yx, field)]) > min_f1
    assert detections.confidence.min() >= HIGH_CONFIDENCE
    assert np.median(detections.size_px) == pytest.approx(field.diameter_px, rel=0.15)
    assert detections.labels.shape == field.image.shape
    assert set(np.unique(detections.labels)) == set(range(len(detections) + 1))


@both_methods
def test_centres_follow_a_shift_of_less_than_a_pixel(method):
    # Round cells, since a lobed one has no circle for the Hough transform to locate.
    (field,) = render_dishes([1], shape_px=(384, 448), cells=60, spreading=0.1)
    shift = np.array([0.4, -0.3])
    warp = np.array([[1, 0, shift[1]], [0, 1, shift[0]]])
    shifted = cv2.warpAffine(
        field.image, warp, (448, 384), None, cv2.INTER_CUBIC, cv2.BORDER_REFLECT
    )
    before, after = (
        detect_cells(i, diameter_px=25, method=method).yx for i in (field.image, shifted)
    )
    steps = after[np.linalg.norm(before[:, None] - after, axis=2).argmin(axis=1)] - before
    assert np.median(np.linalg.norm(steps - shift, axis=1)) < 0.25


@both_methods
def test_centres_have_no_bias(field, method):
    detections = detect_cells(field.image, diameter_px=25, method=method).yx
    detected, true = match_centres(detections, field)
    assert np.abs(np.median(detections[detected] - field.yx[true], axis=0)).max() < 0.4


@pytest.mark.parametrize(
    "convert",
    [
        lambda grey: grey.astype(np.uint16) * 16 + 100,
        lambda grey: (grey.astype(np.uint16) * 257).astype(">u2"),
        lambda grey: grey / 255e9,
        lambda grey: grey.astype(np.int32) - 2**30,
        lambda grey: np.dstack([grey] * 3),
        lambda grey: np.dstack([grey] * 3 + [np.full_like(grey, 255)]),
        lambda grey: grey[None, :, :, None],
        np.asfortranarray,
        lambda grey: grey.tolist(),
    ],
)
def test_result_is_independent_of_dtype_and_layout(field, convert):
    clean = detect_cells(field.image, diameter_px=25)
    detections = detect_cells(convert(field.image), diameter_px=25)
    assert len(detections) == len(clean)
    assert np.linalg.norm(detections.yx[:, None] - clean.yx, axis=2).min(axis=1).max() < 0.5


@pytest.mark.parametrize(("offset", "stuck"), [(0, 65535), (30_000, 0)])
def test_stuck_pixels_are_ignored(field, offset, stuck):
    image = field.image.astype(np.uint16) + offset
    image[np.random.default_rng(0).random(image.shape) < 0.001] = stuck
    assert compute_f1([(detect_cells(image, diameter_px=25).yx, field)]) > 0.95


def test_missing_pixels_hide_only_the_cells_under_them(field):
    image = field.image.astype(float)
    image[:, :100], image[200, 300] = np.nan, np.inf
    detections = detect_cells(image, diameter_px=25)
    clean = detect_cells(field.image, diameter_px=25)
    assert abs((detections.yx[:, 1] > 125).sum() - (clean.yx[:, 1] > 125).sum()) <= 1
    assert detections.yx[:, 1].min() > 90
    assert np.isnan(image[0, 0])


@both_methods
@pytest.mark.parametrize("diameter_px", [None, 20])
@pytest.mark.parametrize(
    "image",
    [
        np.zeros((120, 150), np.uint8),
        np.full((120, 150), 65535, np.uint16),
        np.full((120, 150), np.nan),
        np.random.default_rng(0).poisson(2, (120, 150)),
        np.linspace(0, 200, 150) * np.ones((120, 1)),
        np.ones((1, 1)),
    ],
    ids=["black", "saturated", "nan", "dark noise", "ramp", "one pixel"],
)
def test_blank_frame_has_no_cells(image, diameter_px, method):
    detections = detect_cells(image, diameter_px=diameter_px, method=method)
    assert detections.yx.shape == (0, 2)
    assert detections.diameter_px == diameter_px
    assert detections.labels.shape == image.shape
    assert not detections.labels.any()


@both_methods
@given(
    image=st.sampled_from(["u1", "i8", "f2", "f8", "?"]).flatmap(
        lambda dtype: arrays(dtype, array_shapes(min_dims=2, max_dims=2, max_side=40))
    ),
    diameter_px=st.floats(8, 60),
)
def test_any_small_array_gives_centres_inside_it(image, diameter_px, method):
    detections = detect_cells(image, diameter_px=diameter_px, method=method, doubtful=True)
    assert ((detections.yx >= 0) & (detections.yx <= np.subtract(image.shape, 1))).all()
    assert detections.labels.shape == image.shape


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        ("cells.tif", {}, "Read a file first"),
        (None, {}, "NoneType"),
        ([[1, 2], [3]], {}, "rows and columns"),
        (np.zeros((9, 9), complex), {}, "complex"),
        (np.zeros((5, 40, 40)), {}, r"\(5, 40, 40\).*one at a time"),
        (np.zeros((0, 40)), {}, r"\(0, 40\)"),
        (np.zeros((4000, 4000), np.uint8), {"diameter_px": 4}, "room for 1,000,000"),
        (np.zeros((40, 40)), {"method": "cellpose"}, "cellpose"),
        *[
            (np.zeros((40, 40)), {"diameter_px": d}, "pixel size")
            for d in (0, -3, np.nan, "20", 1e9)
        ],
    ],
)
def test_invalid_input_raises_an_actionable_error(image, options, message):
    with pytest.raises(CellSenseError, match=message):
        detect_cells(image, **options)


@both_methods
def test_low_confidence_detections_leave_the_confident_ones_unchanged(field, method):
    noisy = field.image + np.random.default_rng(0).normal(0, 30, field.image.shape)
    confident = detect_cells(noisy, diameter_px=25, method=method)
    candidates = detect_cells(noisy, diameter_px=25, method=method, doubtful=True)
    assert LOW_CONFIDENCE <= candidates.confidence.min() < HIGH_CONFIDENCE
    np.testing.assert_array_equal(
        candidates.yx[candidates.confidence >= HIGH_CONFIDENCE], confident.yx
    )


def test_detection_is_thread_safe(field):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: detect_cells(field.image, diameter_px=25).yx, range(6)))
    for yx in results:
        np.testing.assert_array_equal(yx, results[0])
