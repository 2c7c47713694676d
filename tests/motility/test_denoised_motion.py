from dataclasses import replace

import numpy as np
import pytest

from cellsense_live.core.measures import MEASURES
from cellsense_live.core.tracks import Tracks
from cellsense_live.motility.denoised_motion import DenoisedMotion
from cellsense_live.motility.shared_jitter import remove_shared_jitter
from tests.walks import make_tracks, simulate_imaged_tracks

NUISANCES = [
    {"noise_um": 0},
    {"noise_um": 0.6},
    {"noise_correlation": 0.5},
    {"noise_correlation": 0.8},
    {"jitter_um": 0.5},
    {"max_track_frames": 30},
    {"gaps": 0.2},
]


def simulate_motion(seed=0, interval_s=60.0, **options):
    tracks = simulate_imaged_tracks(seed, interval_s=interval_s, **options)
    return DenoisedMotion.from_tracks(tracks, interval_s=interval_s, cell_diameter_um=20)


@pytest.mark.parametrize("nuisance", NUISANCES, ids=str)
def test_measures_do_not_depend_on_imaging(nuisance):
    expected, actual = (simulate_motion(cells=200, **options) for options in ({}, nuisance))
    expected_measures, measures = expected.estimate_measures(), actual.estimate_measures()
    assert measures["speed"].value == pytest.approx(expected_measures["speed"].value, rel=0.03)
    for measure in ("persistence", "confined", "directed"):
        tolerance = MEASURES[measure].min_effect
        expected_value = expected_measures[measure].value
        assert measures[measure].value == pytest.approx(expected_value, abs=tolerance)
    speeds = actual.estimate_tracks().speed_um_min
    assert np.nanmean(speeds) == pytest.approx(measures["speed"].value, rel=0.04)


@pytest.mark.parametrize("interval_s", [20, 60, 300, 600])
@pytest.mark.parametrize("persistence_min", [3, 10, 40])
@pytest.mark.parametrize("speed_um_min", [0.2, 1.0])
def test_speed_is_the_true_mean_step(interval_s, persistence_min, speed_um_min):
    options = {"cells": 150, "persistence_min": persistence_min, "speed_um_min": speed_um_min}
    expected = simulate_motion(1, interval_s, noise_um=0, **options).raw_speed_um_min
    speed = simulate_motion(1, interval_s, noise_um=0.2, **options).estimate_measures()["speed"]
    assert speed.value == pytest.approx(expected, rel=0.07)


def test_arrested_cells_have_a_speed_near_zero_and_no_persistence():
    motion = simulate_motion(cells=100, speed_um_min=0)
    measures = motion.estimate_measures()
    assert list(measures) == ["speed"]
    assert measures["speed"].value < 0.06 * motion.raw_speed_um_min


def test_track_speeds_follow_the_true_ones():
    expected = simulate_motion(noise_um=0).estimate_tracks().raw_speed_um_min
    motion = simulate_motion(noise_um=0.5, jitter_um=0.5).estimate_tracks()
    assert motion.speed_um_min == pytest.approx(expected, rel=0.15)
    assert np.all(motion.raw_speed_um_min > 1.3 * expected)


def test_standard_error_matches_the_variation_between_fields():
    speeds = [simulate_motion(seed, frames=61).estimate_measures()["speed"] for seed in range(40)]
    values, _, errors = np.array(speeds).T
    assert errors.mean() == pytest.approx(values.std(), rel=0.3)


def test_collective_migration_is_not_removed_as_jitter():
    tracks = simulate_imaged_tracks(0, speed_um_min=0, jitter_um=0.5)
    tracks = replace(tracks, yx_um=tracks.yx_um + tracks.frame[:, None] * [0.6, 0.8])
    motion = DenoisedMotion.from_tracks(tracks, interval_s=60, cell_diameter_um=20)
    assert motion.estimate_measures()["speed"].value == pytest.approx(1, rel=0.03)


def test_a_single_moving_cell_does_not_move_its_neighbours():
    yx_um = np.zeros((4, 60, 2))
    yx_um[0] = np.random.default_rng(0).normal(size=(60, 2)).cumsum(axis=0)
    tracks = make_tracks(yx_um)
    assert remove_shared_jitter(tracks).yx_um == pytest.approx(tracks.yx_um, abs=0.05)


@pytest.mark.parametrize("tracks", [Tracks.empty(), make_tracks(np.ones((5, 1, 2)))])
def test_tracks_without_steps_have_no_measures(tracks):
    motion = DenoisedMotion.from_tracks(tracks, interval_s=60, cell_diameter_um=20)
    assert motion.estimate_measures() == {}
    assert np.isnan(motion.estimate_tracks().speed_um_min).all()
