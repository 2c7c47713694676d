"""Classification accuracy of image features, and its robustness to illumination and focus.

`--reference` adds ResNet-50 at 224 px (ten minutes); `--baselines` adds the paper's baselines.
"""

import argparse
import os
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.phenomics_studies import (
    CONDITIONS,
    DEFAULT_IMAGING,
    INTERVAL_S,
    PIXEL_SIZE_UM,
    ImagingSettings,
    build_reshaped_study,
    write_simulated_study,
)
from benchmarks.timing import print_table
from cellsense_live import open_run
from cellsense_live.core.evaluation import Evaluation
from cellsense_live.core.predictions import AbstentionReason
from cellsense_live.ingest.analyze import analyze_files
from cellsense_live.learn.model import save_model
from cellsense_live.learn.training import METHODS, evaluate, train
from cellsense_live.phenomics.backbones import DEFAULT_BACKBONE
from cellsense_live.recordings import load_study

IMAGING_PERTURBATIONS = {
    "none": DEFAULT_IMAGING,
    "bias 0.3": ImagingSettings(bias=0.3, clipped=False),
    "bias 0.5": ImagingSettings(bias=0.5, clipped=False),
    "bias 0.3, clipped": ImagingSettings(bias=0.3),
    "bias 0.5, clipped": ImagingSettings(bias=0.5),
    "gain 0.6": ImagingSettings(gain=0.6),
    "gradient 40%": ImagingSettings(gradient=0.4),
    "defocus +3 µm": ImagingSettings(defocus_um=3),
    "defocus -3 µm": ImagingSettings(defocus_um=-3),
}
NUISANCE_STUDY_COUNT = 6
NUISANCES = {
    "half the light, with a gradient": ImagingSettings(light=0.5, gradient=0.3),
    "defocus +3 µm": ImagingSettings(defocus_um=3),
    "defocus -3 µm": ImagingSettings(defocus_um=-3),
}


def format_scores(evaluation: Evaluation) -> dict[str, object]:
    return {
        "tracks %": 100 * evaluation.track.balanced_accuracy,
        "wells %": 100 * evaluation.well.balanced_accuracy,
        "p": evaluation.p_value,
    }


def compare_backbones(sheet_path: Path, names: list[str]) -> None:
    rows = []
    for name in names:
        for study, recordings in (
            ("simulated", load_study(sheet_path, backbone=name)),
            ("MDA-MB-231", build_reshaped_study(name, first_frame=180)),
        ):
            scores = format_scores(evaluate(recordings, method="phenomics"))
            track_count = sum(
                len(recording.appearance_at(1e6).track_ids) for recording in recordings
            )
            rows.append({"study": study, "backbone": name, "tracks": track_count} | scores)
    print_table(rows)


def compare_methods(sheet_path: Path) -> None:
    names = ["auto", *(name for name in METHODS if name.startswith("phenomics"))]
    evaluations = (evaluate(load_study(sheet_path, method=name), method=name) for name in names)
    print_table(
        [{"method": evaluation.method} | format_scores(evaluation) for evaluation in evaluations]
    )


def measure_robustness(
    work_directory: Path, sheet_path: Path, method: str, names: list[str]
) -> None:
    """Train under the default imaging, and test on other dishes under each perturbation."""
    model_path, rows = work_directory / f"{method}.cellsense", []
    if not model_path.exists():
        save_model(train(load_study(sheet_path, method=method), method=method), model_path)
    for name in names:
        imaging, study_directory = IMAGING_PERTURBATIONS[name], work_directory / f"test {name}"
        write_simulated_study(
            study_directory, seed=100, experiment_count=8, cell_count=40, imaging=(imaging, imaging)
        )
        calibration = {
            "pixel_size_um": PIXEL_SIZE_UM,
            "interval_s": INTERVAL_S,
            "cell_diameter_um": 16,
        }
        run_directory = study_directory / method
        run = open_run(
            analyze_files(
                sorted(study_directory.glob("*.tif")),
                run_directory,
                model=model_path,
                **calibration,
            )
        )
        tracks = run.predictions[run.predictions["reason"] != AbstentionReason.TOO_SHORT.message]
        truth = tracks["position"].astype(str).map(lambda video: CONDITIONS[int(video) % 2])
        labelled = tracks["label"].notna()
        balanced_accuracy = (tracks["label"] == truth)[labelled].groupby(truth).mean().mean()
        scores = {
            "tracks": len(tracks),
            "labelled %": 100 * labelled.mean(),
            "balanced accuracy %": 100 * balanced_accuracy,
        }
        rows.append({"method": method, "test videos": name} | scores)
    print_table(rows)


def measure_nuisance_effects(work_directory: Path) -> None:
    """Evaluate studies whose conditions differ only in their imaging settings."""
    rows = []
    for nuisance_index, (name, imaging) in enumerate(NUISANCES.items()):
        sheet_paths = [
            write_simulated_study(
                work_directory / f"only {name} {study}",
                seed=200 + 20 * nuisance_index + 100 * study,
                experiment_count=8,
                cell_count=30,
                shape_effect=0,
                imaging=(DEFAULT_IMAGING, imaging),
            )
            for study in range(NUISANCE_STUDY_COUNT)
        ]
        for method in ("phenomics", "auto"):
            scores = pd.DataFrame(
                format_scores(evaluate(load_study(sheet_path), method=method))
                for sheet_path in sheet_paths
            )
            significant = f"{(scores.pop('p') <= 0.05).sum()} of {len(sheet_paths)}"
            row = {"only difference": name, "method": method, **scores.mean()}
            rows.append(row | {"significant": significant})
    print_table(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reference", action="store_true")
    parser.add_argument("--baselines", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        work_directory, os.environ["CELLSENSE_CACHE"] = (
            Path(temporary_directory),
            temporary_directory,
        )
        sheet_path = write_simulated_study(
            work_directory / "study", seed=0, experiment_count=6, cell_count=24
        )
        compare_backbones(
            sheet_path,
            [DEFAULT_BACKBONE, "resnet50"] if arguments.reference else [DEFAULT_BACKBONE],
        )
        measure_robustness(work_directory, sheet_path, "phenomics", list(IMAGING_PERTURBATIONS))
        measure_nuisance_effects(work_directory)
        if arguments.baselines:
            compare_methods(sheet_path)
            clipped = ["none", "bias 0.3, clipped", "bias 0.5, clipped"]
            measure_robustness(work_directory, sheet_path, "phenomics-no-suppression", clipped)


if __name__ == "__main__":
    main()
