import numpy as np
import pytest
from skimage.draw import ellipse

from cellsense_live.phenomics.shape_features import SHAPE_FEATURES, compute_shape_features


def test_outline_and_texture_are_those_of_the_region_under_each_cell():
    labels = np.zeros((60, 160), np.int32)
    labels[ellipse(30, 30, 15, 15)], labels[ellipse(30, 90, 10, 25)], labels[5, 150] = 2, 1, 3
    image = np.random.default_rng(0).random(labels.shape)
    image[:, :60] = np.arange(60)
    yx = np.array([[30, 30], [30, 90], [5, 150], [2, 2]])
    features = compute_shape_features(image, labels, yx, diameter_px=30)
    disc, oval = (dict(zip(SHAPE_FEATURES, row, strict=True)) for row in features[:2])
    assert 3 * disc["area"] == pytest.approx(np.pi / 4, rel=0.03)
    assert (disc["eccentricity"], oval["eccentricity"]) == pytest.approx((0, 0.917), abs=0.02)
    assert disc["correlation"] > 0.9 > 0.6 > oval["correlation"]
    assert np.isfinite(features).all(axis=1).tolist() == [True, True, True, False]
    assert compute_shape_features(3 * image + 7, labels, yx, diameter_px=30)[1] == pytest.approx(
        features[1]
    )
