"""The interface of a method: a feature extractor and a classifier trainer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from cellsense_live.core.arrays import Bools
from cellsense_live.core.field_of_view import FieldOfView
from cellsense_live.learn.dataset.samples import TrackSamples, TrainingSet
from cellsense_live.learn.estimators.voting import FittedClassifier

MIN_TRACK_LENGTH = 10


@dataclass(frozen=True)
class Method:
    """One choice of `--method`.

    Attributes
    ----------
    describe
        Extracts features, given the field since dosing and a (k,) mask of at least one track.
    fit
        Fits a classifier. It receives training wells only, so that all selection and tuning is
        inside the fold.
    """

    describe: Callable[[FieldOfView, Bools], TrackSamples]
    fit: Callable[[TrainingSet], FittedClassifier]
    feature_names: tuple[str, ...] = ()  # names of the first columns; any others are appearance
    min_track_duration_s: float = 0.0  # of a track
    first_prediction_s: float = 3600.0  # after dosing
    appearance: Literal["unused", "optional", "needed"] = "unused"
    uses_control: bool = False  # whether features may be taken relative to a named control
    feature_version: int = 1  # stored in a model; increased whenever `describe` changes
    tracking_covariates: tuple[str, ...] = ()  # keys of `COVARIATES` that the features depend on
    permutation_count: int = 199  # each refits every fold; p = 0.05 needs at least 19

    def find_long_tracks(self, field: FieldOfView) -> Bools:
        """Return the (k,) mask of tracks with enough observations and duration to predict."""
        tracks = field.tracks
        is_long_enough = tracks.duration_s >= self.min_track_duration_s - field.interval_s / 2
        return is_long_enough & (tracks.lengths >= MIN_TRACK_LENGTH)

    def find_eligible_tracks(self, field: FieldOfView) -> Bools:
        """Return the (k,) mask of long tracks that have the required image features."""
        eligible = self.find_long_tracks(field)
        if self.appearance == "needed":
            eligible &= np.isin(
                field.tracks.ids, field.appearance.track_ids if field.appearance else []
            )
        return eligible
