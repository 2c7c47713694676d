import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellsense_live.motility.interaction_force import (
    MIN_SUB_TRACK_STEPS,
    compute_interaction_force,
    find_cut_points,
    split_tracks,
)
from tests.walks import make_tracks, simulate_walks


def test_force_is_the_gradient_of_the_potentials_of_the_cluster_or_of_all():
    tracks = make_tracks(simulate_walks(0, cells=9, frames=6, gaps=0.2, width_um=40))
    cluster_ids = np.array([1, 1, 1, 2, 2, 2, 2, -1, -1])
    cluster = cluster_ids[tracks.track_index]

    def compute_potential(row, shift):
        others = (tracks.frame == tracks.frame[row]) & (
            tracks.track_index != tracks.track_index[row]
        )
        others &= (cluster == cluster[row]) | (cluster[row] < 0)
        squares = ((tracks.yx_um[others] - tracks.yx_um[row] - shift) ** 2).sum(axis=1)
        return -np.exp(-squares / 15**2).sum()

    expected = [
        np.hypot(
            *[
                (compute_potential(row, h) - compute_potential(row, -h)) / 2e-4
                for h in 1e-4 * np.eye(2)
            ]
        )
        for row in range(len(cluster))
    ]
    assert compute_interaction_force(tracks, cluster_ids, cell_diameter_um=15) == pytest.approx(
        expected, abs=1e-8
    )


def test_only_window_minima_below_the_first_decile_cut():
    force = np.ones(120) + np.arange(120) * 1e-3
    force[28:35], force[80:86], force[55] = 0.3, 0.3, 0.9
    force[30], force[83] = 0.1, 0.2
    assert find_cut_points(force) == [30, 83]


def test_isolated_track_is_not_split():
    tracks = make_tracks(simulate_walks(0, cells=2, frames=100, width_um=1e5))
    force = compute_interaction_force(tracks, np.array([-1, -1]), cell_diameter_um=15)
    assert split_tracks(tracks, force, np.ones(2, bool))[1].tolist() == [0, 1]


@given(st.integers(0, 99), st.integers(10, 200))
def test_sub_tracks_tile_their_track_and_keep_eight_steps(seed, frames):
    tracks = make_tracks(simulate_walks(seed, cells=2, frames=frames))
    force = np.random.default_rng(seed).random(2 * frames)
    sub_tracks, track_index = split_tracks(tracks, force, np.array([False, True]))
    assert set(track_index) == {1}
    assert (sub_tracks.lengths - 1).sum() == frames - 1
    assert sub_tracks.lengths.min() > MIN_SUB_TRACK_STEPS
