"""The machine learning phenomics method: classifiers on image features over time."""

from collections.abc import Callable
from functools import partial

import numpy as np

from cellsense_live.core.arrays import Bools, Floats, Ints
from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.field_of_view import FieldOfView
from cellsense_live.learn.algorithms.interface import Method
from cellsense_live.learn.dataset.samples import TrackSamples, TrainingSet
from cellsense_live.learn.estimators.classifiers import fit_svm, standardise_features
from cellsense_live.learn.estimators.outlier_detection import summarise_appearance
from cellsense_live.learn.estimators.scorers import (
    FeatureSubsetScorer,
    ForestScorer,
    LinearScorer,
    NearestNeighbourScorer,
    Scorer,
)
from cellsense_live.learn.estimators.voting import FittedClassifier
from cellsense_live.phenomics.recipe import AppearanceMeasure, AppearanceRecipe

_Trainer = Callable[[Floats, Ints, int], LinearScorer | ForestScorer | NearestNeighbourScorer]

_NEIGHBOUR_COUNT = 9
_TOP_FEATURE_FRACTION = 0.025  # used by the nearest-neighbour classifier
_TREE_COUNT = 60
_MAX_LEAF_COUNT = 64
_MAX_ROWS_PER_TREE = 2000


def extract_features(
    field: FieldOfView, selected: Bools, *, measure: AppearanceMeasure
) -> TrackSamples:
    """Return the image features of the tracks in the (k,) mask `selected`, one row each."""
    assert field.appearance  # no track is eligible without it
    if (
        measure != "variation"
        and AppearanceRecipe.from_text(field.appearance.recipe).measure != measure
    ):
        raise CellSenseError("This method has image features of its own. Give it to `load_study`.")
    values = field.appearance.get_track_features(field.tracks.ids[selected]).astype(np.float32)
    return TrackSamples.from_track_rows(values, summarise_appearance(values))


def compute_roc_auc(values: Floats, labels: Ints, class_count: int) -> Floats:
    """Compute each feature's one-versus-rest area under the ROC curve.

    Parameters
    ----------
    values
        (r, f) finite features.
    labels
        (r,) class indices below `class_count`.

    Returns
    -------
    Floats
        (class_count, f) areas.
    """
    from scipy.stats import rankdata

    in_class = labels == np.arange(class_count)[:, None]
    class_sizes = in_class.sum(axis=1, keepdims=True)
    mean_ranks = in_class @ rankdata(values, axis=0).astype(np.float64) / class_sizes
    return np.asarray((mean_ranks - (class_sizes + 1) / 2) / (len(labels) - class_sizes))


def select_tail_features(areas: Floats) -> Ints:
    """Select the features whose AUC for any class is outside the 10th to 90th percentile."""
    low, high = np.quantile(areas, [0.1, 0.9], axis=1, keepdims=True)
    outside = (areas < low) | (areas > high)
    # If many features separate the classes perfectly, they all equal the percentile.
    outside |= ((areas == low) & (low == 0)) | ((areas == high) & (high == 1))
    return np.flatnonzero(outside.any(axis=0)) if outside.any() else np.arange(areas.shape[1])


def select_top_features(areas: Floats) -> Ints:
    """Select the `_TOP_FEATURE_FRACTION` of features whose AUC is furthest from 0.5."""
    order = np.argsort(-np.abs(areas - 0.5).max(axis=0), kind="stable")
    return np.sort(order[: int(np.ceil(_TOP_FEATURE_FRACTION * len(order)))])


def fit_diagonal_lda(values: Floats, labels: Ints, class_count: int) -> LinearScorer:
    """Fit linear discriminant analysis with a diagonal covariance."""
    standardised, centre, scale = standardise_features(values)
    groups = [standardised[labels == label] for label in range(class_count)]
    means = np.array([rows.mean(axis=0) for rows in groups]).T
    weights = means / (np.mean([rows.var(axis=0) for rows in groups], axis=0)[:, None] + 1e-3)
    bias = -(means * weights).sum(axis=0) / 2
    return LinearScorer(centre=centre, weights=weights / scale[:, None], bias=bias)


def fit_random_forest(values: Floats, labels: Ints, class_count: int) -> ForestScorer:
    """Fit a seeded random forest, and export its trees as arrays."""
    from sklearn.ensemble import RandomForestClassifier

    forest = RandomForestClassifier(
        _TREE_COUNT,
        max_leaf_nodes=_MAX_LEAF_COUNT,
        max_samples=min(len(values), _MAX_ROWS_PER_TREE),
        class_weight="balanced",
        random_state=0,
    ).fit(values, labels)
    splits = np.full((_TREE_COUNT, 2 * _MAX_LEAF_COUNT - 1, 4), -1.0)
    class_fractions = np.zeros((*splits.shape[:2], class_count))
    for index, tree in enumerate(estimator.tree_ for estimator in forest.estimators_):
        parts = tree.feature.clip(0), tree.threshold, tree.children_left, tree.children_right
        splits[index, : tree.node_count] = np.column_stack(parts)
        class_fractions[index, : tree.node_count] = tree.value[:, 0]
    return ForestScorer(splits=splits, shares=class_fractions)


def fit_nearest_neighbours(
    values: Floats, labels: Ints, class_count: int
) -> NearestNeighbourScorer:
    """Store the standardised rows, with votes weighted so that classes count equally."""
    standardised, centre, scale = standardise_features(values)
    votes = np.eye(class_count)[labels] / np.bincount(labels)
    count = min(_NEIGHBOUR_COUNT, len(values))
    return NearestNeighbourScorer(
        centre=centre, gain=1 / scale, rows=standardised, votes=votes, count=count
    )


def fit_classifier(training_set: TrainingSet, *, trainer: _Trainer) -> FittedClassifier:
    """Select features by their AUC in the training set, and fit `trainer` to them."""
    values, labels = training_set.samples.values, training_set.row_labels
    select_features = (
        select_top_features if trainer is fit_nearest_neighbours else select_tail_features
    )
    columns = select_features(compute_roc_auc(values, labels, training_set.class_count))
    trained = trainer(values[:, columns], labels, training_set.class_count)
    scorer: Scorer = FeatureSubsetScorer(columns=tuple(columns.tolist()), scorer=trained)
    return FittedClassifier(scorer=scorer)


_TRAINERS: dict[str, _Trainer] = {
    "": fit_svm,
    "-forest": fit_random_forest,
    "-lda": fit_diagonal_lda,
    "-knn": fit_nearest_neighbours,
}
_VARIANTS: dict[str, tuple[AppearanceMeasure, _Trainer]] = {
    **{f"phenomics{name}": ("variation", trainer) for name, trainer in _TRAINERS.items()},
    **{f"phenomics-shape{name}": ("shape", trainer) for name, trainer in _TRAINERS.items()},
    "phenomics-single-time": ("single-time", fit_svm),
    "phenomics-no-suppression": ("unsuppressed", fit_svm),
}

VARIANTS = {
    name: Method(
        partial(extract_features, measure=measure),
        partial(fit_classifier, trainer=trainer),
        appearance="needed",
        tracking_covariates=("track_length",),
        permutation_count=39 if trainer is fit_random_forest else 99,
    )
    for name, (measure, trainer) in _VARIANTS.items()
}


def get_appearance_measure(method: str) -> AppearanceMeasure:
    """Return the kind of image features that the method named `method` is trained on."""
    return _VARIANTS[method][0] if method in _VARIANTS else "variation"
