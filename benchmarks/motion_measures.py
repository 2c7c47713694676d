"""Motion measures of simulated persistent walks, under each kind of imaging error."""

import numpy as np

from benchmarks.timing import print_table
from cellsense_live.core.comparison import Measure
from cellsense_live.motility.denoised_motion import DenoisedMotion
from tests.walks import simulate_imaged_tracks

WELL_COUNT = 10
MEASURES: tuple[Measure, ...] = ("speed", "persistence", "confined", "directed")
CASES: dict[str, dict[str, float]] = {
    "0.5 µm/min, no noise": {"noise_um": 0},
    "0.5 µm/min": {},
    "noise of 0.8 µm": {"noise_um": 0.8},
    "noise with a correlation of 0.5 between frames": {"noise_correlation": 0.5},
    "stage jitter of 0.5 µm": {"jitter_um": 0.5},
    "tracks broken every 30 frames": {"max_track_frames": 30},
    "20% of observations missing": {"gaps": 0.2},
    "0.2 µm/min": {"speed_um_min": 0.2},
    "0.1 µm/min": {"speed_um_min": 0.1},
    "arrested": {"speed_um_min": 0},
}


def measure_well(seed: int, options: dict[str, float]) -> list[float]:
    """Return the raw speed and `MEASURES` of one well; NaN for a measure that is withheld."""
    tracks = simulate_imaged_tracks(seed, **options)
    motion = DenoisedMotion.from_tracks(tracks, interval_s=60, cell_diameter_um=20)
    estimates = motion.estimate_measures()
    values = [estimates[name].value if name in estimates else np.nan for name in MEASURES]
    return [motion.raw_speed_um_min, *values]


def main() -> None:
    rows = []
    for case, options in CASES.items():
        means = np.mean([measure_well(seed, options) for seed in range(WELL_COUNT)], axis=0)
        texts = ["" if np.isnan(mean) else f"{mean:.2f}" for mean in means]
        rows.append(
            {"Simulated cells": case} | dict(zip(("raw speed", *MEASURES), texts, strict=True))
        )
    print_table(rows)


if __name__ == "__main__":
    main()
