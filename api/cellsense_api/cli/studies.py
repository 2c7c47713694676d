"""The `train` and `evaluate` commands."""

from pathlib import Path
from typing import Literal

from cellsense_api.cli.console import print_message, print_warning, show_progress
from cellsense_api.cli.summary import print_evaluation
from cellsense_live.core.errors import CellSenseError
from cellsense_live.learn import training
from cellsense_live.learn.methods import get_method
from cellsense_live.learn.model import save_model
from cellsense_live.recordings import load_study


def train_model(
    study_path: Path, model_path: Path, *, method: str, backbone: str, scheduler: str | None
) -> None:
    """Train a model on a study, save it, and print its held-out evaluation.

    Parameters
    ----------
    study_path
        The study sheet.
    model_path
        The model file to create.
    method, backbone, scheduler
        As for `load_study`.
    """
    get_method(method)  # fail before any video is analysed
    if model_path.exists():
        raise CellSenseError(f"{model_path} already exists. Pass a new file name to --out.")
    model_path.parent.mkdir(parents=True, exist_ok=True)
    with show_progress() as progress:
        recordings = load_study(
            study_path,
            method=method,
            backbone=backbone,
            scheduler=scheduler,
            progress=progress,
            warn=print_warning,
        )
        model = training.train(recordings, method=method, progress=progress)
    save_model(model, model_path)
    print_evaluation(model.evaluation)
    print_message(f"The model is in {model_path}.")


def evaluate_method(
    study_path: Path,
    *,
    method: str,
    backbone: str,
    paper_scheme: Literal["cluster", "half"] | None,
    as_json: bool,
    scheduler: str | None,
) -> None:
    """Print the held-out accuracy of a method on a study.

    Parameters
    ----------
    study_path
        The study sheet.
    method, backbone, scheduler
        As for `load_study`.
    paper_scheme
        An additional hold-out scheme from the papers, or None.
    as_json
        If True, print the whole evaluation as ASCII JSON instead of tables.
    """
    get_method(method)  # fail before any video is analysed
    with show_progress() as progress:
        recordings = load_study(
            study_path,
            method=method,
            backbone=backbone,
            scheduler=scheduler,
            progress=progress,
            warn=print_warning,
        )
        evaluation = training.evaluate(
            recordings, method=method, paper_scheme=paper_scheme, progress=progress
        )
    if as_json:
        print(evaluation.model_dump_json(indent=2, ensure_ascii=True))
    else:
        print_evaluation(evaluation)
