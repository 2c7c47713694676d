import numpy as np
import pytest

from cellsense_live.learn.algorithms.cms import VARIANTS, extract_features, select_good_teachers
from cellsense_live.learn.training import evaluate
from tests.walks import make_field, make_study, make_tracks, simulate_walks


def test_teachers_lie_inside_the_quartiles_of_their_own_video():
    rng = np.random.default_rng(0)
    video = rng.integers(3, size=600)
    descriptors = rng.normal(10 * video[:, None], size=(600, 4))
    descriptors[video == 2, 1] = np.nan
    expected = np.zeros(600, bool)
    for in_video in video == np.arange(3)[:, None]:
        low, high = np.quantile(descriptors[in_video], [0.25, 0.75], axis=0)
        expected[in_video] = ~((descriptors[in_video] < low) | (descriptors[in_video] > high)).any(
            axis=1
        )
    assert select_good_teachers(descriptors, video).tolist() == expected.tolist()


def test_crowded_tracks_are_split_and_short_tracks_excluded():
    yx_um = simulate_walks(0, cells=12, frames=200, width_um=50)
    yx_um[0, 120:] = np.nan
    field = make_field(make_tracks(yx_um), interval_s=60)
    eligible = VARIANTS["cms"].find_eligible_tracks(field)
    samples = extract_features(field, eligible)
    assert eligible.tolist() == [False] + [True] * 11
    assert set(samples.track_index) == set(range(11))
    assert len(samples.values) > 15
    assert extract_features(field, eligible, whole_tracks=True).values.shape == (11, 30)


@pytest.mark.parametrize("method", VARIANTS)
def test_every_variant_detects_a_large_effect(method):
    evaluation = evaluate(make_study({"slow": 0.3, "fast": 1}, 2, 1, cells=150), method=method)
    assert evaluation.well.balanced_accuracy == 1
    assert evaluation.track.balanced_accuracy > 0.7
