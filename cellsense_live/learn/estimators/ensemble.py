"""An ensemble of discriminants, weighted and calibrated by inner cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cellsense_live.core.arrays import Bools, Floats, Ints
from cellsense_live.learn.dataset.design import StudyDesign
from cellsense_live.learn.dataset.samples import TrainingSet, centre_features
from cellsense_live.learn.estimators.discriminants import (
    ClassStatistics,
    DiscriminantSpec,
    WellMoments,
)
from cellsense_live.learn.estimators.scorers import LinearScorer, softmax
from cellsense_live.learn.estimators.voting import FittedClassifier, GroupClassifier

_INNER_FOLD_COUNT = 5
_GAINS = np.geomspace(0.003, 6, 34)  # candidate score multipliers
_GAIN_PRIOR = np.log(_GAINS / 0.7) ** 2 / 4  # log-prior penalty; dominates with few wells
_INVERSE_TEMPERATURE = 0.5  # 0 weights members equally; 1 treats held-out wells as independent
_LABEL_SMOOTHING = 0.1  # pseudo-count of a uniform prediction
_EFFECTIVE_TRACKS_PER_WELL = 10  # effective sample size of one well's tracks
_MAX_CALIBRATION_TRACKS = 6000  # subsampled beyond this
_DEFAULT_HALF_SATURATION = 10.0  # `GroupClassifier.half` if nothing can be held out


@dataclass(frozen=True)
class _HeldOutScores:
    """The scores of m members for n held-out wells or tracks."""

    scores: Floats  # (classes, m, n)
    well_index: Ints  # (n,)


def fit_ensemble(
    training_set: TrainingSet,
    track_members: Sequence[DiscriminantSpec],
    group_members: Sequence[DiscriminantSpec],
    systematic_errors: Floats,
) -> FittedClassifier:
    """Fit one ensemble for tracks and one for groups of tracks.

    Parameters
    ----------
    training_set
        The training wells, which are also split into the inner folds.
    track_members, group_members
        The discriminants of each ensemble.
    systematic_errors
        (c,) for the leading features, whose correlations are modelled: the class difference that
        imaging alone could cause.

    Returns
    -------
    FittedClassifier
        Each ensemble, collapsed into one linear scorer.
    """
    moments = WellMoments.from_training_set(training_set, systematic_errors)
    folds = _make_inner_folds(training_set, moments.is_scored)
    group_classifier = _fit_group_classifier(moments, folds, group_members)
    if training_set.wells_only:
        return FittedClassifier(scorer=group_classifier.scorer, pool=group_classifier)
    return FittedClassifier(
        scorer=_fit_track_scorer(training_set, moments, folds, track_members), pool=group_classifier
    )


def _make_inner_folds(training_set: TrainingSet, is_scored: Bools) -> list[Bools]:
    experiments = np.unique([item.experiment for item in training_set.wells], return_inverse=True)[
        1
    ]
    design = StudyDesign(training_set.labels, experiments, is_scored)
    folds = design.make_folds(_INNER_FOLD_COUNT) if design.held_out else []
    # A class that would vanish from training stays in it.
    return [
        is_held_out & np.isin(training_set.labels, training_set.labels[~is_held_out])
        for is_held_out in folds
    ]


def _fit_group_classifier(
    moments: WellMoments, folds: list[Bools], members: Sequence[DiscriminantSpec]
) -> GroupClassifier:
    all_wells = np.ones(len(moments.labels), bool)
    discriminants = _fit_members(moments, all_wells, members, per_track=False)
    held_out = _score_held_out(
        moments, folds, members, moments.means, np.arange(len(all_wells)), per_track=False
    )
    if held_out is None:
        return GroupClassifier(
            scorer=_combine_members(discriminants, np.full(len(members), 0.5 / len(members))),
            half=_DEFAULT_HALF_SATURATION,
        )
    true_labels, track_weights = (
        moments.labels[held_out.well_index],
        moments.track_weights[held_out.well_index],
    )
    member_weights = _compute_member_weights(held_out.scores, true_labels, len(true_labels))
    ensemble_scores = member_weights @ held_out.scores
    half = _estimate_half_saturation(
        moments,
        _combine_members(discriminants, member_weights),
        ensemble_scores,
        true_labels,
        track_weights,
    )
    saturation = track_weights / (track_weights + half)
    gain, _ = _calibrate_gains(
        ensemble_scores[:, None] * saturation / saturation.mean(), true_labels, len(true_labels)
    )
    return GroupClassifier(
        scorer=_combine_members(discriminants, member_weights * gain / saturation.mean()), half=half
    )


def _fit_track_scorer(
    training_set: TrainingSet,
    moments: WellMoments,
    folds: list[Bools],
    members: Sequence[DiscriminantSpec],
) -> LinearScorer:
    discriminants = _fit_members(
        moments, np.ones(len(moments.labels), bool), members, per_track=True
    )
    samples = training_set.samples
    subsample = slice(None, None, len(samples) // _MAX_CALIBRATION_TRACKS + 1)
    well_index = np.repeat(
        np.arange(len(training_set.wells)), [len(w.samples) for w in training_set.wells]
    )[subsample]
    held_out = _score_held_out(
        moments,
        folds,
        members,
        samples.values[subsample],
        well_index,
        samples.weight[subsample],
        per_track=True,
    )
    if held_out is None:
        return _combine_members(discriminants, np.full(len(members), 1 / len(members)))
    true_labels = moments.labels[held_out.well_index]
    effective_count = min(
        len(true_labels), _EFFECTIVE_TRACKS_PER_WELL * len(set(held_out.well_index.tolist()))
    )
    member_weights = _compute_member_weights(held_out.scores, true_labels, effective_count)
    gain, _ = _calibrate_gains(
        (member_weights @ held_out.scores)[:, None], true_labels, len(true_labels)
    )
    return _combine_members(discriminants, member_weights * gain)


def _fit_members(
    moments: WellMoments,
    is_training: Bools,
    members: Sequence[DiscriminantSpec],
    *,
    per_track: bool,
) -> tuple[Floats, Floats, Floats]:
    """Return the members' (f,) centre, (m, f, classes) weights and (m, classes) biases."""
    statistics = ClassStatistics.from_moments(moments, is_training, per_track=per_track)
    weights, biases = zip(*map(statistics.fit_discriminant, members), strict=True)
    return statistics.centre, np.array(weights), np.array(biases)


def _combine_members(fitted: tuple[Floats, Floats, Floats], member_weights: Floats) -> LinearScorer:
    centre, weights, biases = fitted
    return LinearScorer(
        centre=centre,
        weights=np.tensordot(member_weights, weights, 1),
        bias=member_weights @ biases,
    )


def _score_held_out(
    moments: WellMoments,
    folds: list[Bools],
    members: Sequence[DiscriminantSpec],
    values: Floats,
    well_index: Ints,
    weight: Floats | None = None,
    *,
    per_track: bool,
) -> _HeldOutScores | None:
    """Score each row of `values` with members trained without its well, `well_index`."""
    scores, wells = [], []
    for is_held_out in folds:
        if (rows := (is_held_out & moments.is_scored)[well_index]).any():
            centre, weights, biases = _fit_members(
                moments, ~is_held_out, members, per_track=per_track
            )
            fold_scores = (
                centre_features(values[rows], centre) @ weights + biases[:, None]
            ).transpose(2, 0, 1)
            scores.append(fold_scores if weight is None else fold_scores * weight[rows])
            wells.append(well_index[rows])
    return (
        _HeldOutScores(np.concatenate(scores, axis=-1), np.concatenate(wells)) if scores else None
    )


def _compute_member_weights(scores: Floats, true_labels: Ints, effective_count: float) -> Floats:
    """Return each of the m members' gain times a softmax weight of its held-out loss.

    Selecting the single best member would mostly select on noise.
    """
    gains, losses = _calibrate_gains(scores, true_labels, effective_count)
    return gains * softmax(-_INVERSE_TEMPERATURE * losses)


def _calibrate_gains(
    scores: Floats, true_labels: Ints, effective_count: float
) -> tuple[Floats, Floats]:
    """Return the (m,) gains of least log loss, and that loss for `effective_count` samples."""
    counts = np.bincount(true_labels)
    class_weights = 1 / (counts[true_labels] * np.count_nonzero(counts))
    shifted = np.ascontiguousarray(scores - scores.max(axis=0), np.float32)
    true_scores = shifted[true_labels, :, np.arange(len(true_labels))].T @ class_weights
    # Smoothed targets, as in Platt scaling, prevent certainty after a few correct predictions.
    smoothing = _LABEL_SMOOTHING / (effective_count + 1)
    target = (1 - smoothing) * true_scores + smoothing * shifted.mean(axis=0) @ class_weights
    gains = _GAINS[:, None].astype(np.float32)
    normalisers = np.log(np.exp(gains[:, :, None, None] * shifted).sum(axis=1)) @ class_weights
    losses = effective_count * (normalisers - gains * target)
    best = (losses + _GAIN_PRIOR[:, None]).argmin(axis=0)
    return _GAINS[best], losses[best, np.arange(len(best))]


def _estimate_half_saturation(
    moments: WellMoments,
    scorer: LinearScorer,
    scores: Floats,
    true_labels: Ints,
    track_weights: Floats,
) -> float:
    """Return the scores' within-well variance over their between-well variance."""
    correlated_count = moments.scatter.shape[1]
    weights = scorer.weights - scorer.weights.mean(axis=1, keepdims=True)
    correlated_weights, image_weights = weights[:correlated_count], weights[correlated_count:]
    squares = (moments.scatter.sum(axis=0) @ correlated_weights * correlated_weights).sum()
    # Image features are mostly positively correlated.
    squares += (
        (np.sqrt(moments.squares[:, correlated_count:].sum(axis=0)) @ np.abs(image_weights)) ** 2
    ).sum() / 2
    within = squares / max((moments.track_weights - 1).clip(min=0).sum(), 1)
    scores = scores - scores.mean(axis=0)
    in_class = true_labels[:, None] == np.unique(true_labels)
    residuals = scores - (scores @ in_class / in_class.sum(axis=0)) @ in_class.T
    observed = (residuals * residuals).sum() / max(len(true_labels) - in_class.shape[1], 1)
    between = max(observed - within * np.mean(1 / track_weights.clip(min=1)), observed / 2)
    return (
        float(np.clip(within / between, 1, 2 * track_weights.mean() + 1))
        if between > 0
        else _DEFAULT_HALF_SATURATION
    )
