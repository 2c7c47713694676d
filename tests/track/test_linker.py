import numpy as np
import pytest

from cellsense_live.core.tracks import NO_PARENT
from tests.track.simulated_frames import (
    DIAMETER,
    collect_tracks,
    make_detections,
    simulate_frames,
    track_detections,
    track_frames,
)

BACKGROUND_YX = 50.0 + 60 * np.mgrid[:2, :6].reshape(2, -1).T


def track_scene(frames):
    """Track 12 stationary cells plus each frame's rows of (y, x, confidence, size, roundness)."""
    rng, cells = np.random.default_rng(0), []
    for rows in frames:
        background = np.column_stack([BACKGROUND_YX, np.tile([0.9, DIAMETER, 0.5], (12, 1))])
        background[:, 3] *= np.linspace(0.8, 1.2, 12)
        table = np.vstack([background, np.reshape(rows, (-1, 5))])
        cells.append(
            make_detections(table[:, :2] + rng.normal(0, 0.4, (len(table), 2)), *table[:, 2:].T)
        )
    return track_detections(cells)


def make_cell(x, confidence=0.9, size=DIAMETER, roundness=0.5):
    return 250, x, confidence, size, roundness


def get_track_ids(results):
    return [
        result.track_id[result.detection_index >= len(BACKGROUND_YX)].tolist() for result in results
    ]


def test_established_track_continues_at_low_confidence():
    assert (
        get_track_ids(track_scene([[make_cell(200, c)] for c in (0.9, 0.9, 0.3, 0.3, 0.9)]))
        == [[13]] * 5
    )


def test_low_confidence_detection_starts_no_track():
    assert (
        get_track_ids(track_scene([[make_cell(200, c)] for c in (0.3, 0.3, 0.6, 0.25, 0.55, 0.3)]))
        == [[]] * 6
    )


def test_entering_cell_is_confirmed_immediately():
    assert get_track_ids(track_scene([[], [], [make_cell(395)], [make_cell(393)]])) == [
        [],
        [],
        [13],
        [13],
    ]


def test_missed_cell_leaves_a_gap_and_keeps_its_id():
    present = [[make_cell(200)]]
    assert get_track_ids(track_scene(present * 4 + [[]] * 3 + present)) == [[13]] * 4 + [[]] * 3 + [
        [13]
    ]


def test_lost_track_is_not_linked_to_a_distant_cell_in_a_sparse_field():
    results = track_detections([make_detections([(60, 60), (300, x)]) for x in [300] * 6 + [240]])
    assert results[-1].track_id.tolist() == [1, 3]


def test_cells_keep_their_ids_through_a_merge():
    separate, merged = [make_cell(193, size=13), make_cell(207, size=19)], [make_cell(200, size=23)]
    results = track_scene([separate] * 5 + [merged] * 12 + [separate] * 2)
    assert get_track_ids(results)[-2:] == [[13, 14]] * 2
    assert (results[-1].parent_id == NO_PARENT).all()


def test_size_resolves_ambiguous_positions():
    before = [make_cell(196, size=12), make_cell(204, size=22)]
    after = [(246, 200, 0.9, 22, 0.5), (254, 200, 0.9, 12, 0.5)]
    assert get_track_ids(track_scene([before] * 5 + [after]))[-1] == [14, 13]


def test_division_ends_the_track_and_sets_the_parent_id():
    mother, daughters = (
        make_cell(200, roundness=0.9),
        [make_cell(x, 0.9, 12.5, 0.9) for x in (194, 206)],
    )
    results = track_scene([[mother]] * 5 + [daughters] * 2)
    assert sorted(get_track_ids(results)[-1]) == [14, 15]
    assert results[-1].parent_id[-2:].tolist() == [13, 13]


def test_new_adjacent_cell_is_not_a_division():
    results = track_scene([[make_cell(200)]] * 5 + [[make_cell(200), make_cell(216)]] * 2)
    assert get_track_ids(results)[-1] == [13, 14]
    assert (results[-1].parent_id == NO_PARENT).all()


def test_split_detection_is_not_a_division():
    whole, parts = make_cell(200, roundness=0.2), [make_cell(x, 0.9, 12, 0.3) for x in (191, 209)]
    results = track_scene([[whole]] * 5 + [parts] + [[whole]] * 2)
    assert get_track_ids(results)[-1] == [13]


def test_simulated_divisions_are_detected():
    frames = simulate_frames(40, cycle_h=2.5, cluster_size=1)
    daughter_count = len(set(frames[-1].true_ids) - set(frames[4].true_ids))
    tracks = collect_tracks(track_frames(frames))
    assert daughter_count >= 8
    assert np.sum(tracks.parent_ids != NO_PARENT) == pytest.approx(daughter_count, abs=2)


def test_munkres_uses_only_high_confidence_detections():
    cells = [make_detections(BACKGROUND_YX, confidence=np.linspace(0.22, 0.88, 12))] * 3
    results = track_detections(cells, linker="munkres")
    assert [result.detection_index.tolist() for result in results] == [list(range(5, 12))] * 3
    assert results[-1].track_id.tolist() == results[0].track_id.tolist()
