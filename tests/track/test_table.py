import numpy as np
import pandas as pd
import pytest

from cellsense_live import link
from cellsense_live.core.errors import CellSenseError


def make_random_walks(side=6, frames=15, step=1.5, seed=0):
    rng = np.random.default_rng(seed)
    start = 40.0 * np.mgrid[:side, :side].reshape(2, -1).T + rng.uniform(-8, 8, (side**2, 2))
    y, x = (start + rng.normal(0, step, (frames, side**2, 2)).cumsum(axis=0)).reshape(-1, 2).T
    frame, cell = np.divmod(np.arange(len(y)), side**2)
    return pd.DataFrame({"frame": frame, "x": x, "y": y, "cell": cell})


def matches_ground_truth(linked):
    pairs = len(linked[["cell", "track_id"]].drop_duplicates())
    return pairs == linked["cell"].nunique() == linked["track_id"].nunique()


@pytest.mark.parametrize("method", ["evidence", "munkres"])
def test_tracks_survive_gaps_of_two_frames_and_a_blank_frame(method):
    table = make_random_walks().query("not (cell == 14 and frame in (4, 5)) and frame != 9")
    assert matches_ground_truth(link(table, method=method))


def test_row_order_is_preserved_and_does_not_affect_links():
    table = make_random_walks()
    shuffled = table.sample(frac=1, random_state=0)
    linked = link(shuffled)
    pd.testing.assert_frame_equal(linked.drop(columns="track_id"), shuffled)
    pd.testing.assert_frame_equal(linked.sort_index(), link(table))
    assert "track_id" not in shuffled


@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (1e4, 0), (1, -1e7)])
def test_units_and_origin_do_not_matter(scale, offset):
    table = make_random_walks()
    transformed = table.assign(
        x=table.x * scale + offset, y=table.y * scale, frame=5 * table.frame + 600
    )
    assert link(transformed)["track_id"].equals(link(table)["track_id"])


def test_later_frames_change_no_earlier_link():
    table = make_random_walks(step=7)
    assert link(table[table.frame < 8])["track_id"].equals(link(table)["track_id"][table.frame < 8])


def test_track_survives_one_long_step():
    table = make_random_walks(step=0.5)
    table.loc[(table.cell == 14) & (table.frame >= 8), "x"] += 20
    assert matches_ground_truth(link(table))


def test_quantised_positions_are_linked():
    table = make_random_walks(step=1.2, frames=40)
    assert matches_ground_truth(link(table.assign(x=table.x // 7 * 7, y=table.y // 7 * 7)))


def test_exiting_cell_is_not_linked_to_an_entering_cell():
    table = make_random_walks(step=0.5).query(
        "not (cell == 2 and frame >= 8 or cell == 3 and frame < 8)"
    )
    assert matches_ground_truth(link(table))


def test_translation_of_the_field_causes_no_id_switch():
    table = make_random_walks()
    table.loc[table.frame >= 7, ["x", "y"]] += np.array([130, -75])
    assert matches_ground_truth(link(table))


@pytest.mark.parametrize("method", ["evidence", "munkres"])
@pytest.mark.parametrize("side", [1, 2])
@pytest.mark.parametrize("step", [0, 1.5])
def test_few_cells_and_stationary_cells(method, side, step):
    assert matches_ground_truth(link(make_random_walks(side=side, step=step), method=method))


def test_coincident_cells_get_separate_tracks():
    linked = link(pd.DataFrame({"frame": [0, 0, 1, 1, 2, 2], "x": 5, "y": 5}))
    assert not linked.duplicated(["frame", "track_id"]).any()
    assert linked["track_id"].nunique() == 2


def test_positions_are_linked_independently():
    table = make_random_walks()
    tables = [table.assign(position="A1"), table.assign(position="A2", cell=table.cell + 100)]
    assert matches_ground_truth(link(pd.concat(tables)))


def test_an_empty_table_gets_the_column():
    assert link(make_random_walks().iloc[:0])["track_id"].tolist() == []


def test_column_names_in_any_case_and_numbers_as_text():
    table = make_random_walks()
    as_text = table.astype(str).rename(columns={"frame": "Frame", "x": " X"})
    assert link(as_text)["track_id"].equals(link(table)["track_id"])


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda t: t.drop(columns="y"), "one column named y"),
        (lambda t: t.assign(x=t.x.mask(t.index == 7)), "row 7 has 'nan'"),
        (lambda t: t.assign(frame="first"), "Column frame must hold numbers"),
        (lambda t: t.to_numpy(), "DataFrame"),
    ],
)
def test_invalid_table_raises(corrupt, message):
    with pytest.raises(CellSenseError, match=message):
        link(corrupt(make_random_walks()))


def test_unknown_method_raises():
    with pytest.raises(CellSenseError, match="evidence, munkres"):
        link(make_random_walks(), method="hungarian")


def test_real_positions_link_with_under_one_error_in_a_thousand(data):
    linked = pd.read_csv(data / "c2c12-tracks" / "F0002.csv").rename(columns={"track_id": "cell"})
    linked = link(linked).sort_values("frame", kind="stable")
    is_switch = linked.groupby("cell")["track_id"].diff().fillna(0) != 0
    assert is_switch.mean() < 0.001


@pytest.mark.parametrize(("missing_frames", "track_count"), [(3, 9), (50, 18), (1000, 18)])
def test_tracks_end_where_many_frames_are_missing(missing_frames, track_count):
    frame, y, x = (indices.ravel() for indices in np.indices((10, 3, 3)))
    table = pd.DataFrame({"frame": frame + missing_frames * (frame >= 5), "x": 30 * x, "y": 30 * y})
    assert link(table)["track_id"].nunique() == track_count
