import numpy as np
import pytest
from scipy import stats

from cellsense_live.motility.statistics import compute_series_statistics


def test_statistics_match_scipy_and_skip_gaps():
    values = np.random.default_rng(0).gamma(2, size=200)
    with_gaps = np.insert(values, [3, 90], np.nan)
    actual = compute_series_statistics(np.append([1, 2], with_gaps), np.array([0, 2, 204]))[1]
    entropy = stats.entropy(np.histogram(values, 16)[0], base=2)
    kurtosis = stats.kurtosis(values, fisher=False)
    assert actual == pytest.approx(
        [values.mean(), values.std(), stats.skew(values), kurtosis, entropy]
    )


def test_constant_and_empty_series_give_nan_where_undefined():
    constant, empty = compute_series_statistics(
        np.array([0.1, 0.1, 0.1, np.nan]), np.array([0, 3, 4])
    )
    assert constant == pytest.approx([0.1, 0, np.nan, np.nan, 0], nan_ok=True)
    assert np.isnan(empty).all()
