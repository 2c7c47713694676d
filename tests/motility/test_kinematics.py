import numpy as np
import pytest

from cellsense_live.motility.kinematics import (
    KINEMATIC_FEATURES,
    compute_cluster_centres,
    compute_kinematic_features,
)
from tests.walks import make_tracks


def compute_features(track, interval_s=60.0, centre=(0.0, 0.0)):
    tracks = make_tracks([track], interval_s)
    values, _ = compute_kinematic_features(tracks, np.array([centre]), interval_s=interval_s)
    return dict(zip(KINEMATIC_FEATURES, values[0], strict=True))


def test_there_are_29_features():
    assert len(set(KINEMATIC_FEATURES)) == 29


def test_a_circle_has_its_closed_forms():
    angle = np.arange(400) * 2 * np.pi / 400
    actual = compute_features(
        20 * np.column_stack([np.sin(angle), np.cos(angle)]), 120, centre=(3, 4)
    )
    turn_per_min = 2 * np.pi / 800
    assert actual["speed_mean"] == pytest.approx(20 * turn_per_min, rel=1e-3)
    assert actual["curvature_mean"] == pytest.approx(1 / 20, rel=1e-3)
    assert actual["angular_speed_mean"] == pytest.approx(turn_per_min, rel=1e-3)
    assert actual["heading_sd"] == pytest.approx(np.pi / np.sqrt(3), rel=1e-2)
    assert actual["heading_entropy"] == pytest.approx(4, rel=1e-2)
    assert actual["radius_mean"] == pytest.approx(20)
    assert actual["cluster_distance"] == pytest.approx(5)
    assert actual["directness"] == pytest.approx(1 / 399)


def test_a_line_has_its_closed_forms_across_a_gap():
    line = np.outer(np.arange(20.0), [3, 4])
    line[7:10] = np.nan
    actual = compute_features(line)
    assert [actual["speed_mean"], actual["speed_sd"], actual["migration_speed"]] == pytest.approx(
        [5, 0, 5]
    )
    assert [actual["curvature_mean"], actual["directness"]] == pytest.approx([0, 1])
    assert actual["heading_mean"] == pytest.approx(np.arctan(3 / 4))


def test_curvature_at_rest_is_missing_and_not_infinite():
    actual = compute_features(np.zeros((20, 2)))
    assert np.isnan(actual["curvature_mean"])
    assert not np.isinf(list(actual.values())).any()


def test_a_cluster_centre_is_the_mean_of_its_tracks_and_missing_outside():
    tracks = make_tracks([[[0, 0], [2, 0]], [[5, 4], [5, 4]], [[9, 9], [9, 9]]])
    centres = compute_cluster_centres(tracks, np.array([7, 7, -1]))
    assert centres[:2] == pytest.approx(np.array([[3, 2], [3, 2]]))
    assert np.isnan(centres[2]).all()
