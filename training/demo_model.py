"""Trains the demo's model on other simulated dishes: `python -m training.demo_model WORK`.

The dishes are acquired and tracked as the demo's are, so the training data have the same noise.
"""

import sys
from pathlib import Path

from cellsense_api.demo.experiment import DEMO_MODEL_PATH, DOSES_UM, build_demo_plan
from cellsense_hardware.acquisition import run_control
from cellsense_hardware.plan.schema import Plan
from cellsense_live.learn.model import save_model
from cellsense_live.learn.training import train
from cellsense_live.recordings import load_study

EXPERIMENTS = 4
FIRST_SEED = 1000  # disjoint from the demo's seeds


def main(work_directory: Path) -> None:
    rows = ["path,condition,experiment"]
    for experiment in range(EXPERIMENTS):
        run_directory = work_directory / f"experiment-{experiment}"
        if not run_directory.exists():
            plan = build_demo_plan(seed=FIRST_SEED + experiment * len(DOSES_UM))
            run_control.create_run(Plan.model_validate(plan), run_directory)
            run_control.start_acquisition(run_directory).wait()
        rows += [f"{run_directory.name},{condition},{experiment}" for condition in DOSES_UM]
    sheet = work_directory / "study.csv"
    sheet.write_text("\n".join(rows), encoding="utf-8")
    model = train(load_study(sheet, backbone="none"))  # the demo must need no download
    DEMO_MODEL_PATH.unlink(missing_ok=True)
    save_model(model, DEMO_MODEL_PATH)
    print(model.card.validation.summary)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
