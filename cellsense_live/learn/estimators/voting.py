"""Class probabilities for tracks, and their aggregation over clusters and wells."""

from collections.abc import Sequence

import numpy as np

from cellsense_live.core.arrays import Floats
from cellsense_live.core.serialization import StrictRecord
from cellsense_live.learn.dataset.samples import TrackSamples, sum_by_group
from cellsense_live.learn.estimators.scorers import LinearScorer, Scorer, softmax
from cellsense_live.motility.track_grid import divide_or_nan

_TIE_BREAK_WEIGHT = 1e-3  # of one vote


class GroupClassifier(StrictRecord):
    """Scores a group of tracks by its mean features.

    The cells of a well are correlated, so evidence saturates: the scores of n tracks are scaled by
    `n / (n + half)`.
    """

    scorer: LinearScorer
    half: float


class FittedClassifier(StrictRecord):
    """The result of fitting a method. If `pool` is None, groups use a majority vote."""

    scorer: Scorer
    pool: GroupClassifier | None = None

    def predict_tracks(self, samples: TrackSamples) -> Floats:
        """Predict each track as the mean of its rows' probabilities.

        Parameters
        ----------
        samples
            j tracks.

        Returns
        -------
        Floats
            (j, classes) probabilities; NaN where the scorer abstains on every row.
        """
        scores = (
            self.scorer.compute_scores(samples.values) * samples.weight[samples.track_index, None]
        )
        return _normalise_rows(
            sum_by_group(np.nan_to_num(softmax(scores)), samples.track_index, len(samples))
        )

    def predict_groups(self, groups: Sequence[TrackSamples]) -> Floats:
        """Predict groups of tracks, such as clusters or wells.

        A majority vote gives the fraction of each label; the mean probability breaks a tie.

        Parameters
        ----------
        groups
            g groups, each of at least one track.

        Returns
        -------
        Floats
            (g, classes) probabilities; NaN where the scorer abstains on every track.
        """
        if self.pool:
            track_weights = np.array([[group.weight.sum()] for group in groups])
            scores = self.pool.scorer.compute_scores(np.array([group.mean for group in groups]))
            return softmax(scores * track_weights / (track_weights + self.pool.half))
        group_index = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
        probabilities = np.nan_to_num(self.predict_tracks(TrackSamples.concatenate(groups)))
        votes = (probabilities > 0) & (probabilities == probabilities.max(axis=1, keepdims=True))
        tie_breaks = _TIE_BREAK_WEIGHT * _normalise_rows(
            sum_by_group(probabilities, group_index, len(groups))
        )
        return _normalise_rows(
            sum_by_group(votes.astype(np.float64), group_index, len(groups)) + tie_breaks
        )


def _normalise_rows(values: Floats) -> Floats:
    return divide_or_nan(values, values.sum(axis=1, keepdims=True))
