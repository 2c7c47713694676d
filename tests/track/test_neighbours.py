import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cellsense_live.track.neighbours import NO_INDEX, find_nearest


@given(st.integers(0, 999), st.integers(0, 12), st.integers(1, 5), st.sampled_from([9.3, np.inf]))
def test_neighbours_match_brute_force_and_missing_ones_are_padded(seed, count, k, max_distance):
    points, queries = np.split(np.random.default_rng(seed).uniform(0, 30, (count + 8, 2)), [count])
    all_squared = ((queries[:, None] - points) ** 2).sum(axis=2)
    all_squared[all_squared >= max_distance**2] = np.inf
    all_squared = np.hstack([all_squared, np.full((len(queries), k), np.inf)])
    expected = np.sort(all_squared)[:, :k]

    indices, squared = find_nearest(points, queries, k, max_distance)

    np.testing.assert_allclose(squared, expected)
    expected_indices = np.where(np.isinf(expected), NO_INDEX, np.argsort(all_squared)[:, :k])
    np.testing.assert_array_equal(indices, expected_indices)
