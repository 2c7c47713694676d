"""Score label-free death: recall on the simulator, and false deaths in untreated real videos."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import tifffile

from benchmarks.timing import DATA_DIRECTORY, print_table
from cellsense_live import analyze_files, open_run
from cellsense_live.core.deaths import NEVER
from cellsense_live.runs.fields import build_latest_field
from cellsense_live.simulate.dish import Dish, DishSettings

INTERVAL_S, FRAME_COUNT, MAX_DELAY_S = 180, 100, 3600
KILLING = {"dose": 100, "motility_effect": 0, "shape_effect": 0, "lethal_effect_per_day": 6}
COMPACT = {"shape_px": (288, 320), "pixel_size_um": 1.3, "cells": 75}
FLAT = {"shape_px": (400, 400), "pixel_size_um": 0.8, "cells": 45, "cell_diameter_um": 36}
DISHES = {
    "compact, killing": COMPACT | KILLING,
    "compact, dividing": COMPACT | {"cycle_h": 10, "deaths_per_day": 0},
    "compact, arrested": COMPACT
    | {"dose": 100, "motility_effect": 1, "shape_effect": 1, "deaths_per_day": 0},
    "flat, killing": FLAT | KILLING | {"morphology": "flat"},
}
# Path, pixel size, interval and cell diameter. Only T98G has a known calibration.
REAL_VIDEOS = {
    "T98G": ("t98g-phase-video", 0.87, 600, 61),
    "MDA-MB-231": ("mdamb231-qpi-video/frames", 1, 300, 26),
    "HSC": ("hsc-brightfield-video/frames", 1, 300, 16),
}


def score_dish(settings: DishSettings, directory: Path) -> dict[str, object]:
    """Analyse a simulated video, and match its death events with the ground truth."""
    dish, images, truth = Dish(settings), [], []
    for frame in range(FRAME_COUNT):
        dish.advance_to(frame * INTERVAL_S)
        images.append(dish.render())
        truth.append((dish.cells.ids, dish.yx_px))
    tifffile.imwrite(
        directory / "dish.tif", np.array(images), imagej=True, metadata={"axes": "TYX"}
    )
    run_directory = analyze_files(
        directory / "dish.tif",
        directory / "run",
        pixel_size_um=settings.pixel_size_um,
        interval_s=INTERVAL_S,
        cell_diameter_um=settings.cell_diameter_um,
    )
    run, cells = open_run(run_directory), dish.cells
    deaths = build_latest_field(run.reader, 0).deaths
    assert deaths is not None
    spots = run.spots(run.reader.position_names[0]).set_index(["track_id", "frame"])
    confirmed_s, false_count = {}, 0
    for track_id, frame in zip(deaths.track_ids, deaths.frame, strict=True):
        ids, yx_px = truth[frame]
        offsets = yx_px - spots.loc[(track_id, frame), ["y_px", "x_px"]].to_numpy(float)
        cell_id = ids[np.hypot(*offsets.T).argmin()]
        if cell_id in confirmed_s or cell_id not in cells.ids[~cells.alive]:
            false_count += 1
            continue
        is_span = (deaths.span_track_ids == track_id) & (deaths.revoked_frames == NEVER)
        confirmed_s[cell_id] = INTERVAL_S * deaths.confirmed_frames[is_span].min()

    yx_um = cells.yx_um - np.outer(cells.death.floating_um, (1, 0))
    border_um = np.minimum(yx_um, settings.size_um - yx_um).min(axis=1)
    deadline_s = cells.death.settled_at_s + MAX_DELAY_S
    is_scored = (deadline_s <= dish.time_s) & (border_um > settings.cell_diameter_um / 2)
    is_found = np.array([confirmed_s.get(key, np.inf) for key in cells.ids]) <= deadline_s
    masks = {"found in time": is_scored} | {
        mode: is_scored & (cells.ids % len(settings.death_modes) == index)
        for index, mode in enumerate(settings.death_modes)
    }
    scores = {name: f"{is_found[mask].sum()}/{mask.sum()}" for name, mask in masks.items()}
    return {"events": len(deaths.frame), "false": false_count, **scores}


def score_real_video(name: str, directory: Path) -> dict[str, object]:
    """Count the deaths in an untreated video, all of which are presumed false."""
    path, pixel_size_um, interval_s, diameter_um = REAL_VIDEOS[name]
    run_directory = analyze_files(
        DATA_DIRECTORY / path,
        directory / "run",
        pixel_size_um=pixel_size_um,
        interval_s=interval_s,
        cell_diameter_um=diameter_um,
    )
    run = open_run(run_directory)
    census, death_count = run.census, int((run.events["event"] == "death").sum())
    cell_days = census["count"].sum() * interval_s / 86_400
    return {
        "deaths": death_count,
        "cell-days": cell_days,
        "deaths per cell-day": death_count / cell_days,
        "observations counted dead (%)": 100 * census["dead_count"].sum() / census["count"].sum(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["simulated", "real"])
    only = parser.parse_args().only
    simulated_rows, real_rows = [], []
    for seed, (name, settings) in enumerate(DISHES.items() if only != "real" else (), 100):
        with tempfile.TemporaryDirectory() as directory:
            scores = score_dish(DishSettings(seed=seed, **settings), Path(directory))
        simulated_rows.append({"dish (simulated)": name, **scores})
    for name in REAL_VIDEOS if only != "simulated" else ():
        with tempfile.TemporaryDirectory() as directory:
            real_rows.append({"video (real)": name, **score_real_video(name, Path(directory))})
    for rows in filter(None, (simulated_rows, real_rows)):
        print_table(rows)


if __name__ == "__main__":
    main()
