"""The paper's baseline features: outline shape and Haralick texture."""

import numpy as np
from skimage.feature import graycomatrix, graycoprops
from skimage.measure import regionprops

from cellsense_live.core.arrays import Floats, Image, Ints

_GREY_LEVELS = 8
_HARALICK_RANGES = {
    "ASM": (0, 0.5),
    "contrast": (0, 8),
    "correlation": (-1, 1),
    "entropy": (0, 2 * np.log(_GREY_LEVELS)),
    "homogeneity": (0, 1),
    "mean": (0, _GREY_LEVELS - 1),
    "variance": (0, 8),
}
_RANGES = {
    "perimeter": (0, 10),  # in cell diameters
    "area": (0, 3),
    "eccentricity": (0, 1),
    "solidity": (0.5, 1),
    **_HARALICK_RANGES,
}

SHAPE_FEATURES = tuple(_RANGES)


def compute_shape_features(image: Image, labels: Ints, yx: Floats, *, diameter_px: float) -> Floats:
    """Compute `SHAPE_FEATURES` of the region under each cell centre.

    Parameters
    ----------
    image, labels
        (rows, columns) frame and its label image.
    yx
        (n, 2) cell centres, in pixels.
    diameter_px
        Cell diameter, the unit of perimeter and area.

    Returns
    -------
    Floats
        (n, features), each scaled to about 0 to 1; NaN for a centre on the background.
    """
    regions = {region.label: region for region in regionprops(labels, image)}
    features = np.full((len(yx), len(SHAPE_FEATURES)), np.nan)
    for row, label in zip(features, labels[tuple(np.rint(yx).astype(np.intp).T)], strict=True):
        if region := regions.get(label):
            size = region.perimeter / diameter_px, region.area / diameter_px**2
            texture = _compute_haralick_features(region.image_intensity, region.image, diameter_px)
            row[:] = *size, region.eccentricity, region.solidity, *texture
    low, high = np.array(list(_RANGES.values())).T
    return np.asarray((features - low) / (high - low), np.float32)


def _compute_haralick_features(patch: Image, mask: Image, diameter_px: float) -> list[float]:
    """Pool co-occurrences over four directions, quantising within the cell's own range."""
    values = patch[mask].astype(np.float64)
    edges = np.linspace(values.min(), values.max(), _GREY_LEVELS + 1)[:-1]
    quantised = np.zeros(patch.shape, np.uint8)  # 0 is outside
    quantised[mask] = np.digitize(values, edges)
    offset_px = max(1, round(diameter_px / 36))
    cooccurrence = graycomatrix(
        quantised, [offset_px], np.arange(4) * np.pi / 4, _GREY_LEVELS + 1, symmetric=True
    )
    pooled = cooccurrence[1:, 1:].sum(axis=3, keepdims=True)
    return [float(graycoprops(pooled, name)[0, 0]) for name in _HARALICK_RANGES]
