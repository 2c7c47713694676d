import numpy as np
import pytest

from cellsense_live.core.steps import compute_mean_speed_um_min, compute_steps, exclude_gaps
from cellsense_live.core.tracks import Tracks
from cellsense_live.motility.summary import summarise_tracks
from tests.walks import make_tracks, simulate_walks

GAP = [np.nan, np.nan]


def test_steps_span_gaps_but_not_tracks():
    tracks = make_tracks([[[0, 0], [3, 4], GAP, [3, 10]], [GAP, [50, 50], [50, 51], GAP]], 30)
    steps = compute_steps(tracks)
    assert steps.length_um.tolist() == [0, 5, 6, 0, 1]
    assert steps.duration_s.tolist() == [0, 30, 60, 0, 30]
    assert steps.frame_span.tolist() == [0, 1, 2, 0, 1]
    assert exclude_gaps(steps).length_um.tolist() == [0, 5, 0, 0, 1]
    speed_by_frame = compute_mean_speed_um_min(steps, tracks.frame, 4)
    assert speed_by_frame == pytest.approx([np.nan, 10, 2, 6], nan_ok=True)


def test_mean_speed_equals_the_track_summary_at_a_constant_interval():
    tracks = make_tracks(simulate_walks(0, gaps=0.2), 120)
    steps = exclude_gaps(compute_steps(tracks))
    expected = summarise_tracks(tracks, interval_s=120, cell_diameter_um=16).raw_speed_um_min
    actual = compute_mean_speed_um_min(steps, tracks.track_index, len(tracks))
    assert actual == pytest.approx(expected.to_numpy())


def test_empty_tracks_have_no_speed():
    tracks = Tracks.empty()
    assert np.isnan(compute_mean_speed_um_min(compute_steps(tracks), tracks.frame, 2)).all()
