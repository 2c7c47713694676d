import numpy as np
import pytest

from cellsense_live.core.tracks import Tracks
from cellsense_live.motility.summary import (
    build_feature_table,
    build_msd_table,
    summarise_sub_tracks,
    summarise_tracks,
)
from tests.walks import make_field, make_tracks, simulate_walks


def test_a_straight_track_in_units():
    tracks = make_tracks([np.outer(np.arange(31), [6, 8])], interval_s=120)
    row = summarise_tracks(tracks, interval_s=120, cell_diameter_um=16).iloc[0]
    numbers = row[["duration_s", "speed_um_min", "path_um", "straightness", "persistence"]]
    assert numbers.tolist() == pytest.approx([3600, 5, 300, 1, 1])
    assert row.motion_kind == "directed"
    assert build_msd_table(tracks, interval_s=120, max_lag=3)[1].to_dict() == {
        120: 100,
        240: 400,
        360: 900,
    }


@pytest.mark.parametrize(
    "tracks",
    [Tracks.empty(), make_tracks(np.ones((2, 1, 2))), make_tracks(np.ones((2, 40, 2)))],
    ids=["no cells", "one frame", "two cells at rest on one spot"],
)
def test_table_columns_are_independent_of_the_tracks(tracks):
    expected = build_feature_table(make_field(make_tracks(simulate_walks(0))))
    table = build_feature_table(make_field(tracks))
    assert table.columns.tolist() == expected.columns.tolist()
    assert table.track_id.tolist() == tracks.ids.tolist()
    assert not np.isinf(table.select_dtypes("number").to_numpy()).any()


def test_sub_tracks_run_from_the_first_frame_to_the_last():
    field = make_field(make_tracks(simulate_walks(0, frames=120, width_um=60)))
    sub_tracks = summarise_sub_tracks(field, 5)
    assert len(sub_tracks) > 1
    assert [*sub_tracks.first_frame, 119] == [0, *sub_tracks.last_frame]
    assert summarise_sub_tracks(field, 999).empty
