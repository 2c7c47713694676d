"""Creates the fixtures of a release, once: `python -m tests.formats.freeze DIRECTORY`."""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from cellsense_hardware.acquisition import run_control
from cellsense_hardware.plan.schema import Plan
from cellsense_live import analyze_files, open_run
from cellsense_live.learn.model import save_model
from cellsense_live.learn.training import METHODS, train
from cellsense_live.recordings import load_study
from cellsense_live.store.annotations import (
    DosingAnnotation,
    LayoutAnnotation,
    TrackExclusion,
    WellExclusion,
    add_annotation,
)
from tests.formats.summaries import summarize_model, summarize_run
from tests.runs import CALIBRATION, make_track_table, run_analysis, save_video


def acquire_run(run_directory, *, wells, frames, side_px, cells, **plan_keys):
    positions = [
        {
            "x": 900 * index,
            "y": 0,
            "name": f"A{index + 1}",
            "well": f"A{index + 1}",
            "dose": 10 * (index % 2),
        }
        | {"condition": "drug" if index % 2 else "DMSO", "control": not index % 2}
        for index in range(wells)
    ]
    plan = {
        "microscope": "simulator",
        "clock": "fast",
        "pixel_size_um": 1.3,
        "cell_diameter_um": 16,
        "simulator": {"shape_px": [side_px, side_px], "cells": cells},
        "sequence": {"time_plan": {"interval": 600, "loops": frames}, "stage_positions": positions},
    }
    run_control.create_run(Plan.model_validate(plan | plan_keys), run_directory)
    run_control.start_acquisition(run_directory).wait()
    run_analysis(run_directory)


def main(output_directory):
    (output_directory / "models").mkdir(parents=True)
    with tempfile.TemporaryDirectory() as temporary_directory:
        root = Path(temporary_directory)
        acquire_run(root / "study", wells=4, frames=14, side_px=128, cells=14)
        (root / "study.csv").write_text("path,condition,experiment\nstudy,DMSO,1\nstudy,drug,1\n")
        model_summaries = {}
        for method in METHODS:
            study = load_study(root / "study.csv", method=method)
            model = train(study, method=method)
            features = (
                study[0].appearance_at(7800).values.shape[1] if model.appearance_recipe else 1
            )
            model_summaries[method] = summarize_model(model, features)
            save_model(model, output_directory / "models" / f"{method}.cellsense")

        runs_directory = root / "runs"
        model = str(output_directory / "models/cms.cellsense")
        acquire_run(
            runs_directory / "acquired", wells=2, frames=14, side_px=96, cells=12, model=model
        )
        run = open_run(runs_directory / "acquired")
        observation = run.tracks.iloc[0]
        for annotation in (
            DosingAnnotation(time_s=0),
            WellExclusion(positions=("A2",)),
            WellExclusion(positions=("A2",), excluded=False),
            TrackExclusion(
                position="A1", frame=observation.frame, y_um=observation.y_um, x_um=observation.x_um
            ),
            LayoutAnnotation(
                positions=(run.manifest.positions[1].model_copy(update={"dose_unit": "µM"}),)
            ),
        ):
            add_annotation(run.reader.directory, annotation)
        run_analysis(run.reader.directory)
        analyze_files(save_video(root / "cells.tif", 2), runs_directory / "video", **CALIBRATION)
        make_track_table([0], frames=6).to_csv(root / "tracks.csv", index=False)
        analyze_files(root / "tracks.csv", runs_directory / "table", **CALIBRATION)

        for path in [
            *runs_directory.glob("*/*.json"),
            *runs_directory.glob("*/*.yaml"),
        ]:  # no path of this machine
            text = (
                path.read_text("utf-8")
                .replace(temporary_directory, "/data")
                .replace(str(output_directory), "/data")
            )
            path.write_text(text, "utf-8")
        for path in [*runs_directory.rglob("*.log"), *runs_directory.rglob("*.lock*")]:
            path.unlink()
        expected = {
            "runs": {
                path.name: summarize_run(path) for path in runs_directory.iterdir() if path.is_dir()
            },
            "models": model_summaries,
        }
        shutil.make_archive(str(output_directory / "runs"), "zip", runs_directory)
    (output_directory / "expected.json").write_text(json.dumps(expected, sort_keys=True), "utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
