import numpy as np
import onnxruntime
import pytest
from scipy.special import expit

from cellsense_live.detect import inference
from cellsense_live.detect.scaling import rescale_image, standardize_contrast
from cellsense_live.detect.weight_files import DETECTION_WEIGHTS, WEIGHTS_DIRECTORY


@pytest.fixture(scope="module")
def pixels(field):
    return standardize_contrast(rescale_image(field.image, 1.3).pixels)


def test_weights_fit_in_five_megabytes():
    assert 0 < sum(path.stat().st_size for path in WEIGHTS_DIRECTORY.iterdir()) <= 5e6


def test_tiles_leave_no_seams(pixels, monkeypatch):
    whole = inference.predict_maps(DETECTION_WEIGHTS, pixels, 4)
    monkeypatch.setattr(inference, "_MAX_TILE_PX", 256)
    tiled = inference.predict_maps(DETECTION_WEIGHTS, pixels, 4)
    assert tiled.shape == whole.shape
    assert np.abs(expit(tiled[0]) - expit(whole[0])).max() < 0.02


def test_thread_count_changes_no_bit(pixels):
    results = []
    for thread_count in (1, 2, 7):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = thread_count
        session = onnxruntime.InferenceSession(DETECTION_WEIGHTS, options)
        results.append(session.run(None, {"image": pixels[None, None, :224, :288]})[0])
    assert all(np.array_equal(maps, results[0]) for maps in results)


def test_gpu_provider_is_preferred(monkeypatch):
    installed = ["AzureExecutionProvider", "DmlExecutionProvider", "CPUExecutionProvider"]
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: installed)
    monkeypatch.setattr(onnxruntime, "InferenceSession", lambda model, options, chosen: chosen)
    assert inference.load_session.__wrapped__(DETECTION_WEIGHTS) == installed[1:]


def test_mirror_images_are_mapped_back(pixels):
    plain = inference.predict_maps(DETECTION_WEIGHTS, pixels, 4)
    mean = inference.predict_mirror_average(DETECTION_WEIGHTS, pixels, 4, plain, 4)
    assert np.abs(plain - mean)[1:3, plain[0] > -2].mean() < 0.2
    # The foreground channels differ from each other only along outlines.
    for first, second in ((5, 8), (5, 17), (8, 17), (5, 20)):
        edges = [(expit(maps[first]) - expit(maps[second])).ravel() for maps in (plain, mean)]
        assert np.corrcoef(*edges)[0, 1] > 0.8
