"""The five statistics with which both papers summarise a time-varying descriptor."""

import numpy as np
from numba import njit

from cellsense_live.core.arrays import Floats, Ints
from cellsense_live.core.moments import standardise_moments

STATISTIC_NAMES = ("mean", "sd", "skewness", "kurtosis", "entropy")
ENTROPY_BINS = 16


def compute_series_statistics(values: Floats, starts: Ints) -> Floats:
    """Compute `STATISTIC_NAMES` for each of k concatenated series, ignoring NaN.

    Moments are the population's, and a normal distribution has kurtosis 3. Entropy is in bits, of
    16 equal bins over the series' range. A constant series has no skewness or kurtosis.

    Parameters
    ----------
    values
        (m,) the concatenated series.
    starts
        (k + 1,) series i is `values[starts[i]:starts[i + 1]]`.

    Returns
    -------
    Floats
        (k, 5) statistics; NaN for an empty series.
    """
    means, variances, third_moments, fourth_moments = moments = np.zeros((4, len(starts) - 1))
    counts = np.zeros((len(means), ENTROPY_BINS))
    _fill_moments(
        np.ascontiguousarray(values, np.float64), starts.astype(np.int64), moments.T, counts
    )
    probabilities = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    entropy = -(probabilities * np.log2(np.where(probabilities > 0, probabilities, 1))).sum(axis=1)
    skewness, kurtosis = standardise_moments(variances, third_moments, fourth_moments)
    entropy[np.isnan(means)] = np.nan
    return np.column_stack([means, np.sqrt(variances), skewness, kurtosis, entropy])


@njit(cache=True, nogil=True, error_model="numpy")
def _fill_moments(values: Floats, starts: Ints, out: Floats, counts: Floats) -> None:
    """Write each series' mean and central moments 2 to 4 to `out`, its histogram to `counts`."""
    for series in range(len(starts) - 1):
        n = total = m2 = m3 = m4 = 0.0
        low, high = np.inf, -np.inf
        for t in range(starts[series], starts[series + 1]):
            value = values[t]
            if np.isfinite(value):
                n, total = n + 1, total + value
                low, high = value if value < low else low, value if value > high else high
        out[series, 0], out[series, 1] = total / n, 0 / n
        if not high - low > 1e-9 * (abs(high) + abs(low)):  # constant, to rounding
            continue
        mean, bins_per_unit = total / n, ENTROPY_BINS / (high - low)
        for t in range(starts[series], starts[series + 1]):
            if np.isfinite(values[t]):
                deviation = values[t] - mean
                m2, m3, m4 = m2 + deviation**2, m3 + deviation**3, m4 + deviation**4
                bin_index = int((values[t] - low) * bins_per_unit)
                counts[series, bin_index if bin_index < ENTROPY_BINS else ENTROPY_BINS - 1] += 1
        out[series, 1], out[series, 2], out[series, 3] = m2 / n, m3 / n, m4 / n
