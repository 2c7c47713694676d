from dataclasses import replace

import cv2
import numpy as np
import pytest

from tests.track.simulated_frames import (
    collect_tracks,
    count_id_switches,
    make_detections,
    simulate_frames,
    track_frames,
)

NO_DEBRIS = {"debris_per_mm2": 0}
JUMP = {"dosed_at_s": 600, "dosing_jump_um": (31.4, -42.7)}


def compute_drift_errors(frames, results):
    true_drift = np.array([frame.drift for frame in frames]) - frames[0].drift
    return np.array([result.drift_um for result in results]) - true_drift


def add_camera_dust(frames):
    """Add more dust on the camera than there is debris on the dish."""
    transmission = np.ones(frames[0].image.shape, np.float32)
    transmission[tuple(np.random.default_rng(0).integers(0, transmission.shape, (70, 2)).T)] = -7
    transmission = cv2.GaussianBlur(transmission, (0, 0), 1.5).clip(0)
    return [replace(f, image=(f.image * transmission).astype(np.uint8)) for f in frames]


@pytest.mark.parametrize("stage", [{"drift_um_per_h": 3}, {"jitter_um": 2}, JUMP], ids=str)
def test_drift_has_subpixel_accuracy(stage):
    frames = simulate_frames(**stage)
    results = track_frames(frames)
    assert np.abs(compute_drift_errors(frames, results)).max() < 0.2
    assert count_id_switches(frames, results) == 0


def test_jitter_is_removed_from_stationary_cells():
    frames = simulate_frames(
        speed_um_per_min=0, cluster_size=1, cells=8, jitter_um=2, drift_um_per_h=9
    )
    tracks = collect_tracks(track_frames(frames))
    assert np.abs(tracks.yx_um - tracks.yx_um[tracks.starts[tracks.track_index]]).max() < 0.3


@pytest.mark.parametrize("dish", [{}, NO_DEBRIS, {"jitter_um": 1}], ids=str)
def test_collective_migration_is_preserved(dish):
    frames = simulate_frames(flow_um_per_min=(1.0, -2.0), **dish)
    assert (
        np.abs(compute_drift_errors(frames, track_frames(frames))).max() < 0.5
    )  # of 42 µm travelled


def test_jump_is_estimated_without_landmarks():
    frames = simulate_frames(flow_um_per_min=(0.5, 0), **NO_DEBRIS, **JUMP)
    assert np.abs(compute_drift_errors(frames, track_frames(frames))).max() < 0.7


def test_jitter_is_reduced_without_landmarks():
    frames = simulate_frames(30, jitter_um=2, **NO_DEBRIS)
    residuals = np.diff(compute_drift_errors(frames, track_frames(frames))[10:], axis=0)
    assert residuals.std() < 0.35 * np.diff([f.drift for f in frames[10:]], axis=0).std()


@pytest.mark.parametrize("stage", [{"drift_um_per_h": 25}, {"jitter_um": 2}, JUMP], ids=str)
def test_camera_dust_is_rejected_as_landmarks(stage):
    frames = add_camera_dust(simulate_frames(28, **stage))
    late_errors = compute_drift_errors(frames, track_frames(frames))[18:]
    assert np.ptp(late_errors, axis=0).max() < 0.5


def test_small_rotation_causes_no_id_switch():
    frames, angle = simulate_frames(12), np.radians(2)
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    for frame in frames[6:]:
        transform, size = np.column_stack([rotation, [0, 0]]), frame.image.shape[::-1]
        frame.image = cv2.warpAffine(frame.image, transform, size, borderMode=cv2.BORDER_REPLICATE)
        frame.cells = make_detections(frame.cells.yx @ rotation, size=frame.cells.size_px)
    assert count_id_switches(frames, track_frames(frames)) == 0


def test_known_shifts_of_a_real_video_are_recovered(data):
    images = [cv2.imread(str(p), 0) for p in sorted((data / "c2c12-phase-video/frames").iterdir())]
    rows = np.loadtxt(data / "c2c12-phase-video" / "truth.csv", delimiter=",", skiprows=1)
    shifts = np.random.default_rng(0).normal(0, 2, (6, 2)).cumsum(axis=0)
    original, shifted = simulate_frames(6), simulate_frames(6)
    for t, (dy, dx) in enumerate(shifts):
        yx, transform = rows[rows[:, 0] == t][:, [3, 2]], np.array([[1, 0, dx], [0, 1, dy]])
        original[t].image, original[t].cells = images[t], make_detections(yx, size=28)
        shifted[t].image = cv2.warpAffine(images[t], transform, images[t].shape[::-1])
        shifted[t].cells = make_detections(yx + shifts[t], size=28)
    original_drift, shifted_drift = (
        np.array([result.drift_um for result in track_frames(f)]) for f in (original, shifted)
    )
    np.testing.assert_allclose(shifted_drift - original_drift, shifts - shifts[0], atol=0.3)
