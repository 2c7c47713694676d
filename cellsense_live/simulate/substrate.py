"""The static background of a dish: surface roughness, debris and scratches."""

import cv2
import numpy as np

from cellsense_live.core.arrays import Image
from cellsense_live.simulate.optics import generate_white_noise
from cellsense_live.simulate.settings import DishSettings


def render_substrate_phase(settings: DishSettings) -> Image:
    """Render the optical thickness of the empty dish.

    Parameters
    ----------
    settings : DishSettings
        Supplies the seed, the image geometry and `debris_per_mm2`.

    Returns
    -------
    float32 array of shape `settings.shape_px`
        Optical thickness, in radians.
    """
    rng = np.random.default_rng([settings.seed, 2])
    (height, width), pixel_size_um = settings.shape_px, settings.pixel_size_um
    phase = np.zeros((height, width), np.float32)
    debris_count = rng.poisson(settings.debris_per_mm2 * np.prod(settings.size_um) / 1e6)
    for centre in rng.random((debris_count, 2)) * (width, height):
        radius_px = min(rng.lognormal(0, 0.5), 0.12 * settings.cell_diameter_um) / pixel_size_um
        vertices = centre + radius_px * rng.standard_normal((5, 2))
        cv2.fillConvexPoly(phase, cv2.convexHull(vertices.astype(np.int32)), rng.uniform(0.3, 1.6))
    scratch_width_px = max(round(0.8 / pixel_size_um), 1)
    for endpoints in rng.random((rng.poisson(debris_count / 60), 2, 2)) * (width, height):
        depth = rng.uniform(-0.25, -0.05)
        cv2.polylines(phase, [endpoints.astype(np.int32)], False, depth, scratch_width_px)
    phase += 0.03 / pixel_size_um * generate_white_noise(phase.shape, rng)
    return cv2.GaussianBlur(phase, (0, 0), max(0.6 / pixel_size_um, 0.7))
