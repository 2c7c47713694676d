import numpy as np
import pytest
from skimage.exposure import match_histograms

from cellsense_live.phenomics import crops
from cellsense_live.phenomics.preprocessing import CropPreprocessing


def render_blob(centre, diameter_px, side):
    y, x = np.indices((side, side)) - np.reshape(centre, (2, 1, 1))
    return (20 + 100 * np.exp(-(y**2 + x**2 / 2) / (diameter_px / 3) ** 2)).astype(np.float32)


def extract_crops(image, yx, diameter_px, highlights=0):
    preprocessing = CropPreprocessing(blur=0.1, highlights=highlights)
    parts = crops.extract_crops(
        image, np.array(yx, float), diameter_px=diameter_px, side_px=32, preprocessing=preprocessing
    )
    return np.concatenate([part for _, part in parts])


@pytest.mark.parametrize(("diameter_px", "shift"), [(12, 0.5), (36, 0.3), (100, 0), (301, 0.7)])
def test_crop_is_invariant_to_scale_and_sub_pixel_offset(diameter_px, shift):
    centre = [2 * diameter_px + shift] * 2
    actual = extract_crops(
        render_blob(centre, diameter_px, 4 * diameter_px + 1), [centre], diameter_px
    )
    assert actual == pytest.approx(
        extract_crops(render_blob([72, 72], 36, 145), [[72, 72]], 36), abs=0.5
    )


def test_edge_pixels_are_replicated():
    image = np.random.default_rng(0).integers(0, 255, (40, 50)).astype(np.uint8)
    yx = np.array([[0, 0], [39.4, 3], [-15, 60], [20, 49]])
    assert extract_crops(image, yx, 20) == pytest.approx(
        extract_crops(np.pad(image, 60, "edge"), yx + 60, 20)
    )


def test_suppression_is_the_papers_formula():
    crop = np.random.default_rng(0).random((1, 63, 63))
    inverted, distance = 1 - crop, np.hypot(*np.indices((63, 63)) - 31)
    expected = (inverted - inverted.mean()).clip(0) * np.exp(-(distance**2) / (2 * 18**2))
    assert crops.suppress_background(crop, dark_cells=True) == pytest.approx(expected, abs=1e-5)


def test_faint_noise_around_a_cell_is_dropped():
    noise = np.random.default_rng(0).normal(0, 5, (2, 32, 32))
    noisy = render_blob([15.5, 15.5], 9, 32) + noise
    actual = crops.suppress_background(
        noisy, dark_cells=False, preprocessing=CropPreprocessing(floor=0.2)
    )
    outside = np.hypot(*np.indices((32, 32)) - 15.5) > 8
    assert crops.suppress_background(noisy, dark_cells=False)[:, outside].any()
    assert not actual[:, outside].any()
    assert (actual[:, 14:18, 14:18] > 30).all()


def test_only_clipped_highlights_are_raised():
    light = 200 + 2 * render_blob([30, 30], 20, 61) - render_blob([30, 30], 34, 61)
    unclipped, clipped = (extract_crops(light.clip(max=top), [[30, 30]], 20) for top in (999, 250))
    raised = extract_crops(light.clip(max=250), [[30, 30]], 20, highlights=0.5)
    assert np.abs(raised - unclipped).mean() < 0.8 * np.abs(clipped - unclipped).mean()
    assert (extract_crops(light, [[30, 30]], 20, highlights=0.5) == unclipped).all()


def test_stretching_spans_the_percentiles():
    crop = np.random.default_rng(0).normal(size=(1, 63, 63))
    low, high = np.quantile(crop, [0.01, 0.99])
    assert crops.stretch_contrast(crop) == pytest.approx(
        ((crop - low) / (high - low)).clip(0, 1), abs=0.01
    )


def test_matching_agrees_with_scikit_image():
    rng = np.random.default_rng(0)
    crop, first = (
        rng.random((1, 63, 63)),
        crops.stretch_contrast(rng.gamma(2, size=(1, 63, 63))),
    )
    actual = crops.match_histograms(crop, crops.compute_histogram_quantiles(first))
    assert np.abs(actual - match_histograms(crop, first)).mean() < 0.005


def test_suppressed_background_stays_black_when_matched():
    crop = np.random.default_rng(0).normal(size=(1, 32, 32)).clip(0)
    actual = crops.match_histograms(crop, np.linspace(0.2, 1, crops.QUANTILE_COUNT)[None])
    assert ((actual == 0) == (crop == 0)).all()


def test_polarity_has_the_sign_of_the_cells():
    image = render_blob([60, 60], 20, 200)
    assert (
        crops.estimate_polarity(image, diameter_px=20)
        == -crops.estimate_polarity(-image, diameter_px=20)
        > 0.6
    )
    assert crops.estimate_polarity(np.zeros((9, 9)), diameter_px=20) == 0


def test_one_high_contrast_cell_does_not_flip_the_polarity():
    *flat, rounded = (
        render_blob(50 + 50 * np.array(offset), 20, 300) for offset in np.ndindex(5, 5)
    )
    assert crops.estimate_polarity(sum(flat) - 5 * rounded, diameter_px=20) > 0.5
