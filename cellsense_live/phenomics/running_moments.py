"""Running statistics of features over time, in constant memory per track."""

import numpy as np
from scipy.special import entr

from cellsense_live.core.arrays import Floats, Ints
from cellsense_live.core.moments import standardise_moments
from cellsense_live.core.records import RecordArray

HISTOGRAM_BINS = 16


def get_dtype_fields(feature_count: int, order: int) -> list[tuple[str, str, tuple[int, ...]]]:
    """Return the fields of a track's record. Their names are stored in checkpoints.

    Parameters
    ----------
    feature_count
        The number of features.
    order
        Highest moment: 0, 2 or 4. Order 4 adds a histogram.

    Returns
    -------
    list[tuple[str, str, tuple[int, ...]]]
        Fields for a structured dtype. "looks" is the sample count.
    """
    return [
        ("looks", "<i8", ()),
        ("origin", "<f4", (feature_count,)),
        ("sums", "<f4", (order, feature_count)),
        ("bins", "<u4", (feature_count if order == 4 else 0, HISTOGRAM_BINS)),
    ]


def update_moments(records: RecordArray, rows: Ints, values: Floats) -> None:
    """Add one sample to each of n records, in place.

    Parameters
    ----------
    records
        Records with the fields of `get_dtype_fields`.
    rows
        (n,) distinct indices into `records`.
    values
        (n, f) feature values.
    """
    order = records["sums"].shape[1]
    # Power sums are taken about a track's first value, to avoid catastrophic cancellation.
    is_first = (records["looks"][rows] == 0) | (order == 0)
    records["origin"][rows[is_first]] = values[is_first]
    deviations = values - records["origin"][rows]
    for power in range(order):
        records["sums"][rows, power] += deviations ** (power + 1)
    if records["bins"].shape[1]:
        bins = np.clip(values * HISTOGRAM_BINS, 0, HISTOGRAM_BINS - 1).astype(np.intp)
        records["bins"][rows[:, None], np.arange(values.shape[1]), bins] += 1
    records["looks"][rows] += 1


def compute_statistics(records: RecordArray) -> Floats:
    """Compute each record's statistics.

    Parameters
    ----------
    records
        k records of f features.

    Returns
    -------
    Floats
        Order 0: the (k, f) latest values. Order 2: the (k, f) SDs. Order 4: (k, 5f) means, SDs,
        skewness, excess kurtosis and entropy in bits, the last for values from 0 to 1. A constant
        feature has skewness and excess kurtosis 0.
    """
    if not (order := records["sums"].shape[1]):
        return np.array(records["origin"])
    sample_counts = records["looks"][:, None, None]
    shift, second, *higher = (records["sums"] / sample_counts).transpose(1, 0, 2)
    variance = np.maximum(second - shift**2, 0)
    if order == 2:
        return np.asarray(np.sqrt(variance), np.float32)
    third, fourth = higher
    varies = variance > 1e-12
    skewness, kurtosis = standardise_moments(
        variance,
        third - 3 * shift * second + 2 * shift**3,
        fourth - 4 * shift * third + 6 * shift**2 * second - 3 * shift**4,
    )
    skewness, excess_kurtosis = np.where(varies, [skewness, kurtosis - 3], 0)
    entropy = entr(records["bins"] / sample_counts).sum(axis=2) / np.log(2)
    parts = records["origin"] + shift, np.sqrt(variance), skewness, excess_kurtosis
    return np.hstack([*parts, entropy], dtype=np.float32)
