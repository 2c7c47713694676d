from dataclasses import asdict

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cellsense_live.core.tracks import Tracks

id_frame_pairs = st.lists(st.tuples(st.integers(1, 6), st.integers(0, 9)), unique=True, max_size=40)


def make_tracks(pairs):
    ids, frames = np.array(pairs, np.int64).reshape(-1, 2).T
    yx = np.column_stack([ids + frames / 10, ids - frames / 10])
    return Tracks.from_observations(ids, frames, frames * 60.0, yx, parent_id=ids - 2)


def test_observations_are_sorted_by_track_then_frame():
    tracks = make_tracks([(5, 2), (3, 1), (5, 0)])
    assert tracks.ids.tolist() == [3, 5]
    assert tracks.frame.tolist() == [1, 0, 2]
    assert tracks.duration_s.tolist() == [0, 120]


@given(id_frame_pairs, st.integers(-1, 10))
def test_truncate_and_append_round_trip_at_any_frame(pairs, split_frame):
    whole = make_tracks(pairs)
    early = make_tracks([pair for pair in pairs if pair[1] <= split_frame])
    late = make_tracks([pair for pair in pairs if pair[1] > split_frame])
    np.testing.assert_equal(asdict(whole.truncate_after_frame(split_frame)), asdict(early))
    np.testing.assert_equal(asdict(early.append_frames(late)), asdict(whole))
