"""Which classes a model tells apart, and whether a covariate could explain that instead."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from cellsense_live.core.confounding import find_confounders
from cellsense_live.core.contrasts import estimate_contrasts
from cellsense_live.core.covariates import COVARIATES
from cellsense_live.core.evaluation import SIGNIFICANCE_LEVEL
from cellsense_live.learn.preparation.cohorts import Cohort
from cellsense_live.learn.validation.cross_validation import HeldOutPredictions


@dataclass(frozen=True)
class ClassSeparation:
    """The result of comparing each pair of classes."""

    distinct_classes: list[int]  # told from every other tested class, with no confounder
    confounders: list[str]  # keys of `COVARIATES` that could explain the separation of a pair
    is_explained: bool  # whether they could explain that of every separated pair


def assess_class_separation(predictions: HeldOutPredictions, cohort: Cohort) -> ClassSeparation:
    """Compare the held-out wells of each pair of classes, after the overall test has passed.

    A pair is separated if the difference of its two probabilities is higher for the wells of the
    right class, in a one-sided test blocked by experiment. With two classes, the overall test is
    that test. With more, a class must also be right for more than half of its wells.

    Parameters
    ----------
    predictions
        The held-out predictions for wells.
    cohort
        Gives the wells' classes, experiments and covariates.
    """
    wells, probabilities = predictions.well_index, predictions.probabilities
    labels, experiments = cohort.labels[wells], cohort.design.experiments[wells]
    covariates = {
        name: np.array([cohort.covariates[well].get(name, np.nan) for well in wells])
        for name in COVARIATES
    }
    classes = np.unique(labels).tolist()
    is_correct = probabilities.argmax(axis=1) == labels
    distinct = {c for c in classes if len(classes) == 2 or is_correct[labels == c].mean() > 0.5}
    confounders: list[str] = []
    has_clean_pair = False
    for first, second in combinations(classes, 2):
        in_pair = np.isin(labels, [first, second])
        scores = (probabilities[:, second] - probabilities[:, first])[in_pair]
        design = (labels[in_pair] == second).astype(np.int64), experiments[in_pair]
        contrast = estimate_contrasts(scores, *design, pool_experiments=False)[1]
        is_separated = len(classes) == 2 or (
            contrast.difference > 0
            and contrast.degrees_of_freedom > 0
            and contrast.compute_p_value() / 2 <= SIGNIFICANCE_LEVEL
        )
        pair_covariates = {name: values[in_pair] for name, values in covariates.items()}
        names = (
            find_confounders(scores, *design, pair_covariates).get(1, []) if is_separated else []
        )
        confounders += [name for name in names if name not in confounders]
        if is_separated and not names:
            has_clean_pair = True
        else:
            distinct -= {first, second}
    return ClassSeparation(sorted(distinct), confounders, bool(confounders) and not has_clean_pair)
