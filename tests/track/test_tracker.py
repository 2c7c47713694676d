import io
from dataclasses import asdict, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellsense_live import detect_cells
from cellsense_live.core.checkpoints import CheckpointError
from cellsense_live.store.schema import CHECKPOINT_SCHEMAS
from tests.track.simulated_frames import (
    DIAMETER,
    count_id_switches,
    make_detections,
    make_tracker,
    simulate_frames,
    track_frames,
)


@pytest.fixture(scope="module")
def frames():
    return simulate_frames(16, jitter_um=1.0)


def corrupt_frame(frame, kind):
    """Replace the image with that of a faulty microscope, and run the real detector on it."""
    noise = np.random.default_rng(round(frame.time_s)).normal(4, 1.5, frame.image.shape)
    image = {
        "black": np.zeros_like(frame.image),
        "dark": noise.clip(0).astype(np.uint8),
        "saturated": np.full_like(frame.image, 255),
    }[kind]
    cells = detect_cells(image, diameter_px=DIAMETER, doubtful=True)
    return replace(frame, image=image, cells=cells)


@pytest.mark.parametrize("kind", ["black", "dark", "saturated"])
def test_unusable_frames_cause_no_id_switch(frames, kind):
    bad_indices = [0, *range(5, 12)]
    sequence = [corrupt_frame(f, kind) if i in bad_indices else f for i, f in enumerate(frames)]
    results = track_frames(sequence)
    assert [i for i, result in enumerate(results) if not result.usable] == bad_indices
    assert not any(len(results[i].track_id) for i in bad_indices)
    assert count_id_switches(sequence, results) == 0
    np.testing.assert_allclose(results[-1].drift_um, frames[-1].drift - frames[1].drift, atol=0.3)


def test_detections_in_camera_noise_are_ignored(frames):
    rng = np.random.default_rng(0)
    dark = replace(
        corrupt_frame(frames[3], "dark"), cells=make_detections(rng.uniform(0, 300, (40, 2)))
    )
    assert not track_frames([*frames[:3], dark])[-1].usable


def test_missing_frames_cause_no_id_switch(frames):
    sequence = frames[1:5] + frames[12:]
    assert count_id_switches(sequence, track_frames(sequence)) == 0


def test_frames_with_few_detections_end_no_track(frames):
    def drop_detections(frame):
        return replace(
            frame, cells=make_detections(frame.cells.yx[:5], size=frame.cells.size_px[:5])
        )

    sequence = [drop_detections(f) if 5 <= i < 12 else f for i, f in enumerate(frames)]
    assert count_id_switches(sequence, track_frames(sequence)) == 0


@pytest.mark.parametrize("linker", ["evidence", "munkres"])
def test_restoring_at_every_frame_equals_continuous_tracking(frames, linker):
    checkpoint = make_tracker(linker=linker).to_checkpoint()
    for frame, expected in zip(
        frames, track_frames(frames, make_tracker(linker=linker)), strict=True
    ):
        file = io.BytesIO()
        np.savez(file, allow_pickle=False, **checkpoint)
        file.seek(0)
        tracker = make_tracker(linker=linker)
        tracker.restore_checkpoint(dict(np.load(file)))
        np.testing.assert_equal(asdict(track_frames([frame], tracker)[0]), asdict(expected))
        checkpoint = tracker.to_checkpoint()


def test_tracking_mutates_no_earlier_result_checkpoint_or_detection(frames):
    tracker = make_tracker()
    result, checkpoint = track_frames(frames[:4], tracker)[-1], tracker.to_checkpoint()
    copies = (
        asdict(result),
        {name: a.copy() for name, a in checkpoint.items()},
        frames[3].cells.yx.copy(),
    )
    track_frames(frames[4:], tracker)
    np.testing.assert_equal((asdict(result), checkpoint, frames[3].cells.yx), copies)


@pytest.mark.parametrize("factor", [1 / 3, 3])
def test_tracks_continue_when_the_diameter_is_corrected(frames, factor):
    initial, corrected = make_tracker(DIAMETER * factor), make_tracker()
    results = track_frames(frames[:3], initial)
    corrected.restore_checkpoint(initial.to_checkpoint())
    assert count_id_switches(frames, results + track_frames(frames[3:], corrected)) == 0


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_the_bit_depth_does_not_matter(frames, dtype):
    converted = [replace(f, image=f.image.astype(dtype) * 200 + 3000) for f in frames]
    for result, expected in zip(track_frames(converted), track_frames(frames), strict=True):
        np.testing.assert_array_equal(result.track_id, expected.track_id)
        np.testing.assert_allclose(result.yx_um, expected.yx_um, atol=0.1)


@given(st.integers(0, 10_000), st.sampled_from([(3, 5), (40, 300), (120, 150)]))
def test_arbitrary_detections_give_one_finite_observation_per_track(seed, shape):
    rng, tracker, time_s = np.random.default_rng(seed), make_tracker(), 0.0
    image = np.add.outer(np.arange(shape[0]) ** 2.0, np.arange(shape[1]))
    image[0, 0] = np.nan
    yx, mothers = rng.uniform(0, shape, (40, 2)).round(-(seed % 3)), set()
    for _ in range(14):
        time_s += rng.choice([0, 0.1, 60, 60, 60, 1e5])
        yx = yx + rng.normal(0, rng.choice([0, 1, 30]), yx.shape)
        count = rng.choice([0, 1, 2, 5, 30, 40])
        size, roundness = rng.choice([0, 12, 16, np.nan], count), rng.choice([0, 1, np.nan], count)
        cells = make_detections(yx[:count], rng.uniform(0.2, 1, count), size, roundness)
        result = tracker.track_frame(time_s, image, cells)
        mothers |= set(result.parent_id)
        assert np.isfinite(result.yx_um).all()
        assert (
            len(set(result.track_id) - mothers - {0})
            == len(set(result.detection_index))
            == len(result.yx_um)
        )


def test_every_checkpoint_key_is_declared_and_required(frames):
    tracker = make_tracker()
    track_frames(frames[:2], tracker)
    checkpoint = tracker.to_checkpoint()
    assert set(checkpoint) in CHECKPOINT_SCHEMAS["track"]
    for key in checkpoint:
        with pytest.raises(CheckpointError, match=key):
            make_tracker().restore_checkpoint({k: v for k, v in checkpoint.items() if k != key})
