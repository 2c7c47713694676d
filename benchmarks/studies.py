"""Held-out accuracy on the three real studies, and false positives under shuffled labels."""

import argparse
import time
from dataclasses import replace

import numpy as np

from benchmarks.false_alarms import format_proportion
from benchmarks.timing import DATA_DIRECTORY, print_table
from cellsense_live.core.evaluation import SIGNIFICANCE_LEVEL, AccuracyScore, Evaluation
from cellsense_live.core.progress import ignore_progress
from cellsense_live.core.study import Recording
from cellsense_live.learn.preparation.cohorts import prepare_study
from cellsense_live.learn.training import METHODS, evaluate
from cellsense_live.learn.validation.significance import run_permutation_test
from cellsense_live.recordings import load_study

STUDY_NAMES = ("fibroblast-mycras", "leukocyte-chemokines", "muscle-fgf2")


def _format_accuracy(score: AccuracyScore) -> str:
    low, high = (round(100 * bound) for bound in score.interval)
    return f"{100 * score.balanced_accuracy:.0f} ({low} to {high})"


def _evaluate_study(study: str, recordings: list[Recording], method: str) -> dict[str, object]:
    start = time.perf_counter()
    evaluation: Evaluation = evaluate(recordings, method=method)
    return {
        "study": study,
        "method": method,
        "chance, %": round(100 * evaluation.chance),
        "tracks, %": _format_accuracy(evaluation.track),
        "wells, %": _format_accuracy(evaluation.well),
        "p": f"{evaluation.p_value:.2g}",
        "status": evaluation.validation.status,
        "calibration error, tracks / wells": (
            f"{evaluation.track.calibration_error:.2f} / {evaluation.well.calibration_error:.2f}"
        ),
        "s": time.perf_counter() - start,
    }


def _set_control_condition(recording: Recording, condition: str) -> Recording:
    control = recording.position.condition == condition
    return replace(recording, position=recording.position.model_copy(update={"control": control}))


def _measure_false_positive_rate(
    study: str, recordings: list[Recording], shuffle_count: int
) -> dict[str, object]:
    """Run a full permutation test on each shuffled design, as for a user's study."""
    method = replace(METHODS["auto"], permutation_count=39)
    cohort = prepare_study(recordings, method, ignore_progress).cohorts[-1]
    designs = cohort.design.make_permutations(shuffle_count)
    p_values = [
        run_permutation_test(method, cohort.wells, design, ignore_progress)[0] for design in designs
    ]
    false_positive_rate = format_proportion(np.array(p_values) <= SIGNIFICANCE_LEVEL)
    return {
        "Shuffled labels": study,
        "shuffles": len(designs),
        "called significant": false_positive_rate,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baselines", action="store_true", help="every variant of cms too")
    parser.add_argument("--shuffles", type=int, default=0, help="about 0.5 s each for each study")
    arguments = parser.parse_args()
    methods = ["auto", "cms", *(name for name in METHODS if arguments.baselines and "cms-" in name)]
    studies = {
        name.split("-")[0]: load_study(DATA_DIRECTORY / f"study-{name}/study.csv")
        for name in STUDY_NAMES
    }
    rows = [
        _evaluate_study(name, study, method)
        for name, study in studies.items()
        for method in methods
    ]
    controlled = [_set_control_condition(recording, "pbs") for recording in studies["leukocyte"]]
    print_table([*rows, _evaluate_study("leukocyte, PBS named as control", controlled, "auto")])
    if arguments.shuffles:
        print_table(
            [
                _measure_false_positive_rate(name, study, arguments.shuffles)
                for name, study in studies.items()
            ]
        )


if __name__ == "__main__":
    main()
