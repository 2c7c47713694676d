"""Feature matrices of tracks, grouped into wells and training sets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from cellsense_live.core.arrays import Bools, Floats, Ints
from cellsense_live.motility.track_grid import divide_or_nan

MAX_COVARIANCE_FEATURES = 64
"""Covariances are computed for this many leading features: all motion features, no more."""


@dataclass(frozen=True)
class TrackSamples:
    """j tracks as r rows of f features. A track has one row, or one for each of its sub-tracks."""

    values: Floats  # (r, f), NaN where a feature is missing
    track_index: Ints  # (r,) each row's track, ascending from 0 to j - 1
    outlier_features: Floats  # (j, s) the features used for outlier detection
    weight: Floats  # (j,) 0 to 1: evidence relative to a very long track

    @classmethod
    def from_track_rows(
        cls, values: Floats, outlier_features: Floats, weight: Floats | None = None
    ) -> Self:
        """Build samples with one row per track; the default weight is 1."""
        weight = np.ones(len(values)) if weight is None else weight
        return cls(values, np.arange(len(values)), outlier_features, weight)

    @classmethod
    def concatenate(cls, parts: Sequence["TrackSamples"]) -> "TrackSamples":
        """Concatenate one or more sample sets, renumbering their tracks."""
        if len(parts) == 1:
            return parts[0]
        offsets = np.cumsum([0, *map(len, parts[:-1])])
        return cls(
            np.concatenate([part.values for part in parts]),
            np.concatenate(
                [part.track_index + offset for part, offset in zip(parts, offsets, strict=True)]
            ),
            np.concatenate([part.outlier_features for part in parts]),
            np.concatenate([part.weight for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.weight)

    def select(self, mask: Bools) -> "TrackSamples":
        """Return the tracks for which the (j,) `mask` is True."""
        rows = mask[self.track_index]
        track_index = (np.cumsum(mask) - 1)[self.track_index[rows]]
        return TrackSamples(
            self.values[rows], track_index, self.outlier_features[mask], self.weight[mask]
        )

    def subtract_controls(self, controls: Sequence["TrackSamples"]) -> "TrackSamples":
        """Subtract the unweighted mean of the control wells' mean features."""
        return replace(
            self, values=self.values - compute_finite_mean(np.array([c.mean for c in controls]))
        )

    @cached_property
    def mean(self) -> Floats:
        """The (f,) weighted mean; NaN for a feature that no row has."""
        return compute_finite_mean(self.values, self.weight[self.track_index])

    @cached_property
    def sums_of_squares(self) -> tuple[Floats, Floats]:
        """Weighted sums about `mean`: (f,) squares, and the leading features' cross products."""
        deviations = centre_features(self.values, self.mean) * np.sqrt(
            self.weight[self.track_index, None]
        )
        leading = deviations[:, :MAX_COVARIANCE_FEATURES]
        return (deviations * deviations).sum(axis=0), leading.T @ leading


@dataclass(frozen=True)
class WellSamples:
    """The j eligible tracks of one replicate, at one time after dosing."""

    experiment: str
    samples: TrackSamples
    video_index: Ints  # (j,) the track's recording
    cluster_index: Ints  # (j,) numbered across the study; negative for a track in none
    in_left_half: Bools  # (j,) whether the track's cluster lies in the left half of its video
    is_reference: bool = False  # a control well to which its experiment is normalised

    @property
    def clusters(self) -> list[TrackSamples]:
        """The samples of each cluster."""
        cluster_indices = np.unique(self.cluster_index[self.cluster_index >= 0])
        return [self.samples.select(self.cluster_index == index) for index in cluster_indices]

    def select(self, mask: Bools) -> "WellSamples":
        """Return the tracks for which the (j,) `mask` is True."""
        if mask.all():
            return self
        parts = self.video_index[mask], self.cluster_index[mask], self.in_left_half[mask]
        return WellSamples(self.experiment, self.samples.select(mask), *parts, self.is_reference)


@dataclass(frozen=True)
class TrainingSet:
    """The training wells of one fold. Each class, 0 to `class_count - 1`, has at least one."""

    wells: Sequence[WellSamples]
    labels: Ints  # (wells,)
    class_count: int
    wells_only: bool = False  # only wells will be predicted, so the track classifier is optional

    @cached_property
    def samples(self) -> TrackSamples:
        """The concatenated samples of all wells."""
        return TrackSamples.concatenate([well.samples for well in self.wells])

    @property
    def row_labels(self) -> Ints:
        """(r,) the class of each row of `samples.values`."""
        return np.repeat(self.labels, [len(well.samples.values) for well in self.wells])


def compute_finite_mean(values: Floats, weights: Floats | None = None) -> Floats:
    """Return the (f,) weighted column means of the finite (r, f) values; NaN for none."""
    weights = np.ones(len(values)) if weights is None else weights
    is_finite = np.isfinite(values)
    return divide_or_nan(weights @ np.where(is_finite, values, 0), weights @ is_finite)


def centre_features(values: Floats, centre: Floats) -> Floats:
    """Return (r, f) `values` minus the (f,) `centre`, with 0 for a missing value."""
    deviations = np.subtract(values, centre, dtype=np.float64)
    deviations[~np.isfinite(deviations)] = 0
    return deviations


def sum_by_group(values: Floats, group_index: Ints, group_count: int) -> Floats:
    """Return the (group_count, columns) sums of the rows of `values` by `group_index`."""
    return np.column_stack([np.bincount(group_index, column, group_count) for column in values.T])
