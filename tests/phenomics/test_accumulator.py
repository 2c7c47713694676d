import numpy as np
import pytest

from cellsense_live.phenomics.accumulator import AppearanceAccumulator
from cellsense_live.phenomics.backbones import DEFAULT_BACKBONE
from cellsense_live.phenomics.network import open_backbone
from cellsense_live.phenomics.recipe import AppearanceRecipe

IDS = np.array([7, 3, 12, 5])
YX = np.array([[20.0, 20], [20, 60], [20, 100], [20, 140]])


def make_accumulator(state=None, *, max_cell_count=100, measure="variation"):
    backbone = open_backbone(DEFAULT_BACKBONE).backbone
    recipe = AppearanceRecipe(
        measure=measure, backbone=backbone, cell_diameter_um=16, crops_per_minute=9
    )
    return AppearanceAccumulator(
        recipe, pixel_size_um=1, max_cell_count=max_cell_count, state=state
    )


def render_frame(frame_index):
    """Cell 7 keeps its shape, and each further one changes more."""
    y, x = np.indices((40, 40)) - 20
    stretches = np.exp(0.2 * np.arange(4) * np.sin(frame_index))
    tiles = [np.exp(-((y * s) ** 2 + (x / s) ** 2) / 50) for s in stretches]
    return (50 + 100 * np.hstack(tiles)).astype(np.uint8)


def accumulate_frames(frames=range(10), change=lambda image, _: image, **options):
    accumulator = make_accumulator(**options)
    for frame_index in frames:
        accumulator.add_frame(change(render_frame(frame_index), frame_index), IDS, YX)
    return accumulator


def test_features_grow_with_the_change_of_shape():
    sizes = accumulate_frames().get_features().get_track_features(IDS).mean(axis=1)
    assert sizes[0] == 0
    assert (np.diff(sizes) > 0).all()


def test_resuming_from_a_checkpoint_gives_identical_features():
    resumed = accumulate_frames(range(4, 10), state=accumulate_frames(range(4)).get_state())
    assert (resumed.get_features().values == accumulate_frames().get_features().values).all()


def test_memory_is_bounded_for_long_and_fragmented_tracks():
    accumulator, sizes = make_accumulator(), []
    for frame_index in range(200):
        accumulator.add_frame(render_frame(frame_index), np.array([0, 1 + frame_index]), YX[:2])
        sizes.append(sum(array.nbytes for array in accumulator.get_state().values()))
    assert sizes[100] == sizes[-1]


@pytest.mark.parametrize(
    "change",
    [lambda image, n: image * (1 + n % 3.0) + 20 * n, lambda image, _: 255 - image],
    ids=["a flickering lamp", "the other side of the focus"],
)
def test_features_are_invariant_to_illumination(change):
    expected = accumulate_frames().get_features().values
    assert accumulate_frames(change=change).get_features().values == pytest.approx(
        expected, abs=1e-3
    )


def test_unsuppressed_features_depend_on_illumination():
    lit = accumulate_frames(change=lambda image, n: image + np.uint8(9 * n), measure="unsuppressed")
    assert lit.get_features().get_track_features(IDS)[0].mean() > 0.01


def test_flat_frames_and_gaps_are_skipped():
    accumulator = accumulate_frames(range(5))
    accumulator.add_frame(np.full((40, 160), 255, np.uint8), IDS, YX)
    accumulator.add_frame(render_frame(0), IDS[:0], YX[:0])
    after = accumulate_frames(range(5, 10), state=accumulator.get_state())
    assert (after.get_features().values == accumulate_frames().get_features().values).all()


def test_a_cell_cut_by_the_edge_has_no_features():
    features = accumulate_frames(change=lambda image, _: image[:, :144]).get_features()
    assert features.track_ids.tolist() == [3, 7, 12]
    assert np.isfinite(features.values).all()


def test_sampling_does_not_change_a_tracks_features():
    sample = accumulate_frames(max_cell_count=2).get_features()
    assert len(sample.track_ids) == 2
    assert sample.values == pytest.approx(
        accumulate_frames().get_features().get_track_features(sample.track_ids)
    )


def test_freed_capacity_goes_to_a_new_track_not_a_rejected_one():
    accumulator = make_accumulator(max_cell_count=1)
    for frame_index in range(30):
        ids = [[1], [1, 2], [2], [2, 3]][(frame_index > 0) + (frame_index > 9) + (frame_index > 19)]
        accumulator.add_frame(render_frame(frame_index), np.array(ids), YX[ids])
    assert accumulator.get_features().track_ids.tolist() == [1, 3]
