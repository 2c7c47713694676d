import numpy as np
import pytest

from cellsense_live.motility.motion_types import (
    CONFINED,
    DIRECTED,
    RANDOM,
    UNKNOWN,
    classify_motion_published,
)
from cellsense_live.motility.summary import summarise_tracks
from tests.walks import make_tracks, simulate_walks


def classify_motion(yx_um):
    table = summarise_tracks(make_tracks(yx_um), interval_s=60, cell_diameter_um=20)
    indices = {"confined": CONFINED, "random": RANDOM, "directed": DIRECTED}
    return table["motion_kind"].map(indices).fillna(UNKNOWN), table["mss_slope"].to_numpy()


def test_published_thresholds():
    slopes = np.array([0.39, 0.41, 0.59, 0.61, np.nan])
    assert classify_motion_published(slopes).tolist() == [
        CONFINED,
        RANDOM,
        RANDOM,
        DIRECTED,
        UNKNOWN,
    ]


@pytest.mark.parametrize("frames", [15, 60, 400])
@pytest.mark.parametrize("noise_um", [0, 1])
def test_random_walks_are_classified_random_at_any_length_and_noise(frames, noise_um):
    noise = np.random.default_rng(9).normal(0, noise_um, (800, frames, 2))
    motion_types, _ = classify_motion(
        simulate_walks(frames, 800, frames, step_um=1, gaps=0.03) + noise
    )
    assert np.mean(motion_types == RANDOM) > 0.91


def test_published_thresholds_misclassify_a_third_of_short_random_walks():
    _, slopes = classify_motion(simulate_walks(0, 800, 60))
    assert np.mean(classify_motion_published(slopes) != RANDOM) == pytest.approx(0.36, abs=0.05)


def test_directed_and_confined_motion_are_detected():
    drifting = simulate_walks(0, 100, 60, step_um=1) + np.arange(60)[:, None]
    tethered = np.random.default_rng(0).normal(0, 5, (100, 60, 2))
    assert np.mean(classify_motion(drifting)[0] == DIRECTED) > 0.95
    assert np.mean(classify_motion(tethered)[0] == CONFINED) > 0.95


def test_short_track_has_unknown_motion_type():
    assert classify_motion(simulate_walks(0, 3, 8))[0].tolist() == [UNKNOWN] * 3
