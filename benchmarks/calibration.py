"""Calibration of `auto`'s probabilities on new dishes, for models of the 14-dish study.

The study's own 14 held-out wells are too few to measure a calibration error of 0.05.
"""

import argparse
from collections import defaultdict

import numpy as np

from benchmarks.simulated_studies import LEVELS, build_field_at_frame, simulate_paper_study
from benchmarks.timing import print_table
from cellsense_live.learn.training import train
from cellsense_live.learn.validation.metrics import compute_balanced_mean, compute_calibration_error

EVALUATED_FRAMES = (180, 360)
FIRST_SEED = 40


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=8)
    parser.add_argument("--new-studies", type=int, default=12, help="of 14 dishes each")
    arguments = parser.parse_args()
    models = [train(simulate_paper_study(FIRST_SEED + seed)) for seed in range(arguments.models)]
    classes, predictions = models[0].card.classes, defaultdict(list)
    for seed in range(arguments.new_studies):
        for recording in simulate_paper_study(FIRST_SEED + arguments.models + seed):
            true_class = classes.index(recording.position.condition)
            for frame in EVALUATED_FRAMES:
                features = models[0].extract_features(build_field_at_frame(recording, frame))
                for model in models:
                    for level, rows in get_probabilities_by_level(
                        model.predict([features])
                    ).items():
                        predictions[frame, level] += [(true_class, *row) for row in rows]
    print_table([compute_calibration_row(*key, np.array(predictions[key])) for key in predictions])


def get_probabilities_by_level(plate_prediction) -> dict[str, list]:
    """Return the probabilities of the labelled tracks, clusters and well of a one-dish plate."""
    (position,) = plate_prediction.positions.values()
    tracks = position.probabilities[np.isfinite(position.probabilities).all(axis=1)]
    groups = (
        [
            [group.probabilities[name] for name in plate_prediction.classes]
            for group in predictions
            if group.label
        ]
        for predictions in (position.clusters.values(), plate_prediction.wells.values())
    )
    return dict(zip(LEVELS, (tracks.tolist(), *groups), strict=True))


def compute_calibration_row(frame: int, level: str, rows: np.ndarray) -> dict[str, object]:
    true_class, probabilities = rows[:, 0].astype(int), rows[:, 1:]
    return {
        "hours": frame // 60,
        "level": level,
        "predictions": len(rows),
        "balanced accuracy, %": 100
        * compute_balanced_mean(probabilities.argmax(axis=1) == true_class, true_class),
        "mean confidence, %": 100 * compute_balanced_mean(probabilities.max(axis=1), true_class),
        "calibration error": compute_calibration_error(probabilities, true_class),
    }


if __name__ == "__main__":
    main()
