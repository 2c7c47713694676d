"""Simulated frames with ground truth, and helpers that track them."""

from dataclasses import dataclass

import numpy as np

from cellsense_live.core.detections import Detections
from cellsense_live.core.tracks import Tracks
from cellsense_live.simulate.dish import Dish, DishSettings
from cellsense_live.track.tracker import Tracker

DIAMETER = 16.0
SMALL_DISH = {
    "seed": 3,
    "shape_px": (300, 360),
    "pixel_size_um": 1.0,
    "cells": 30,
    "cluster_size": 6,
    "cycle_h": None,
    "deaths_per_day": 0,
    "drift_um_per_h": 0,
    "debris_per_mm2": 300,
}


@dataclass
class SimulatedFrame:
    time_s: float
    image: np.ndarray
    cells: Detections
    true_ids: np.ndarray
    drift: np.ndarray


def make_detections(yx, confidence=1.0, size=DIAMETER, roundness=0.5):
    yx = np.asarray(yx, float).reshape(-1, 2)
    ones = np.ones(len(yx))
    return Detections(yx, confidence * ones, size * ones, roundness * ones, DIAMETER, list)


def simulate_frames(frame_count=20, **overrides):
    """Frames a minute apart, with ground-truth detections."""
    dish, frames = Dish(DishSettings(**SMALL_DISH | overrides)), []
    for frame in range(frame_count):
        dish.advance_to(60.0 * frame)
        cells, in_view = dish.cells, dish.in_view
        detections = make_detections(
            dish.yx_px[in_view],
            size=cells.diameter_um[in_view],
            roundness=0.4 + cells.rounding[in_view] / 2,
        )
        frames.append(
            SimulatedFrame(
                60.0 * frame, dish.render(), detections, cells.ids[in_view], dish.drift_um
            )
        )
    return frames


def make_tracker(diameter=DIAMETER, **options):
    return Tracker(pixel_size_um=1.0, cell_diameter_um=diameter, interval_s=60, **options)


def track_frames(frames, tracker=None):
    tracker = tracker or make_tracker()
    return [tracker.track_frame(frame.time_s, frame.image, frame.cells) for frame in frames]


def track_detections(cells_by_frame, **options):
    """Track detections on a smooth image, which has neither landmarks nor noise."""
    image, tracker = np.add.outer(np.arange(400.0), np.arange(400.0)), make_tracker(**options)
    return [tracker.track_frame(60.0 * t, image, cells) for t, cells in enumerate(cells_by_frame)]


def collect_tracks(results):
    frame = np.repeat(np.arange(len(results)), [len(result.track_id) for result in results])
    ids, yx, parents = (
        np.concatenate([getattr(result, name) for result in results])
        for name in ("track_id", "yx_um", "parent_id")
    )
    return Tracks.from_observations(ids, frame, 60.0 * frame, yx, parents)


def make_tracks(paths, interval_s=60.0):
    """Tracks 1 to k from positions (frames, k, 2); NaN is a gap."""
    frame, cell = np.nonzero(~np.isnan(paths[..., 0]))
    return Tracks.from_observations(cell + 1, frame, interval_s * frame, paths[frame, cell])


def count_id_switches(frames, results):
    """Count how often a cell overrides its track or a track its cell."""
    pairs = {
        pair
        for frame, result in zip(frames, results, strict=True)
        for pair in zip(frame.true_ids[result.detection_index], result.track_id, strict=True)
    }
    return sum(len(pairs) - len(set(side)) for side in zip(*pairs, strict=True))
