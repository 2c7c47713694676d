import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellsense_live.motility.multiscale_features import (
    MULTISCALE_FEATURES,
    compute_multiscale_features,
)
from cellsense_live.motility.neighbour_features import compute_neighbour_features
from cellsense_live.motility.temporal_features import compute_temporal_features
from cellsense_live.motility.track_grid import TrackGrid
from tests.walks import make_tracks, simulate_walks


def compute_features(yx_um):
    return dict(
        zip(
            MULTISCALE_FEATURES,
            compute_multiscale_features(TrackGrid.from_tracks(make_tracks(yx_um))).T,
            strict=True,
        )
    )


def test_steps_match_a_direct_calculation_with_gaps():
    track = simulate_walks(0, cells=1, frames=80, gaps=0.1)[0]
    actual = {name: values[0] for name, values in compute_features([track]).items()}
    velocity = (track[4:] - track[:-4]) / 4
    speed = np.linalg.norm(velocity, axis=1)
    dot, product = (velocity[4:] * velocity[:-4]).sum(axis=1), speed[4:] * speed[:-4]
    turn = np.angle(np.exp(1j * (np.arctan2(*velocity[4:].T) - np.arctan2(*velocity[:-4].T))))
    mean = np.nanmean(speed)
    assert actual["log_speed_4"] == pytest.approx(np.log(mean + 1e-3))
    assert actual["burstiness_4"] == pytest.approx(np.log(np.nanmean(speed**2) / mean**2))
    assert actual["velocity_autocorrelation_4"] == pytest.approx(
        np.nansum(dot) / np.nansum(product)
    )
    assert actual["turn_cosine_4"] == pytest.approx(np.nanmean(np.cos(turn)))
    assert actual["turn_axiality_4"] == pytest.approx(np.nanmean(np.cos(2 * turn)))
    assert actual["pause_share_4"] == pytest.approx(np.mean(speed[~np.isnan(speed)] <= mean / 2))


def test_random_walks_have_their_closed_forms():
    actual = {
        name: values.mean()
        for name, values in compute_features(simulate_walks(0, 300, 400)).items()
    }
    assert actual["burstiness_1"] == pytest.approx(
        np.log(4 / np.pi), abs=0.01
    )  # a Rayleigh distribution
    assert actual["pause_share_1"] == pytest.approx(1 - np.exp(-np.pi / 16), abs=0.01)
    assert actual["long_pause_share_1"] == pytest.approx(actual["pause_share_1"] ** 2, abs=0.005)
    assert actual["msd_exponent_4"] == pytest.approx(1, abs=0.02)
    for name in "turn_cosine_1", "speed_autocorrelation_1", "speed_trend_1":
        assert actual[name] == pytest.approx(0, abs=0.02)


@given(st.floats(0, 6.3), st.integers(2, 70))
def test_features_are_rotation_invariant(angle, frames):
    yx_um = simulate_walks(frames, cells=4, frames=frames, gaps=0.2)
    rotated = yx_um @ [[np.cos(angle), np.sin(angle)], [np.sin(angle), -np.cos(angle)]] + 500
    before, after = (
        compute_multiscale_features(TrackGrid.from_tracks(make_tracks(positions)))
        for positions in (yx_um, rotated)
    )
    assert after == pytest.approx(before, nan_ok=True, abs=1e-5)
    assert not np.isinf(before).any()


def test_neighbour_features_of_aligned_and_isolated_cells():
    path = np.outer(np.arange(40.0), [0, 1])
    tracks = make_tracks([path, path + np.array([0, 10]), path + 900])
    expected = [[1, 1, 1], [1, -1, 1], [np.nan, np.nan, 0]]
    assert compute_neighbour_features(tracks, cell_diameter_um=10) == pytest.approx(
        np.array(expected), nan_ok=True
    )


def test_temporal_features_reflect_falling_speed_and_cell_count():
    yx_um = simulate_walks(0, 400, 90, step_um=np.repeat([2, 1.5, 1], 30))
    yx_um[200:, 45:] = np.nan
    early, late, growth = compute_temporal_features(make_tracks(yx_um))
    assert [early - late, growth] == pytest.approx([np.log(2), np.log(0.5)], abs=0.05)
