"""Training and evaluation of a model from a study's recordings."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from threadpoolctl import threadpool_limits

from cellsense_live.core.duplicates import compute_signature
from cellsense_live.core.evaluation import Evaluation
from cellsense_live.core.progress import ProgressCallback, ignore_progress
from cellsense_live.core.study import Recording
from cellsense_live.learn.dataset.samples import TrainingSet
from cellsense_live.learn.estimators.outlier_detection import OutlierDetector
from cellsense_live.learn.methods import METHODS, get_method
from cellsense_live.learn.model import Model
from cellsense_live.learn.preparation.cohorts import PreparedStudy, prepare_study
from cellsense_live.learn.time_models import TimeModelSeries, TimePointModel
from cellsense_live.learn.validation.assessment import evaluate_method
from cellsense_live.learn.validation.significance import get_untestable_reason

__all__ = ["METHODS", "evaluate", "train"]


def train(
    recordings: Sequence[Recording],
    *,
    method: str = "auto",
    progress: ProgressCallback = ignore_progress,
) -> Model:
    """Train a model of the recordings' conditions.

    Parameters
    ----------
    recordings
        One entry per position, from `load_study`.
    method
        A key of `METHODS`.
    progress
        Called with a step's name, its completed count and its total.

    Returns
    -------
    Model
        The model, which includes its held-out evaluation.

    Raises
    ------
    CellSenseError
        If the method is unknown or the study does not support it.
    """
    study, normalised = _prepare_studies(recordings, method, progress)
    with threadpool_limits(1):  # the matrices are too small to gain from threads
        return Model(
            method=method,
            interval_s=study.interval_s,
            appearance_recipe=study.appearance_recipe,
            alone=_train_series(study, method, progress),
            with_control=_train_series(normalised, method, progress) if normalised else None,
            feature_version=get_method(method).feature_version,
            training_signatures=[compute_signature(recording.tracks) for recording in recordings],
        )


def evaluate(
    recordings: Sequence[Recording],
    *,
    method: str = "auto",
    paper_scheme: Literal["cluster", "half"] | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Evaluation:
    """Evaluate a method with whole experiments held out, or wells if the design requires it.

    Parameters
    ----------
    recordings
        One entry per position, from `load_study`.
    method
        A key of `METHODS`.
    paper_scheme
        If given, the accuracy under this scheme of the papers is added.
    progress
        Called with a step's name, its completed count and its total.

    Returns
    -------
    Evaluation
        Accuracy, significance, feature importance and notes on the design.
    """
    study, normalised = _prepare_studies(recordings, method, progress)
    with threadpool_limits(1):
        return evaluate_method(normalised or study, method, paper_scheme, progress)


def _prepare_studies(
    recordings: Sequence[Recording], method: str, progress: ProgressCallback
) -> tuple[PreparedStudy, PreparedStudy | None]:
    """Return the study, and its control-normalised form if the design (not the result) allows."""
    study = prepare_study(recordings, get_method(method), progress)
    if not get_method(method).uses_control or not study.cohorts[-1].is_control.any():
        return study, None
    cause = "not every experiment has one"
    if normalised := study.normalise_to_control():
        raw_design, normalised_design = study.cohorts[-1].design, normalised.cohorts[-1].design
        becomes_untestable = get_untestable_reason(normalised_design) and not get_untestable_reason(
            raw_design
        )
        if (
            normalised_design.held_out
            and normalised_design.held_out == raw_design.held_out
            and not becomes_untestable
        ):
            return study, normalised
        cause = "too few wells would be left to test"
    note = f"Features are not taken relative to the control, because {cause}."
    return replace(study, notes=(*study.notes, note)), None


def _train_series(study: PreparedStudy, method: str, progress: ProgressCallback) -> TimeModelSeries:
    evaluation = evaluate_method(study, method, None, progress)
    time_models = []
    for completed, cohort in enumerate(study.cohorts, 1):
        training_set = TrainingSet(cohort.wells, cohort.labels, len(study.classes))
        classifier, detector = (
            get_method(method).fit(training_set),
            OutlierDetector.from_wells(cohort.wells),
        )
        time_models.append(
            TimePointModel(elapsed_s=cohort.elapsed_s, fit=classifier, familiar=detector)
        )
        progress("Training", completed, len(study.cohorts))
    return TimeModelSeries(evaluation=evaluation, stages=tuple(time_models))
