"""False findings of the comparison with a control, nuisance by nuisance, on simulated cells.

Both conditions have the same kind of cells, and the treated wells have the nuisance. Each plate is
4 against 4 wells drawn from two pools, so plates are not independent and the intervals are too
narrow for a small pool. Tracks are tested every 30 minutes for 3 hours. Videos go through the whole
pipeline as one run; the plates drawn from its positions get one test, which spends the whole rate.
"""

import argparse
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import tifffile

from benchmarks.false_alarms import format_proportion
from benchmarks.timing import print_table
from cellsense_live import analyze_files
from cellsense_live.comparison.control import compare_with_control
from cellsense_live.comparison.measurements import PositionMeasurements, measure_position
from cellsense_live.core.comparison import Comparison
from cellsense_live.core.field_of_view import FieldOfView
from cellsense_live.core.layout import Position
from cellsense_live.runs.fields import iter_reliable_fields
from cellsense_live.runs.reader import RunReader
from cellsense_live.simulate.dish import Dish, DishSettings
from tests.walks import make_field, simulate_imaged_tracks

WELL_COUNT = 4
WELL_SD = 0.08
TRACK_NUISANCES: dict[str, dict[str, float]] = {
    "none": {},
    "localisation noise 0.4 µm, not 0.3": {"noise_um": 0.4},
    "noise correlated between frames (0.3)": {"noise_correlation": 0.3},
    "stage jitter of 0.5 µm": {"jitter_um": 0.5},
    "tracks broken every 30 frames": {"max_track_frames": 30},
    "20% of detections missed": {"gaps": 0.2},
    "10 cells, not 60": {"cells": 10},
    "frames 120 s apart, not 60": {"interval_s": 120, "frames": 91},
    "filmed for 2 h, not 3": {"frames": 121},
}
VIDEO_INTERVAL_S, VIDEO_PIXEL_SIZE_UM = 300, 1.3


def blur_frames(frames: np.ndarray, sigma_px: float) -> np.ndarray:
    """Return the (t, y, x) `frames` with a Gaussian blur."""
    return np.array([cv2.GaussianBlur(frame, (0, 0), sigma_px) for frame in frames])


def alter_episode(alter: Callable[[np.ndarray], np.ndarray]) -> Callable[[np.ndarray], np.ndarray]:
    """Return a nuisance that applies `alter` to the frames 3 to 7 only."""
    return lambda frames: np.concatenate([frames[:3], alter(frames[3:8]), frames[8:]])


VIDEO_NUISANCES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "none": lambda frames: frames,
    "out of focus": lambda frames: blur_frames(frames, 1.5),
    "half the light": lambda frames: frames / 2,
    "image noise": lambda frames: frames * np.random.default_rng(0).normal(1, 0.05, frames.shape),
    "5 saturated frames": alter_episode(lambda frames: frames * 260 / np.quantile(frames, 0.1)),
    "5 dark frames": alter_episode(lambda frames: frames / 20),
    "5 blurred frames": alter_episode(lambda frames: blur_frames(frames, 4)),
}


class WellHistory:
    """One well's field and measurements at each of `times_s`."""

    def __init__(self, field: FieldOfView, times_s: Sequence[float]) -> None:
        self.fields = [field.select_response_window(time_s) for time_s in times_s]
        self.measurements = [measure_position(item, experiment="") for item in self.fields]


def compare_wells(wells: Sequence[WellHistory]) -> tuple[bool, Comparison]:
    """Return whether any test had a finding, and the last one. The control's wells come first."""
    positions = [
        Position(name=str(i), well=str(i), condition=str(i < WELL_COUNT), control=i < WELL_COUNT)
        for i in range(len(wells))
    ]
    comparison, has_finding, test_count = None, False, len(wells[0].fields)
    for index in range(test_count):
        fields = [
            replace(well.fields[index], position=position)
            for well, position in zip(wells, positions, strict=True)
        ]
        measurements: list[PositionMeasurements] = [
            well.measurements[index].model_copy(update={"position": position})
            for well, position in zip(wells, positions, strict=True)
        ]
        comparison = compare_with_control(
            measurements,
            load_field=fields.__getitem__,
            previous=comparison,
            is_final=index == test_count - 1,
        )
        has_finding |= any(effect.differs for effect in comparison.effects)
    return has_finding, comparison


def summarise_plates(
    controls: Sequence[WellHistory], treated: Sequence[WellHistory], plate_count: int
) -> dict[str, object]:
    """Return one row of the table, from `plate_count` plates drawn from the two pools."""
    rng = np.random.default_rng(0)
    results = [
        compare_wells(
            [
                pool[i]
                for pool in (controls, treated)
                for i in rng.permutation(len(pool))[:WELL_COUNT]
            ]
        )
        for _ in range(plate_count)
    ]
    effects = [comparison.effects for _, comparison in results]
    speeds = [effect.effect for plate in effects for effect in plate if effect.measure == "speed"]
    return {
        "any finding": format_proportion([has_finding for has_finding, _ in results]),
        "confounder named": f"{np.mean([any(e.confounders for e in p) for p in effects]):.0%}",
        "speed effect, %": round(float(np.median(speeds)), 1) if speeds else None,
    }


def simulate_track_pool(first_seed: int, size: int, **options: float) -> list[WellHistory]:
    """Return `size` wells, whose true speeds have a geometric mean of exactly 0.5 µm/min."""
    well_effects = np.random.default_rng(first_seed).normal(0, WELL_SD, size)
    speeds = options.pop("speed_um_min", 0.5) * np.exp(well_effects - well_effects.mean())
    return [
        WellHistory(
            make_field(
                simulate_imaged_tracks(first_seed + index, speed_um_min=speed, **options),
                interval_s=options.get("interval_s", 60),
            ),
            np.arange(1, 7) * 1800.0,
        )
        for index, speed in enumerate(speeds)
    ]


def render_video(seed: int, frame_count: int) -> np.ndarray:
    """Return the (t, y, x) frames of an untreated dish."""
    settings = DishSettings(seed=seed, shape_px=(256, 256), pixel_size_um=VIDEO_PIXEL_SIZE_UM)
    dish, frames = Dish(settings.model_copy(update={"cells": 35})), []
    for frame in range(frame_count):
        dish.advance_to(frame * VIDEO_INTERVAL_S)
        frames.append(dish.render())
    return np.array(frames, np.float32)


def analyze_video_pool(videos: Sequence[np.ndarray]) -> list[WellHistory]:
    """Detect and track 8-bit copies of `videos`. A position that is withheld gives no well."""
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory) / f"dish{chr(97 + index)}.tif" for index in range(len(videos))]
        for path, video in zip(paths, videos, strict=True):
            pixels = video.round().clip(0, 255).astype(np.uint8)
            tifffile.imwrite(path, pixels, imagej=True, metadata={"axes": "TYX"})
        run_directory = analyze_files(
            paths,
            Path(directory) / "run",
            pixel_size_um=VIDEO_PIXEL_SIZE_UM,
            interval_s=VIDEO_INTERVAL_S,
            cell_diameter_um=16,
        )
        return [WellHistory(f, [np.inf]) for f in iter_reliable_fields(RunReader(run_directory))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plates", type=int, default=200)
    parser.add_argument("--wells", type=int, default=60, help="in each pool of tracks; 0 skips")
    parser.add_argument("--videos", type=int, default=16, help="in each pool, up to 26; 0 skips")
    parser.add_argument("--frames", type=int, default=37, help="of each video")
    parser.add_argument("--seed", type=int, default=100_000, help="of the first track pool")
    arguments = parser.parse_args()

    if arguments.wells:
        controls, rows = simulate_track_pool(arguments.seed, arguments.wells), []
        cases = TRACK_NUISANCES | {"no nuisance; truly 30% slower": {"speed_um_min": 0.35}}
        for index, (name, options) in enumerate(cases.items(), 1):
            treated = simulate_track_pool(arguments.seed + 1000 * index, arguments.wells, **options)
            rows.append({"Tracks": name} | summarise_plates(controls, treated, arguments.plates))
        print_table(rows)
    if arguments.videos:
        videos = [render_video(seed, arguments.frames) for seed in range(2 * arguments.videos)]
        controls, rows = analyze_video_pool(videos[::2]), []
        for name, apply_nuisance in VIDEO_NUISANCES.items():
            treated = analyze_video_pool([apply_nuisance(video) for video in videos[1::2]])
            row = {"Videos": name, "withheld": arguments.videos - len(treated)}
            rows.append(row | summarise_plates(controls, treated, arguments.plates))
        print_table(rows)


if __name__ == "__main__":
    main()
