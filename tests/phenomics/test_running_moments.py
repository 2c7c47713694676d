import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from cellsense_live.phenomics import running_moments


def compute_running_statistics(series, order):
    records = np.zeros(1, running_moments.get_dtype_fields(series.shape[1], order))
    for values in series.astype(np.float32):
        running_moments.update_moments(records, np.array([0]), values[None])
    return running_moments.compute_statistics(records)[0]


@given(st.integers(0, 1000), st.integers(8, 720))
def test_running_statistics_equal_those_of_the_whole_series(seed, sample_count):
    series = np.random.default_rng(seed).beta(2, 5, (sample_count, 3))
    counts = [
        np.histogram(column, running_moments.HISTOGRAM_BINS, (0, 1))[0] for column in series.T
    ]
    batch_statistics = series.mean(0), series.std(0), stats.skew(series), stats.kurtosis(series)
    expected = np.hstack([*batch_statistics, stats.entropy(counts, base=2, axis=1)])
    assert compute_running_statistics(series, 4) == pytest.approx(expected, abs=2e-3)
    assert compute_running_statistics(series, 0) == pytest.approx(series[-1])


def test_a_large_feature_keeps_its_small_variation():
    series = 1000 + np.random.default_rng(0).normal(0, 0.01, (720, 2))
    assert compute_running_statistics(series, 2) == pytest.approx(series.std(0), rel=0.01)


def test_a_constant_has_finite_statistics():
    assert compute_running_statistics(np.full((9, 1), 0.25), 4).tolist() == [0.25, 0, 0, 0, 0]
