from hypothesis import given
from hypothesis import strategies as st

from cellsense_live.runs.snapshot_schedule import (
    SNAPSHOT_INTERVAL_FRAMES,
    iter_retained_frames,
    select_next_snapshot,
)
from cellsense_live.store.results import SnapshotKey


def test_every_fifth_frame_of_twelve_hours_is_kept():
    assert list(iter_retained_frames(720)) == list(range(0, 721, 5))


def test_the_cost_of_all_snapshots_grows_linearly():
    assert sum(iter_retained_frames(100_000)) / 100_000 < 200


@given(st.lists(st.tuples(st.integers(0, 12), st.booleans(), st.integers(0, 4)), max_size=12))
def test_any_order_of_frames_annotations_and_snapshots_ends_with_the_same_snapshots(events):
    stored, last_frame, fingerprint, revision = {}, 0, 0, 0

    def make_snapshot(final_frame):
        nonlocal stored, revision
        keys = [stored[frame] for frame in sorted(stored)]
        due = select_next_snapshot(
            keys, str(fingerprint), complete_frame=last_frame, final_frame=final_frame
        )
        if due:
            revision += 1
            stored = {frame: key for frame, key in stored.items() if key.kept or frame > due.frame}
            stored[due.frame] = SnapshotKey(*due, str(fingerprint), revision)
        return due

    for frame_count, is_annotated, snapshot_count in events:
        last_frame, fingerprint = last_frame + frame_count, fingerprint + is_annotated
        for _ in range(snapshot_count):
            make_snapshot(None)
    assert any(make_snapshot(last_frame) is None for _ in range(100))
    assert sorted(stored) == sorted({*iter_retained_frames(last_frame), last_frame})
    for frame, key in stored.items():
        assert key.input_fingerprint == str(fingerprint)
        assert key.kept == (frame % SNAPSHOT_INTERVAL_FRAMES == 0)


def test_after_an_annotation_the_newest_snapshot_is_redone_first():
    stored = [SnapshotKey(frame, True, "old", frame) for frame in (0, 5, 10)]
    frames = {"complete_frame": 11, "final_frame": None}
    assert select_next_snapshot(stored, "new", **frames) == (11, False)
    assert select_next_snapshot(stored, "new", **frames, may_skip_ahead=False) == (0, True)
