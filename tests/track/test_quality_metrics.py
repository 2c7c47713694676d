import numpy as np
import pandas as pd
import pytest

from cellsense_live.core.tracks import Tracks
from cellsense_live.simulate.dish import DishSettings, simulate_tracks
from cellsense_live.track import quality_metrics
from cellsense_live.track.noise import estimate_localisation_noise_um
from tests.track.simulated_frames import make_detections, make_tracks


def simulate_dish_tracks(frames=120, noise_um=0.3, **overrides):
    settings = DishSettings(
        **{"cells": 80, "cluster_size": 1, "deaths_per_day": 0} | overrides,
        death_modes=["rounding"],
    )
    return simulate_tracks(settings, frames=frames, interval_s=60, noise_um=noise_um)


@pytest.mark.parametrize("noise", [0.3, 0.6, 1.2])
@pytest.mark.parametrize("speed", [0, 0.8])
def test_localisation_noise_is_recovered(noise, speed):
    tracks = simulate_dish_tracks(noise_um=noise, speed_um_per_min=speed)
    assert estimate_localisation_noise_um(tracks) == pytest.approx(noise, rel=0.2)


@pytest.mark.parametrize("noise", [0, 0.3, 0.6])
def test_stationary_cells_are_motionless_and_confined_cells_are_not(noise):
    rng = np.random.default_rng(0)
    confined = np.zeros((90, 40, 2))
    for t in range(1, 90):
        confined[t] = 0.8 * confined[t - 1] + rng.normal(0, 0.5, (40, 2))
    paths = np.concatenate([0 * confined, confined], axis=1) + rng.normal(0, noise, (90, 80, 2))
    is_motionless = quality_metrics.find_motionless_tracks(make_tracks(paths), cell_diameter_um=16)
    assert is_motionless[:40].all()
    assert is_motionless[40:].mean() < 0.15


def test_census_speed_is_corrected_for_noise():
    rng, frames = np.random.default_rng(0), np.arange(60)[:, None, None]
    for speed in (0, 1.5):
        paths = speed * frames * [0.6, 0.8] + rng.normal(0, 0.4, (60, 50, 2))
        census = quality_metrics.compute_census(
            make_tracks(paths), interval_s=60, cell_diameter_um=16
        )
        assert census["denoised_speed_um_min"][30:].mean() == pytest.approx(speed, abs=0.15)


def test_the_motionless_share_rises_as_cells_die():
    tracks = simulate_dish_tracks(240, dose=100, motility_effect=0, lethal_effect_per_day=20)
    share = quality_metrics.compute_census(tracks, interval_s=60, cell_diameter_um=16)[
        "motionless_share"
    ]
    assert np.isnan(share[10])
    assert share[239] > 0.8
    assert (
        quality_metrics.compute_census(
            simulate_dish_tracks(240), interval_s=60, cell_diameter_um=16
        )["motionless_share"].max()
        < 0.15
    )


def test_the_census_counts_cells_divisions_and_losses():
    spans = {1: (0, 20), 2: (0, 6), 3: (6, 20), 4: (6, 20), 5: (0, 10), 6: (3, 4)}
    track_id, frame = np.array([(k, t) for k, span in spans.items() for t in range(*span)]).T
    parents = np.where(np.isin(track_id, [3, 4]), 2, -1)
    tracks = Tracks.from_observations(
        track_id, frame, 60.0 * frame, np.ones((len(frame), 2)), parents
    )
    census = quality_metrics.compute_census(tracks, interval_s=60, cell_diameter_um=16)
    assert census["count"][[0, 3, 6, 19]].tolist() == [3, 4, 4, 3]
    assert census["divisions"].tolist() == [int(t == 6) for t in range(20)]
    assert census["tracks_lost"].tolist() == [
        int(t == 9 + quality_metrics.LOST_AFTER_FRAMES) for t in range(20)
    ]


def test_census_does_not_depend_on_later_frames():
    tracks = simulate_dish_tracks(cycle_h=6, speed_um_per_min=2, deaths_per_day=5)
    early, late = (
        quality_metrics.compute_census(t, interval_s=60, cell_diameter_um=16)
        for t in (tracks.truncate_after_frame(69), tracks)
    )
    pd.testing.assert_frame_equal(early, late[:70])


def test_gaps_outlying_steps_and_short_length_lower_the_quality():
    paths = np.random.default_rng(0).normal(0, 1, (60, 4, 2)).cumsum(axis=0)
    paths[10:40:2, 1], paths[3:, 3] = np.nan, np.nan
    paths[30:, 2] += 40
    clean, *others = quality_metrics.compute_track_quality(make_tracks(paths))
    assert clean > 0.99
    assert all(0 < quality < 0.85 for quality in others)


def test_confluence_and_rounded_share_ignore_low_confidence():
    cells = make_detections(
        np.ones((3, 2)), np.array([0.9, 0.9, 0.3]), 20, np.array([0.9, 0.4, 0.9])
    )
    assert quality_metrics.compute_confluence(cells, (100, 100)) == pytest.approx(2 * np.pi / 100)
    assert quality_metrics.compute_rounded_share(cells) == 0.5
    assert np.isnan(
        quality_metrics.compute_rounded_share(make_detections(np.ones((3, 2)), roundness=np.nan))
    )


def test_empty_tracks_give_empty_results():
    no_tracks = Tracks.empty()
    assert quality_metrics.compute_census(no_tracks, interval_s=60, cell_diameter_um=16).empty
    assert (
        len(quality_metrics.compute_track_quality(no_tracks))
        == len(quality_metrics.find_motionless_tracks(no_tracks, cell_diameter_um=16))
        == 0
    )
    assert estimate_localisation_noise_um(no_tracks) == 0
