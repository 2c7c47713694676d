import shutil

import numpy as np
import pytest

from cellsense_live import CellSenseError
from cellsense_live.phenomics.backbones import (
    DEFAULT_BACKBONE,
    MissingWeightsError,
    fetch_weights,
    parse_backbone_name,
)
from cellsense_live.phenomics.network import (
    cache_custom_backbone,
    open_backbone,
    open_recorded_backbone,
)
from tests.phenomics.networks import disable_network, save_network

CROPS = np.random.default_rng(0).random((5, 24, 24), np.float32)


def test_default_backbone_matches_timm():
    crop = np.sin(np.arange(32 * 32) / 7).reshape(1, 32, 32) ** 2
    means = open_backbone(DEFAULT_BACKBONE)(crop).reshape(6, 64).mean(axis=1)
    from_timm = [1.6216, 2.816, 1.6904, 2.2637, 2.0155, 1.7818]
    assert means == pytest.approx(from_timm, abs=2e-4)


def test_a_preset_runs_at_another_size():
    network = open_backbone("ResNet-18", 64)
    assert network(np.ones((2, 63, 63))).shape == (2, 512)
    assert (network.backbone.name, network.backbone.input_px) == ("resnet18", 64)


@pytest.mark.parametrize(("layer", "width"), [("", 1), (":map", 64), (":pooled", 4), (":pool5", 4)])
def test_any_layer_of_a_file_can_be_named(tmp_path, layer, width):
    path = save_network(tmp_path / "my nét.ONNX")
    assert open_backbone(f"{path}{layer}")(CROPS).shape == (5, width)


@pytest.mark.parametrize("shape", [(1, 3, 24, 24), (2, 3, 24, 24), ("n", 24, 24, 3)])
def test_fixed_batches_and_channels_last_give_the_same(tmp_path, shape):
    reference, other = (
        save_network(tmp_path / "a.onnx"),
        save_network(tmp_path / "b.onnx", shape=shape),
    )
    expected = open_backbone(f"{reference}:map")(CROPS)
    assert open_backbone(f"{other}:map")(CROPS) == pytest.approx(expected, abs=1e-4)


def test_a_large_map_is_averaged(tmp_path):
    path = save_network(tmp_path / "grey.onnx", shape=("n", 1, "y", "x"))
    assert open_backbone(f"{path}:map", 400).feature_count == 4


def test_incompatible_file_error_names_the_cause(tmp_path):
    path = save_network(tmp_path / "a.onnx")
    with pytest.raises(CellSenseError, match=r"no layer 'fc'.*pooled"):
        open_backbone(f"{path}:fc")
    with pytest.raises(CellSenseError, match="takes 24 px, not 32"):
        open_backbone(path, 32)
    for content in b"", b"<html>Sign in</html>", path.read_bytes()[:500]:
        path.write_bytes(content)
        with pytest.raises(CellSenseError, match="cannot serve as a backbone"):
            open_backbone(path)


def test_drive_letter_is_not_parsed_as_a_layer(tmp_path, monkeypatch):
    monkeypatch.setattr("pathlib.Path.is_file", lambda _: True)
    assert parse_backbone_name(r"C:\nets\a.onnx:onnx::Relu_5")[1] == "onnx::Relu_5"


def test_offline_computer_reads_the_weights_directory(tmp_path, monkeypatch):
    fetched, recorded = fetch_weights(DEFAULT_BACKBONE), open_backbone(DEFAULT_BACKBONE).backbone
    disable_network(monkeypatch, tmp_path)
    with pytest.raises(
        MissingWeightsError, match=r"save https://huggingface.* as .*a1_in1k.safetensors"
    ):
        open_recorded_backbone(recorded)
    with pytest.raises(MissingWeightsError, match="export_backbones alexnet"):
        open_backbone("alexnet")
    shutil.copy(fetched, tmp_path / "resnet18.a1_in1k.safetensors")
    assert open_recorded_backbone(recorded).backbone == recorded


def test_recorded_backbone_is_reopened_by_digest(tmp_path, monkeypatch):
    monkeypatch.setenv("CELLSENSE_WEIGHTS", str(tmp_path))
    network = open_backbone(f"{save_network(tmp_path / 'a.onnx')}:map")
    cache_custom_backbone(network)
    (tmp_path / "a.onnx").unlink()
    assert (open_recorded_backbone(network.backbone)(CROPS) == network(CROPS)).all()

    monkeypatch.setenv("CELLSENSE_CACHE", str(tmp_path / "another computer"))
    with pytest.raises(MissingWeightsError, match="Copy that file to"):
        open_recorded_backbone(network.backbone)
    save_network(tmp_path / "a.onnx", seed=1)
    with pytest.raises(
        MissingWeightsError, match=r"is not the a\.onnx that the model learned from"
    ):
        open_recorded_backbone(network.backbone)
