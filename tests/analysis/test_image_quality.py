import numpy as np
import pytest

from cellsense_live.analysis.frame_metrics import _compute_saturated_share, _estimate_noise_sd
from cellsense_live.core.records import TRACKED, FrameMetrics
from cellsense_live.runs.image_quality import assess_image_quality

CLEAN = {"brightness": 100.0, "sharpness": 1.0, "saturated_share": 0.0, "image_noise": 0.02}


def make_metrics(changes_by_frame):
    return [
        FrameMetrics(0, frame, 60.0 * frame, TRACKED, 50, **CLEAN | changes_by_frame.get(frame, {}))
        for frame in range(30)
    ]


@pytest.mark.parametrize("frames", [range(6), range(2, 8), range(22, 30), [11]], ids=str)
@pytest.mark.parametrize(
    "fault", [{"saturated_share": 0.9}, {"brightness": 10}, {"sharpness": 0.6}], ids=str
)
def test_poor_frames_are_found_at_any_time(fault, frames):
    quality = assess_image_quality(make_metrics(dict.fromkeys(frames, fault)))
    assert quality.poor_frames.tolist() == list(frames)
    assert quality.covariates == {"focus": 1, "brightness": 100, "image_noise": 0.02}


def test_gradual_change_and_refocusing_at_dosing_lose_no_frame():
    gradual = {frame: {"sharpness": 1.03**frame, "saturated_share": 0.3} for frame in range(30)}
    assert not len(assess_image_quality(make_metrics(gradual)).poor_frames)
    refocused = make_metrics({frame: {"sharpness": 0.7} for frame in range(10)})
    assert not len(assess_image_quality(refocused, dosed_at_s=600).poor_frames)


@pytest.mark.parametrize(("limit", "offset"), [(4095, 100), (1023, 64), (255, 0), (60000, 0)])
def test_saturation_is_found_at_any_limit(limit, offset):
    image = np.random.default_rng(0).normal(limit, limit / 10, (200, 200)).round()
    assert _compute_saturated_share(image.clip(max=limit) + offset) == pytest.approx(0.5, abs=0.02)
    assert _compute_saturated_share((image / 2).round()) < 0.001


def test_noise_estimate_ignores_smooth_structure():
    image = np.random.default_rng(0).normal(0, 4, (300, 300)) + 50 * np.sin(np.arange(300) / 9)
    assert _estimate_noise_sd(image) == pytest.approx(4, rel=0.05)
