"""The classifiers of a model at each training time point, and their predictions for a well."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from cellsense_live.core.arrays import Floats, Ints
from cellsense_live.core.evaluation import Evaluation
from cellsense_live.core.layout import Position
from cellsense_live.core.predictions import AbstentionReason, GroupPrediction, PositionPrediction
from cellsense_live.core.serialization import StrictRecord
from cellsense_live.learn.dataset.samples import TrackSamples
from cellsense_live.learn.estimators.outlier_detection import OutlierDetector
from cellsense_live.learn.estimators.voting import FittedClassifier

_MIN_VOTES_FOR_VETO = 50


@dataclass(frozen=True)
class PositionFeatures:
    """A model's input for one position at one frame."""

    position: Position
    elapsed_s: float
    track_ids: Ints  # (k,)
    cluster_ids: Ints  # (k,)
    reasons: Ints  # (k,) values of `AbstentionReason`
    samples: TrackSamples | None  # of the tracks whose reason is NONE
    in_training: bool = False  # whether the model was trained on this recording


class TimePointModel(StrictRecord):
    """The model trained at one time after dosing.

    Attributes
    ----------
    elapsed_s
        The training time point, in seconds after dosing.
    fit
        The classifier.
    familiar
        The outlier detector, which withholds labels from cells unlike the training data.
    """

    elapsed_s: float = Field(gt=0)
    fit: FittedClassifier
    familiar: OutlierDetector


class TimeModelSeries(StrictRecord):
    """The time point models trained with one normalisation, and their evaluation."""

    evaluation: Evaluation
    stages: tuple[TimePointModel, ...] = Field(min_length=1)

    def get_nearest_model(self, elapsed_s: float) -> TimePointModel:
        """Return the time point model nearest to `elapsed_s` on a logarithmic scale."""
        return min(
            self.stages,
            key=lambda time_model: abs(np.log(max(elapsed_s, 1) / time_model.elapsed_s)),
        )

    def predict(
        self, well: Sequence[PositionFeatures]
    ) -> tuple[list[PositionPrediction], GroupPrediction]:
        """Predict the tracks, clusters and positions of one well, and the well itself.

        Parameters
        ----------
        well
            The features of each of the well's positions.

        Returns
        -------
        positions
            One prediction per element of `well`.
        well_prediction
            The prediction over all of their tracks.
        """
        time_model = self.get_nearest_model(max(features.elapsed_s for features in well))
        track_predictions = self._predict_tracks(time_model, well)
        validation = self.evaluation.get_validation_at(time_model.elapsed_s)
        if any(features.in_training for features in well):
            validation = validation.mark_as_training_well()
        ends = np.cumsum([len(features.track_ids) for features in well])
        position_index = np.searchsorted(ends, np.arange(ends[-1]), side="right")
        cluster_ids = np.concatenate([features.cluster_ids for features in well])
        keys, cluster_index = np.unique([position_index, cluster_ids], axis=1, return_inverse=True)
        clusters: list[dict[int, GroupPrediction]] = [{} for _ in well]
        group_predictions = track_predictions.predict_groups(cluster_index, keys.shape[1])
        for (index, cluster_id), prediction in zip(keys.T.tolist(), group_predictions, strict=True):
            if cluster_id >= 0:
                clusters[index][cluster_id] = prediction
        parts = zip(
            (features.track_ids for features in well),
            np.split(track_predictions.probabilities, ends[:-1]),
            np.split(track_predictions.reasons, ends[:-1]),
            clusters,
            track_predictions.predict_groups(position_index, len(well)),
            strict=True,
        )
        positions = [PositionPrediction(*part, validation) for part in parts]
        return positions, track_predictions.predict_groups(np.zeros_like(position_index), 1)[0]

    def _predict_tracks(
        self, time_model: TimePointModel, well: Sequence[PositionFeatures]
    ) -> "_TrackPredictions":
        reasons = np.concatenate([features.reasons for features in well])
        classes = self.evaluation.classes
        probabilities = np.full((len(reasons), len(classes)), np.nan)
        parts = [features.samples for features in well if features.samples]
        if withheld := self._get_withholding_reason(time_model):
            reasons[reasons == AbstentionReason.NONE] = withheld
        if withheld or not parts:
            return _TrackPredictions(classes, time_model.fit, None, probabilities, reasons)
        samples = TrackSamples.concatenate(parts)
        eligible = np.flatnonzero(reasons == AbstentionReason.NONE)
        predicted = time_model.fit.predict_tracks(samples)
        reasons[eligible[np.isnan(predicted[:, 0])]] = AbstentionReason.OTHER_MOTION
        reasons[eligible[~time_model.familiar.find_inliers(samples.outlier_features)]] = (
            AbstentionReason.UNFAMILIAR
        )
        is_predicted = reasons[eligible] == AbstentionReason.NONE
        probabilities[eligible[is_predicted]] = predicted[is_predicted]
        return _TrackPredictions(
            classes, time_model.fit, samples.select(is_predicted), probabilities, reasons
        )

    def _get_withholding_reason(self, time_model: TimePointModel) -> AbstentionReason:
        evaluation = self.evaluation
        if evaluation.validation.status == "no better than chance":
            return AbstentionReason.AT_CHANCE
        if evaluation.get_validation_at(time_model.elapsed_s).status == "no better than chance":
            return AbstentionReason.AT_CHANCE_SO_EARLY
        return AbstentionReason.NONE


@dataclass(frozen=True)
class _TrackPredictions:
    """Predictions for the k tracks of a well, from which groups are predicted."""

    classes: tuple[str, ...]
    fit: FittedClassifier
    samples: TrackSamples | None  # of the tracks whose reason is NONE
    probabilities: Floats  # (k, classes)
    reasons: Ints  # (k,)

    def predict_groups(self, group_index: Ints, group_count: int) -> list[GroupPrediction]:
        """Predict each group, given the (k,) `group_index` of the tracks."""
        is_predicted = self.reasons == AbstentionReason.NONE
        reasons = np.zeros((group_count, max(AbstentionReason) + 1), np.int64)
        np.add.at(reasons, (group_index, self.reasons), 1)
        votes = np.zeros((group_count, len(self.classes)), np.int64)
        np.add.at(
            votes, (group_index[is_predicted], self.probabilities[is_predicted].argmax(axis=1)), 1
        )
        pooled = np.empty(votes.shape)
        if self.samples:
            voting_groups = np.unique(group_index[is_predicted])
            parts = [
                self.samples.select(group_index[is_predicted] == index) for index in voting_groups
            ]
            pooled[voting_groups] = self.fit.predict_groups(parts)
        return [
            self._build_group_prediction(*row) for row in zip(pooled, votes, reasons, strict=True)
        ]

    def _build_group_prediction(
        self, probabilities: Floats, votes: Ints, reasons: Ints
    ) -> GroupPrediction:
        if not votes.any() or reasons[AbstentionReason.UNFAMILIAR] > votes.sum():
            return GroupPrediction(reason=_get_dominant_reason(reasons).message)
        # If the mean features predict a class that no track has, the tracks fit no class.
        if votes.sum() >= _MIN_VOTES_FOR_VETO and not votes[probabilities.argmax()]:
            return GroupPrediction(reason=AbstentionReason.UNFAMILIAR.message)
        return GroupPrediction(
            label=self.classes[probabilities.argmax()],
            probabilities=dict(zip(self.classes, probabilities.tolist(), strict=True)),
            votes=dict(zip(self.classes, votes.tolist(), strict=True)),
        )


def _get_dominant_reason(counts: Ints) -> AbstentionReason:
    """Return the most frequent reason, ranking track fragments last: every field has many."""
    informative = counts.copy()
    informative[[AbstentionReason.NONE, AbstentionReason.TOO_SHORT, AbstentionReason.TOO_LATE]] = 0
    if informative.any():
        return AbstentionReason(int(informative.argmax()))
    return AbstentionReason(int(counts.argmax())) if counts.any() else AbstentionReason.NO_TRACKS
