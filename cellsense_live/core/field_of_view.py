"""One position's tracks up to one time: the input of every method and comparison."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from cellsense_live.core.arrays import Bools, Floats, Ints
from cellsense_live.core.deaths import Deaths
from cellsense_live.core.layout import Position
from cellsense_live.core.tracks import Tracks

INTERVAL_TOLERANCE = 0.05
"""Relative difference up to which two frame intervals are treated as equal."""

MAX_TRACKABLE_INTERVAL_S = 1800.0
"""Beyond it cells move too far between frames to be linked, or for a step to follow their path."""


@dataclass(frozen=True)
class AppearanceFeatures:
    """The f image features of j tracks, accumulated since dosing."""

    track_ids: Ints  # (j,), ascending
    values: Floats  # (j, f)
    recipe: str  # JSON of the recipe; a model accepts only the recipe it was trained with

    def get_track_features(self, track_ids: Ints) -> Floats:
        """Return the features of the given tracks.

        Parameters
        ----------
        track_ids
            (k,) track IDs.

        Returns
        -------
        Floats
            (k, f) features; NaN for a track that has none.
        """
        values = np.full((len(track_ids), self.values.shape[1]), np.nan)
        _, output_rows, stored_rows = np.intersect1d(track_ids, self.track_ids, return_indices=True)
        values[output_rows] = self.values[stored_rows]
        return values


@dataclass(frozen=True)
class FieldOfView:
    """The tracks of one position, from the start of the run to `now_s`."""

    position: Position
    tracks: Tracks
    cluster_ids: Ints  # (k,), negative for a track in no cluster
    interval_s: float
    cell_diameter_um: float
    now_s: float
    dosed_at_s: float | None = None
    simulated: bool = False
    appearance: AppearanceFeatures | None = None
    imaging: Mapping[str, float] = field(default_factory=dict)  # by key of `COVARIATES`
    # (e,) times of the observations of excluded tracks, which still count as cells
    excluded_time_s: Floats = field(default_factory=lambda: np.zeros(0))
    deaths: Deaths | None = None  # None if not measured

    @property
    def elapsed_s(self) -> float:
        """Time since dosing, or since the start where no dosing is marked. Negative before it."""
        return self.now_s - (self.dosed_at_s or 0.0)

    def select_response_window(self, until_s: float = np.inf) -> "FieldOfView":
        """Return the field restricted to the observations after dosing.

        Parameters
        ----------
        until_s
            End of the window, in seconds after dosing.

        Returns
        -------
        FieldOfView
            The field without the tracks that have no observation in the window.
        """
        start_s = self.dosed_at_s or 0.0
        end_s = min(self.now_s, start_s + until_s)
        time_s = self.tracks.time_s
        # Half an interval of tolerance keeps the frame due at `end_s` despite timestamp jitter.
        in_window = (time_s >= start_s) & (time_s < end_s + self.interval_s / 2)
        return replace(self.select_observations(in_window), now_s=end_s)

    def select_observations(self, keep: Bools) -> "FieldOfView":
        """Return the field with only the observations where `keep` (n,) is True."""
        return self._replace_tracks(self.tracks.select_observations(keep))

    def subsample_frames(self, stride: int) -> "FieldOfView":
        """Return the field as if acquired at `stride` times the frame interval.

        Parameters
        ----------
        stride
            Frames whose index is a multiple of `stride` are kept and renumbered.

        Returns
        -------
        FieldOfView
            The subsampled field.
        """
        if stride == 1:
            return self
        kept = self.tracks.select_observations(self.tracks.frame % stride == 0)
        renumbered = replace(kept, frame=kept.frame // stride)
        return replace(self._replace_tracks(renumbered), interval_s=self.interval_s * stride)

    def _replace_tracks(self, tracks: Tracks) -> "FieldOfView":
        track_indices = np.searchsorted(self.tracks.ids, tracks.ids)
        return replace(self, tracks=tracks, cluster_ids=self.cluster_ids[track_indices])


def is_trackable(interval_s: float) -> bool:
    """Return True if motion can be measured at the frame interval `interval_s`."""
    return interval_s <= MAX_TRACKABLE_INTERVAL_S * (1 + INTERVAL_TOLERANCE)


def compute_frame_stride(interval_s: float, target_interval_s: float) -> int | None:
    """Return the stride that subsamples one frame interval to another.

    Parameters
    ----------
    interval_s, target_interval_s
        The acquired and the required interval, in seconds.

    Returns
    -------
    int | None
        None if no integer stride matches within `INTERVAL_TOLERANCE`.
    """
    stride = max(1, round(target_interval_s / interval_s))
    return (
        stride if abs(stride * interval_s / target_interval_s - 1) <= INTERVAL_TOLERANCE else None
    )
