"""A backbone, loaded into ONNX Runtime."""

import hashlib
from functools import lru_cache
from numbers import Integral
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnx
import onnxruntime
from safetensors.numpy import load

from cellsense_live.core.arrays import Floats
from cellsense_live.core.atomic_write import write_atomically
from cellsense_live.core.cache import get_cache_directory
from cellsense_live.core.errors import CellSenseError
from cellsense_live.phenomics import backbones
from cellsense_live.phenomics.backbones import BACKBONE_PRESETS, BackboneSpec, MissingWeightsError
from cellsense_live.phenomics.crops import PAPER_SIDE_PX
from cellsense_live.phenomics.preprocessing import PAPER_PREPROCESSING
from cellsense_live.phenomics.resnet import IMAGENET_MEAN, IMAGENET_SD, build_resnet_graph

MAX_FEATURE_COUNT = 10_000
"""The output of a layer with more values than this is averaged spatially."""

_BATCH_PIXELS = 64 * 32**2


class BackboneNetwork:
    """Computes features from preprocessed crops. It is thread-safe."""

    def __init__(self, name: str, path: Path, layer: str | None, input_px: int | None) -> None:
        self.path = path
        content, preset = path.read_bytes(), BACKBONE_PRESETS.get(name)
        if preset and preset.repository:
            graph = build_resnet_graph(load(content), stages=preset.stages)
        else:
            graph = _truncate_graph(onnx.load_from_string(content), layer, path)
        self._session = _create_session(graph)
        (image,) = self._session.get_inputs()
        batch, *axes = (size if isinstance(size, int) else None for size in image.shape)
        self._channels_last = axes[0] not in (1, 3) and axes[2] in (1, 3)
        self._input_name, self._is_greyscale = (
            image.name,
            axes[2 if self._channels_last else 0] == 1,
        )
        side = input_px or (preset.input_px if preset else axes[1] or backbones.DEFAULT_INPUT_PX)
        if axes[1] not in (None, side):
            raise CellSenseError(f"{path.name} takes {axes[1]} px, not {side}. Leave the size out.")
        self._has_fixed_batch, self._batch_size = (
            bool(batch),
            batch or max(1, _BATCH_PIXELS // side**2),
        )
        self.backbone = BackboneSpec(
            name=name,
            layer=layer,
            input_px=side,
            cleaning=preset.cleaning if preset else PAPER_PREPROCESSING,
            digest=hashlib.sha256(content).hexdigest()[:16],
        )
        self.crop_px = min(side, PAPER_SIDE_PX)
        self.feature_count = self._run_batch(np.zeros((1, side, side), np.float32)).shape[1]

    def __call__(self, crops: Floats) -> Floats:
        """Return (n, feature_count) features of (n, crop_px, crop_px) crops scaled 0 to 1."""
        features = np.empty((len(crops), self.feature_count), np.float32)
        for start in range(0, len(crops), self._batch_size):
            features[start : start + self._batch_size] = self._run_batch(
                crops[start : start + self._batch_size]
            )
        return features

    def _run_batch(self, crops: Floats) -> Floats:
        side, count = self.backbone.input_px, len(crops)
        if crops.shape[1] != side:
            crops = np.array([cv2.resize(crop, (side, side)) for crop in crops])
        if self._has_fixed_batch:
            crops = np.resize(crops, (self._batch_size, side, side))
        images = (
            crops[:, None] if self._is_greyscale else (crops[:, None] - IMAGENET_MEAN) / IMAGENET_SD
        )
        if self._channels_last:
            images = images.transpose(0, 2, 3, 1)
        maps = self._session.run(
            None, {self._input_name: np.ascontiguousarray(images, np.float32)}
        )[0]
        maps = maps.reshape(len(crops), -1) if maps.ndim < 3 else maps
        if maps[0].size > MAX_FEATURE_COUNT and maps.ndim == 4:
            channels_last = self._channels_last and maps.shape[1] == maps.shape[2]
            maps = maps.mean(axis=(1, 2) if channels_last else (2, 3))
        elif maps[0].size > MAX_FEATURE_COUNT and maps.ndim == 3:  # a transformer's tokens
            maps = maps.mean(axis=1)
        return np.asarray(maps.reshape(len(crops), -1)[:count])


def open_backbone(backbone: str | Path, input_px: int | None = None) -> BackboneNetwork:
    """Load the backbone that a user names.

    Parameters
    ----------
    backbone
        A preset's name, `FILE.onnx` or `FILE.onnx:LAYER`.
    input_px
        Overrides the input size; within `INPUT_RANGE_PX`.

    Returns
    -------
    BackboneNetwork
        The network; cached while its file is unchanged.
    """
    low, high = backbones.INPUT_RANGE_PX
    if input_px is not None and not (isinstance(input_px, Integral) and low <= input_px <= high):
        raise CellSenseError(f"input_px is a whole number from {low} to {high}, not {input_px!r}.")
    source, layer = backbones.parse_backbone_name(backbone)
    if isinstance(source, Path):
        return _open_file(source.name, source, layer, input_px and int(input_px))
    return _open_file(source, backbones.fetch_weights(source), None, input_px and int(input_px))


def cache_custom_backbone(network: BackboneNetwork) -> None:
    """Copy a custom ONNX file to the cache, so that a model outlives the original's path."""
    if (
        network.backbone.name not in BACKBONE_PRESETS
        and not (cached_path := _get_cache_path(network.backbone)).is_file()
    ):
        cached_path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(cached_path, [network.path.read_bytes()])


def open_recorded_backbone(backbone: BackboneSpec) -> BackboneNetwork:
    """Load exactly the backbone that a model was trained with.

    Parameters
    ----------
    backbone
        The model's record of it.

    Returns
    -------
    BackboneNetwork
        The network whose weights have `backbone.digest`.

    Raises
    ------
    MissingWeightsError
        If the file is absent or has another digest.
    """
    provided_path = backbones.get_weights_directory() / backbone.name
    if backbone.name in BACKBONE_PRESETS:
        path = backbones.fetch_weights(backbone.name)
    elif not (
        path := _get_cache_path(backbone) if _get_cache_path(backbone).is_file() else provided_path
    ).is_file():
        raise MissingWeightsError(
            f"The model learned from {backbone.name}. Copy that file to {provided_path}."
        )
    network = _open_file(backbone.name, path, backbone.layer, backbone.input_px)
    if network.backbone.digest != backbone.digest:
        raise MissingWeightsError(
            f"{path} is not the {backbone.name} that the model learned from, whose SHA-256 begins "
            f"{backbone.digest}. Replace the file with that one, or train the model again."
        )
    return network


def _get_cache_path(backbone: BackboneSpec) -> Path:
    return get_cache_directory() / "backbones" / backbone.digest / backbone.name


def _open_file(name: str, path: Path, layer: str | None, input_px: int | None) -> BackboneNetwork:
    stat = path.stat()
    return _load_cached(name, path, layer, input_px, (stat.st_size, stat.st_mtime_ns))


@lru_cache(maxsize=4)
def _load_cached(
    name: str, path: Path, layer: str | None, input_px: int | None, file_signature: tuple[int, int]
) -> BackboneNetwork:
    """Load a network. `file_signature` (size, modification time) only keys the cache."""
    try:
        return BackboneNetwork(name, path, layer, input_px)
    except CellSenseError:
        raise
    except Exception as error:  # protobuf, safetensors and ONNX Runtime share no base class
        raise CellSenseError(
            f"{path} cannot serve as a backbone: {str(error)[:300]}. Expected one whole file, with "
            "a network whose only input is a batch of square float32 images. Fetch or export it "
            "again."
        ) from error


def _truncate_graph(model: onnx.ModelProto, layer: str | None, path: Path) -> onnx.ModelProto:
    """Make `layer` the model's only output, and remove the nodes after it."""
    graph = model.graph
    outputs = {node.name: node.output[0] for node in graph.node if node.name}
    outputs |= {name: name for node in graph.node for name in node.output}
    if layer is not None and layer not in outputs:
        pooling_outputs = [node.output[0] for node in graph.node if "Pool" in node.op_type]
        examples = ", ".join((pooling_outputs or list(outputs))[-8:])
        raise CellSenseError(f"{path.name} has no layer {layer!r}. Some that it has: {examples}.")
    output_name = graph.output[0].name if layer is None else outputs[layer]
    last_index = next(index for index, node in enumerate(graph.node) if output_name in node.output)
    del graph.node[last_index + 1 :], graph.output[:]
    graph.output.add(name=output_name)
    return model


def _create_session(model: onnx.ModelProto) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # errors are raised as exceptions
    # Spinning threads would take a core from acquisition and tracking between frames.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
