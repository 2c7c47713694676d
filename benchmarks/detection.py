"""Accuracy of the detectors on images that they never learned from, and their speed."""

import argparse
from dataclasses import replace

import cv2
import numpy as np

from benchmarks.detection_sets import (
    REAL_SETS,
    Example,
    compute_f1,
    compute_mask_ious,
    match_centres,
    render_dishes,
    render_phase_maps,
    tile_examples,
)
from benchmarks.timing import measure_min_time, print_table
from cellsense_live.core.arrays import Floats
from cellsense_live.core.detections import MAX_UNEXPLAINED_FRACTION, Detections
from cellsense_live.detect.diameter import estimate_diameter
from cellsense_live.detect.methods import detect_cells

FULL_FRAME_SHAPE = (3030, 3636)
FLAT_DISH = {"morphology": "flat", "pixel_size_um": 0.6, "cell_diameter_um": 36, "cells": 100}


def measure_accuracy(name: str, examples: list[Example]) -> dict[str, object]:
    """Return one row of the accuracy table. Without a diameter, each image is estimated alone."""

    def score(results: list[Detections]) -> float:
        return compute_f1(zip((cells.yx for cells in results), examples, strict=True))

    diameter_px = examples[0].diameter_px
    given = [detect_cells(example.image, diameter_px=diameter_px) for example in examples]
    estimated = [detect_cells(example.image) for example in examples]
    hough = [
        detect_cells(example.image, diameter_px=diameter_px, method="hough") for example in examples
    ]
    row = {
        "images": f"{name} ({len(examples)})",
        "cells": sum(len(example.yx) for example in examples),
        "F1": score(given),
        "F1, no diameter": score(estimated),
        "F1, Hough": score(hough),
        "diameter given": diameter_px,
        "estimated": np.nanmedian([cells.diameter_px or np.nan for cells in estimated]),
        "withheld": sum(cells.unexplained_fraction > MAX_UNEXPLAINED_FRACTION for cells in given),
    }
    if examples[0].labels is not None:
        row["mask IoU"] = np.median(np.concatenate(list(map(compute_mask_ious, given, examples))))
    return row


def print_accuracy() -> None:
    examples = {f"{name}, real": load() for name, load in REAL_SETS.items()} | {
        "MDA-MB-231 as brightfield": render_phase_maps("brightfield"),
        "compact, simulated": render_dishes(),
        "flat, simulated": render_dishes(**FLAT_DISH),
    }
    print_table([measure_accuracy(name, list(images)) for name, images in examples.items()])


def print_false_detections() -> None:
    rows = []
    for pixel_size_um in (0.33, 0.65, 1.3):
        fields = list(render_dishes(range(4), cells=0, pixel_size_um=pixel_size_um))
        megapixels = sum(field.image.size for field in fields) / 1e6
        given = sum(
            len(detect_cells(field.image, diameter_px=field.diameter_px)) for field in fields
        )
        estimated = sum(len(detect_cells(field.image)) for field in fields)
        rows.append(
            {
                "empty dish, µm a pixel": pixel_size_um,
                "false cells a megapixel": given / megapixels,
                "with no diameter": estimated / megapixels,
            }
        )
    print_table(rows)


def measure_centre_noise(example: Example, frame_count: int = 8) -> float:
    """Return the median SD of a centre along one axis, in diameters, as the image is shifted."""
    rng = np.random.default_rng(0)
    margin = round(example.diameter_px)
    height, width = np.subtract(example.image.shape, margin)
    centres = []
    for top, left in rng.integers(margin, size=(frame_count, 2)):
        image = example.image[top : top + height, left : left + width]
        centres.append(detect_cells(image, diameter_px=example.diameter_px).yx + np.r_[top, left])
    reference = replace(example, yx=centres[0])
    matched = np.full((frame_count, *centres[0].shape), np.nan)
    for frame, yx in enumerate(centres):
        detected, true = match_centres(yx, reference)
        matched[frame, true] = yx[detected]
    return float(np.nanmedian(np.std(matched, axis=0, ddof=1))) / example.diameter_px


def print_centre_noise() -> None:
    examples = {name: next(REAL_SETS[name]()) for name in ("U2OS", "MCF-7", "3T3")}
    examples["simulated"] = next(render_dishes())
    print_table(
        [
            {
                "shifted image": name,
                "SD of a centre, % of a diameter": 100 * measure_centre_noise(example),
            }
            for name, example in examples.items()
        ]
    )


def measure_speed(name: str, example: Example) -> dict[str, object]:
    """Return one row of the speed table, beside OpenCV's Hough transform."""
    diameter_px = example.diameter_px
    radii = {"minRadius": round(0.36 * diameter_px), "maxRadius": round(0.64 * diameter_px)}

    def run_detector() -> Detections:
        return detect_cells(example.image, diameter_px=diameter_px)

    def run_peer() -> Floats:
        circles = cv2.HoughCircles(
            example.image, cv2.HOUGH_GRADIENT, 1, 0.7 * diameter_px, param1=80, param2=15, **radii
        )
        return np.empty((0, 2)) if circles is None else circles.reshape(-1, 3)[:, 1::-1]

    detector_s, peer_s = measure_min_time(run_detector), measure_min_time(run_peer, 3)
    return {
        "3636 x 3030": f"{name}, {len(example.yx)} cells of {diameter_px:.0f} px",
        "ours, ms": 1000 * detector_s,
        "cv2.HoughCircles, ms": 1000 * peer_s,
        "speed-up": peer_s / detector_s,
        "F1, ours": compute_f1([(run_detector().yx, example)]),
        "F1, theirs": compute_f1([(run_peer(), example)]),
        "diameter estimate, s": measure_min_time(lambda: estimate_diameter([example.image]), 1),
        "with masks, s": measure_min_time(lambda: run_detector().labels, 2),
    }


def print_speed() -> None:
    examples = {
        f"real {name}, tiled": tile_examples(REAL_SETS[name](), FULL_FRAME_SHAPE)
        for name in ("U2OS", "BriFiSeg", "MCF-7", "3T3")
    }
    examples["simulated"] = next(
        render_dishes([0], shape_px=FULL_FRAME_SHAPE, pixel_size_um=0.33, cells=1000)
    )
    print_table([measure_speed(name, example) for name, example in examples.items()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["accuracy", "time"])
    only = parser.parse_args().only
    if only != "time":
        print_accuracy()
        print_false_detections()
        print_centre_noise()
    if only != "accuracy":
        print_speed()


if __name__ == "__main__":
    main()
