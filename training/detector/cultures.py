"""Synthetic cultures, with the shapes and densities that the real images lack."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from scipy import ndimage

from cellsense_live.core.arrays import Bools, Image, Ints
from cellsense_live.simulate.dish import Dish, DishSettings
from training.detector.random_fields import sample_log_uniform, sample_smooth_noise
from training.detector.scenes import Scene, measure_median_diameter

_DIAMETER_PX = 32.0
_SIDE_PX = 416
_SHAPE = (_SIDE_PX, _SIDE_PX)
_CONFLUENT_CELL_COUNT = _SIDE_PX**2 / (np.pi / 4 * _DIAMETER_PX**2)
_MAX_CUTOUT_PX = 200
_CUTOUT_MARGIN_PX = 6
_FIRST_DISH_SEED = 1000  # tests and benchmarks use lower seeds


class Cutout(NamedTuple):
    """One cell. `pixels` is its difference from the background, which fades out around `mask`."""

    mask: Image
    pixels: Image


def extract_cutouts(scene: Scene) -> list[Cutout]:
    """Return the cells of `scene` that do not touch its border, at the synthetic scale."""
    zoom = _DIAMETER_PX / scene.diameter_px
    pixels = cv2.resize(scene.pixels, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    labels = cv2.resize(scene.labels, pixels.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    if not scene.is_thickness:
        weights = (labels == 0).astype(np.float32) + 1e-3
        pixels -= cv2.blur(pixels * weights, (65, 65)) / cv2.blur(weights, (65, 65))
    cutouts, margin = [], _CUTOUT_MARGIN_PX
    for value, box in enumerate(ndimage.find_objects(np.maximum(labels, 0)), start=1):
        if box is None or any(
            axis.start < margin or axis.stop > length - margin
            for axis, length in zip(box, labels.shape, strict=True)
        ):
            continue
        box = tuple(slice(axis.start - margin, axis.stop + margin) for axis in box)
        mask = (labels[box] == value).astype(np.float32)
        support = cv2.dilate(mask, np.ones((7, 7))) * np.isin(labels[box], (0, value))
        if mask.sum() > 0.15 * _DIAMETER_PX**2:
            cutouts.append(Cutout(mask, pixels[box] * cv2.GaussianBlur(support, (0, 0), 1.0)))
    return cutouts


def synthesize_pasted_culture(
    rng: Generator, cutouts: Sequence[Cutout], *, is_thickness: bool
) -> Scene:
    """Return real cells, rotated, stretched and packed together."""
    labels, pixels = _scatter_cells(rng, lambda: cutouts[rng.integers(len(cutouts))])
    if not is_thickness:  # the cutouts carry camera noise, so the background needs some too
        noise_sd = np.median(np.abs(pixels - cv2.blur(pixels, (3, 3)))[labels > 0])
        pixels += 1 + noise_sd * rng.uniform(0.3, 1) * sample_smooth_noise(rng, _SHAPE, 0.5)
    return Scene(pixels, labels, measure_median_diameter(labels), is_thickness=is_thickness)


def synthesize_spread_culture(rng: Generator, cutouts: Sequence[Cutout]) -> Scene:
    """Return the outlines of `cutouts` and round cells, with synthetic interiors."""
    round_fraction = rng.choice([0.0, 0.08, 0.3, 1.0], p=[0.15, 0.3, 0.15, 0.4])
    radius_px = round(_DIAMETER_PX / 2 * (rng.uniform(0.5, 0.8) if round_fraction < 1 else 1))
    disc = cv2.circle(np.zeros((45, 45), np.float32), (22, 22), radius_px, 1, cv2.FILLED)

    def sample_cutout() -> Cutout:
        is_round = rng.random() < round_fraction
        return Cutout(disc, disc) if is_round else cutouts[rng.integers(len(cutouts))]

    stretch_sd = rng.choice([0.06, 0.25]) if round_fraction == 1 else 0.15
    labels, _ = _scatter_cells(rng, sample_cutout, stretch_sd)
    if 0 < round_fraction < 1:
        _draw_daughter_pairs(rng, labels, radius_px)
    return _create_scene(_draw_interiors(rng, labels, has_spheres=round_fraction > 0), labels)


def synthesize_sheet(rng: Generator) -> Scene:
    """Return epithelial colonies, up to a confluent layer."""
    seeds = np.ones(_SHAPE, np.uint8)
    occupied = np.zeros(_SHAPE, np.uint8)
    variation = rng.uniform(0, 0.25) * sample_smooth_noise(rng, _SHAPE, 45)
    spacing_px = 0.72 * _DIAMETER_PX * np.exp(variation)
    for y, x in rng.integers(_SIDE_PX, size=(1500, 2)).tolist():
        if not occupied[y, x]:
            seeds[y, x] = 0
            cv2.circle(occupied, (x, y), int(spacing_px[y, x]), 1, cv2.FILLED)
    distance_px, labels = cv2.distanceTransformWithLabels(seeds, cv2.DIST_L2, 5)
    coverage = sample_smooth_noise(rng, _SHAPE, rng.uniform(20, 60))[seeds == 0]
    is_kept = np.r_[False, coverage > rng.uniform(-3, 0.6)]
    labels *= is_kept[labels] & (distance_px < rng.uniform(0.55, 1.0) * _DIAMETER_PX)
    flow_px, ripple_px = rng.uniform(0, 14), rng.uniform(0.3, 2)
    y, x = (
        axis
        + flow_px * sample_smooth_noise(rng, _SHAPE, 36)
        + ripple_px * sample_smooth_noise(rng, _SHAPE, 6)
        for axis in np.indices(_SHAPE, np.float32)
    )
    labels = cv2.remap(labels.astype(np.int16), x, y, cv2.INTER_NEAREST, None, cv2.BORDER_REPLICATE)
    return _create_scene(_draw_interiors(rng, labels, has_spheres=False), labels)


def synthesize_dish(rng: Generator) -> Scene:
    """Return a frame of the simulator, at one of many magnifications."""
    diameter_px = sample_log_uniform(rng, 13, 50)
    side_px = round(_SIDE_PX * diameter_px / _DIAMETER_PX)
    settings = DishSettings(
        seed=int(rng.integers(_FIRST_DISH_SEED, 2**31)),
        shape_px=(side_px, side_px),
        pixel_size_um=16 / diameter_px,
        cells=0 if rng.random() < 0.12 else int(sample_log_uniform(rng, 15, 140)),
        cluster_size=int(rng.choice([1, 8, 25, 60])),
        spreading=rng.uniform(0, 1.3),
        cycle_h=rng.uniform(4, 26),
        deaths_per_day=rng.uniform(0, 4),
        debris_per_mm2=sample_log_uniform(rng, 100, 1000),
        photons=sample_log_uniform(rng, 3000, 50_000),
    )
    dish = Dish(settings)
    dish.advance_to(1800)
    pixels = dish.render(defocus_um=rng.choice([0, rng.uniform(-25, 12)])).astype(np.float32)
    return Scene(pixels / np.median(pixels), dish.labels().astype(np.int16), diameter_px)


def create_empty_scene() -> Scene:
    """Return a field with no cells, to which augmentation adds debris."""
    return _create_scene(np.zeros(_SHAPE, np.float32), np.zeros(_SHAPE, np.int16))


def _create_scene(thickness: Image, labels: Ints) -> Scene:
    return Scene(thickness, labels, measure_median_diameter(labels), is_thickness=True)


def _scatter_cells(
    rng: Generator, sample_cutout: Callable[[], Cutout], stretch_sd: float = 0.15
) -> tuple[Ints, Image]:
    """Return the labels and summed pixels of cells that touch but hardly overlap."""
    margin = _MAX_CUTOUT_PX // 2 + 1
    labels = np.zeros((_SIDE_PX + 2 * margin,) * 2, np.int16)
    total = np.zeros(labels.shape, np.float32)
    density = np.exp(rng.uniform(0, 2.5) * sample_smooth_noise(rng, _SHAPE, 30), dtype=float)
    cell_count = int(_CONFLUENT_CELL_COUNT * sample_log_uniform(rng, 0.2, 1.0))
    max_overlap, size_sd = rng.uniform(0.04, 0.3), rng.uniform(0.03, 0.25)
    mean_angle, angle_sd = rng.uniform(0, 180), rng.choice([15, 180, 180])
    attempts = rng.choice(_SIDE_PX**2, (cell_count, 16), p=density.ravel() / density.sum())
    for value, flat_indices in enumerate(attempts, start=1):
        angle = rng.normal(mean_angle, angle_sd)
        zoom, stretch = rng.lognormal(0, size_sd), rng.lognormal(0, stretch_sd)
        mask, pixels = _transform_cutout(sample_cutout(), angle, zoom, stretch)
        for y, x in np.column_stack(np.divmod(flat_indices, _SIDE_PX)) + margin - len(mask) // 2:
            box = np.s_[y : y + len(mask), x : x + len(mask)]
            is_free = mask & (labels[box] == 0)
            if np.count_nonzero(is_free) > (1 - max_overlap) * np.count_nonzero(mask):
                labels[box][is_free] = value
                total[box] += pixels * rng.lognormal(0, 0.15)
                break
    inner = np.s_[margin:-margin, margin:-margin]
    return labels[inner].copy(), total[inner].copy()


def _draw_daughter_pairs(rng: Generator, labels: Ints, radius_px: int) -> None:
    """Draw pairs of round cells that have just divided over `labels`."""
    for value in range(labels.max() + 1, labels.max() + 2 + labels.max() // 6, 2):
        midpoint = complex(*rng.uniform(0, _SIDE_PX, 2))
        offset = radius_px * rng.uniform(0.85, 1.1) * np.exp(2j * np.pi * rng.random())
        for daughter, centre in enumerate((midpoint - offset, midpoint + offset), start=value):
            cv2.circle(labels, (round(centre.real), round(centre.imag)), radius_px, daughter, -1)


def _transform_cutout(
    cutout: Cutout, angle: float, zoom: float, stretch: float
) -> tuple[Bools, Image]:
    rows, columns = cutout.mask.shape
    side = min(int(np.hypot(rows, columns) * zoom * max(stretch, 1 / stretch)), _MAX_CUTOUT_PX)
    linear = cv2.getRotationMatrix2D((0, 0), angle, zoom)[:, :2] * (stretch, 1 / stretch)
    affine = np.column_stack([linear, side / 2 - linear @ (columns / 2, rows / 2)])
    mask, pixels = (cv2.warpAffine(plane, affine, (side, side)) for plane in cutout)
    return mask > 0.5, pixels


def _draw_interiors(rng: Generator, labels: Ints, *, has_spheres: bool) -> Image:
    """Return a thickness map with a rim, a body, a nucleus, nucleoli and granules in each cell."""
    rim, body = rng.uniform(0.02, 0.3), sample_log_uniform(rng, 0.05, 0.7)
    exponent, mound = sample_log_uniform(rng, 0.4, 1.6), rng.uniform(0, 0.6)
    nucleus, nucleus_radius = rng.uniform(-0.12, 0.2), rng.uniform(0.35, 0.65)
    nucleoli = rng.uniform(0, 0.3) * (rng.random() < 0.8)
    envelope = rng.uniform(0, 0.08) * (rng.random() < 0.5)
    grain, height_sd = sample_log_uniform(rng, 0.008, 0.1), rng.uniform(0.05, 0.4)
    granules = sample_smooth_noise(rng, _SHAPE, rng.uniform(0.5, 1.4))
    spots = np.clip(sample_smooth_noise(rng, _SHAPE, rng.uniform(1.1, 1.8)) - 0.9, 0, 1)
    thickness = np.zeros(_SHAPE, np.float32)
    for value, box in enumerate(ndimage.find_objects(labels), start=1):
        if box is None:
            continue
        mask = labels[box] == value
        depth = cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]
        radius = np.sqrt(mask.sum() / np.pi)
        dome = depth / depth.max() * (2 - depth / depth.max())
        distance = _measure_nucleus_distance(rng, depth, radius)
        in_nucleus = np.clip((nucleus_radius - distance) * 10 + 0.5, 0, 1)
        height = rim * np.minimum(depth / 1.5, 1) + body * dome**exponent
        height += np.sqrt(dome) * mound * np.exp(-2 * distance**2)
        if has_spheres and depth.max() > 0.82 * radius:
            height = 0.4 * height + rng.uniform(0.7, 1.1) * dome ** min(exponent, 0.8)
        height += in_nucleus * dome * (nucleus + nucleoli * spots[box])
        height += envelope * 4 * in_nucleus * (1 - in_nucleus)
        height += grain * granules[box] * (1 - 0.7 * in_nucleus) * (0.3 + np.exp(-(distance**2)))
        thickness[box] += mask * height * rng.lognormal(0, height_sd)
    if not has_spheres and rng.random() < 0.6:  # junctions that are visible only in parts
        coverage = cv2.GaussianBlur((labels > 0).astype(np.float32), (0, 0), 1)
        smooth = cv2.morphologyEx(thickness, cv2.MORPH_CLOSE, np.ones((7, 7)))
        is_junction = cv2.morphologyEx(labels, cv2.MORPH_GRADIENT, np.ones((5, 5))) > 0
        blend = np.clip(rng.uniform(0, 1) + 0.5 * sample_smooth_noise(rng, _SHAPE, 10), 0, 1)
        blend *= coverage * cv2.GaussianBlur(is_junction.astype(np.float32), (0, 0), 1)
        thickness += blend * (smooth - thickness)
    return cv2.GaussianBlur(thickness, (0, 0), rng.uniform(0.5, 1.1))


def _measure_nucleus_distance(rng: Generator, depth: Image, radius: float) -> Image:
    """Return the distance in cell radii from near the thickest part, stretched as the cell is."""
    points = np.indices(depth.shape).reshape(2, -1)
    weights = depth.ravel() ** 2
    offsets = points.T - np.average(points, 1, weights) - rng.normal(0, 0.08 * radius, 2)
    covariance = (offsets.T * weights) @ offsets / weights.sum() + 0.1 * radius**2 * np.eye(2)
    metric = np.linalg.inv(covariance) * np.sqrt(np.linalg.det(covariance))
    return np.sqrt(((offsets @ metric) * offsets).sum(axis=1)).reshape(depth.shape) / radius
