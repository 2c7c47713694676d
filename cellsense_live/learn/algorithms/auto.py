"""The default method: noise-free motion features, and image features if available."""

import numpy as np

from cellsense_live.core.arrays import Bools, Floats
from cellsense_live.core.field_of_view import FieldOfView
from cellsense_live.learn.algorithms.interface import Method
from cellsense_live.learn.dataset.samples import TrackSamples, TrainingSet
from cellsense_live.learn.estimators.discriminants import DiscriminantSpec
from cellsense_live.learn.estimators.ensemble import fit_ensemble
from cellsense_live.learn.estimators.outlier_detection import summarise_appearance
from cellsense_live.learn.estimators.voting import FittedClassifier
from cellsense_live.motility.denoised_motion import DenoisedMotion
from cellsense_live.motility.invariant_features import (
    FIELD_FEATURE_ERRORS,
    TRACK_FEATURE_ERRORS,
    compute_field_features,
    compute_track_features,
)

_FEATURE_ERRORS = TRACK_FEATURE_ERRORS | FIELD_FEATURE_ERRORS
FEATURE_NAMES = tuple(_FEATURE_ERRORS)

_HALF_WEIGHT_LENGTH = 15  # observation count at which a track has weight 0.5
_OUTLIER_COLUMNS = [
    FEATURE_NAMES.index(name) for name in ("log_speed", "log_speed_medium", "turn_cosine_short")
]
_SPEED_COLUMNS = np.flatnonzero([name.startswith("log_speed") for name in FEATURE_NAMES])


def extract_features(field: FieldOfView, selected: Bools) -> TrackSamples:
    """Extract one row of features per selected track.

    Parameters
    ----------
    field
        The position since dosing, with k tracks.
    selected
        (k,) mask.

    Returns
    -------
    TrackSamples
        The columns `FEATURE_NAMES`, followed by any image features.
    """
    motion = DenoisedMotion.from_field(field)
    track_values = compute_track_features(motion, cell_diameter_um=field.cell_diameter_um)[selected]
    field_values = np.tile(compute_field_features(motion), (len(track_values), 1))
    values = np.hstack([track_values, field_values])
    return build_samples(field, selected, values, values[:, _OUTLIER_COLUMNS])


def build_samples(
    field: FieldOfView, selected: Bools, motion_values: Floats, motion_outlier_values: Floats
) -> TrackSamples:
    """Append any image features to the motion features, and weight the tracks by their length.

    Parameters
    ----------
    field, selected
        As for `extract_features`; j tracks are selected.
    motion_values, motion_outlier_values
        (j, f) features for classification, and (j, s) for outlier detection.
    """
    values, outlier_values = [motion_values], [motion_outlier_values]
    if field.appearance:
        values.append(field.appearance.get_track_features(field.tracks.ids[selected]))
        outlier_values.append(summarise_appearance(values[-1]))
    lengths = field.tracks.lengths[selected]
    return TrackSamples.from_track_rows(
        np.hstack(values, dtype=np.float32),
        np.hstack(outlier_values),
        lengths / (lengths + _HALF_WEIGHT_LENGTH),
    )


def fit_classifier(training_set: TrainingSet) -> FittedClassifier:
    """Fit the ensembles. Only that for groups uses the features of the whole field."""
    column_count = training_set.wells[0].samples.values.shape[1]
    return fit_ensemble(
        training_set,
        _build_members(len(TRACK_FEATURE_ERRORS), column_count),
        _build_members(len(FEATURE_NAMES), column_count),
        np.array(list(_FEATURE_ERRORS.values())),
    )


def _build_members(motion_feature_count: int, column_count: int) -> list[DiscriminantSpec]:
    """List the discriminants, from the most regularised to the most flexible."""
    motion_columns = np.arange(motion_feature_count)
    members = [
        DiscriminantSpec(_SPEED_COLUMNS[:1]),
        DiscriminantSpec(_SPEED_COLUMNS[1:2]),  # more precise than the first, where it is known
        DiscriminantSpec(_SPEED_COLUMNS, correlation=0.9),
        DiscriminantSpec(motion_columns, correlation=0.7, top_feature_count=4),
        DiscriminantSpec(motion_columns, correlation=0.7, top_feature_count=8),
        DiscriminantSpec(motion_columns, correlation=0.5),
        DiscriminantSpec(motion_columns, correlation=0.9),
    ]
    if (image_columns := np.arange(len(FEATURE_NAMES), column_count)).size:
        members += [
            DiscriminantSpec(image_columns),
            DiscriminantSpec(image_columns, top_feature_count=len(image_columns) // 10 + 1),
        ]
    return members


AUTO_METHOD = Method(
    extract_features,
    fit_classifier,
    FEATURE_NAMES,
    appearance="optional",
    uses_control=True,
    feature_version=2,
)
