"""Detection of tracks and wells outside the range of a model's training data."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from cellsense_live.core.arrays import Bools, Floats
from cellsense_live.core.serialization import Float32Array, StrictRecord
from cellsense_live.learn.dataset.samples import WellSamples

_RANGE_QUANTILES = (0.01, 0.99)
_MIN_MARGIN = 0.3  # the features are mostly logarithms, and experiments may differ by a third
_APPEARANCE_BLOCK_COUNT = 4


class WellMedianRange(StrictRecord):
    """The accepted range of a well's median. A well can be an outlier though no track is."""

    low: Float32Array  # (s,)
    high: Float32Array
    spread: Float32Array  # robust SD of the tracks within a well

    @classmethod
    def from_features(cls, well_features: Sequence[Floats]) -> Self:
        """Fit the range to the (j, s) outlier features of each training well."""
        medians = np.array(
            [_compute_finite_quantiles(features, [0.5])[0] for features in well_features]
        )
        residuals = np.concatenate(
            [part - median for part, median in zip(well_features, medians, strict=True)]
        )
        spread = np.ptp(_compute_finite_quantiles(residuals, [0.16, 0.84]), axis=0) / 2
        low, high = _compute_finite_quantiles(medians, _RANGE_QUANTILES)
        margin = np.maximum((high - low) / 4 + spread / 2, _MIN_MARGIN)
        return cls(low=low - margin, high=high + margin, spread=spread)

    def contains_median(self, features: Floats) -> bool:
        """Return whether the median of (j, s) `features` is in range, within sampling error."""
        median = _compute_finite_quantiles(features, [0.5])[0]
        tolerance = 3 * self.spread / np.sqrt(np.isfinite(features).sum(axis=0).clip(min=1))
        return not ((median + tolerance < self.low) | (median - tolerance > self.high)).any()


class OutlierDetector(StrictRecord):
    """The range of each outlier feature in the training tracks, with a margin."""

    low: Float32Array  # (s,) NaN for a feature that the training tracks lacked
    high: Float32Array
    medians: WellMedianRange

    @classmethod
    def from_wells(cls, wells: Sequence[WellSamples]) -> Self:
        """Fit the ranges to the training wells."""
        well_features = [well.samples.outlier_features for well in wells]
        low, high = _compute_finite_quantiles(np.concatenate(well_features), _RANGE_QUANTILES)
        sampling_margin = 10 / sum(map(len, well_features))  # few tracks underestimate the range
        margin = np.maximum((high - low) * (0.5 + sampling_margin), _MIN_MARGIN)
        return cls(
            low=low - margin,
            high=high + margin,
            medians=WellMedianRange.from_features(well_features),
        )

    def find_inliers(self, features: Floats) -> Bools:
        """Find the tracks of one well that resemble the training data.

        Parameters
        ----------
        features
            (j, s) outlier features.

        Returns
        -------
        Bools
            (j,) mask; all False if the well's median is out of range.
        """
        inside = ((features < self.low) | (features > self.high)).sum(axis=1) == 0
        return np.asarray(inside & self.medians.contains_median(features))


def summarise_appearance(values: Floats) -> Floats:
    """Reduce (j, f) image features to (j, s) outlier features: log mean magnitudes of blocks."""
    blocks = np.array_split(np.abs(values), min(_APPEARANCE_BLOCK_COUNT, values.shape[1]), axis=1)
    return np.column_stack([np.log(block.mean(axis=1) + 1e-9) for block in blocks])


def _compute_finite_quantiles(values: Floats, probabilities: Sequence[float]) -> Floats:
    """Return (probabilities, s) quantiles of each column's finite values; NaN for none."""
    finite_columns = (column[np.isfinite(column)] for column in values.T)
    return np.array(
        [
            np.quantile(c, probabilities) if len(c) else [np.nan] * len(probabilities)
            for c in finite_columns
        ]
    ).T
