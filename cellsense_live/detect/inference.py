"""Run a network on a standardised image of any size."""

from collections.abc import Iterator
from contextlib import nullcontext
from functools import cache
from itertools import pairwise
from pathlib import Path
from threading import Lock

import cv2
import numpy as np
import onnxruntime
from scipy.special import expit, logit

from cellsense_live.core.arrays import Floats, Image
from cellsense_live.detect.maps import Channel

_GPU_PROVIDERS = ("CUDAExecutionProvider", "DmlExecutionProvider")
_GPU_LOCK = Lock()  # DirectML allows one call at a time
_SIZE_MULTIPLE_PX = 32  # the coarsest stride inside a network
_MAX_TILE_PX = 3072  # bounds the memory that a frame of very small cells takes
_TILE_OVERLAP_PX = 128


def run_network(weights_path: Path, pixels: Image) -> Floats:
    """Return the (channels, height, width) output for `pixels`, padded to a multiple of 32."""
    rows, columns = pixels.shape
    bottom, right = -rows % _SIZE_MULTIPLE_PX, -columns % _SIZE_MULTIPLE_PX
    if bottom or right:
        pixels = cv2.copyMakeBorder(pixels, 0, bottom, 0, right, cv2.BORDER_CONSTANT)
    session = load_session(weights_path)
    with _GPU_LOCK if len(session.get_providers()) > 1 else nullcontext():
        output: Floats = session.run(None, {"image": pixels[None, None]})[0]
    return np.asarray(output[0])


def predict_maps(weights_path: Path, pixels: Image, stride_px: int) -> Floats:
    """Run a detection network, in tiles if `pixels` is large.

    Parameters
    ----------
    weights_path : Path
        The network's ONNX file.
    pixels : (rows, columns) float32
        The output of `standardize_contrast`.
    stride_px : int
        Input pixels for each map pixel.

    Returns
    -------
    (channels, ceil(rows / stride_px), ceil(columns / stride_px)) float32
        The maps that `Channel` describes.
    """
    height, width = (-(-length // stride_px) for length in pixels.shape)
    if max(pixels.shape) <= _MAX_TILE_PX:
        return run_network(weights_path, pixels)[:, :height, :width]
    row_parts, column_parts = (list(_split_axis(length, stride_px)) for length in pixels.shape)
    tiles = [
        [
            run_network(weights_path, pixels[input_rows, input_columns])[:, rows, columns]
            for input_columns, columns in column_parts
        ]
        for input_rows, rows in row_parts
    ]
    return np.block(tiles)


def predict_mirror_average(
    weights_path: Path, pixels: Image, stride_px: int, plain_maps: Floats, view_count: int
) -> Floats:
    """Return the mean of `plain_maps` and the maps of up to three mirror images of `pixels`."""
    # A mirror image keeps the map's grid only if the size is a multiple of the stride.
    bottom, right = (-length % stride_px for length in pixels.shape)
    pixels = cv2.copyMakeBorder(pixels, 0, bottom, 0, right, cv2.BORDER_REPLICATE)
    foreground = Channel.FOREGROUND + np.arange(stride_px**2).reshape(stride_px, stride_px)
    views = [plain_maps.copy()]
    for step_y, step_x in ((-1, -1), (1, -1), (-1, 1))[: view_count - 1]:
        maps = predict_maps(weights_path, pixels[::step_y, ::step_x], stride_px)
        channels = [*range(Channel.FOREGROUND), *foreground[::step_y, ::step_x].flat]
        maps = maps[channels, ::step_y, ::step_x]
        maps[Channel.DY] *= step_y
        maps[Channel.DX] *= step_x
        views.append(maps)
    for maps in views:
        maps[Channel.CENTRE] = expit(maps[Channel.CENTRE])
    mean: Floats = np.mean(views, axis=0)
    mean[Channel.CENTRE] = logit(np.clip(mean[Channel.CENTRE], 1e-6, 1 - 1e-6))
    return mean


@cache
def load_session(weights_path: Path) -> onnxruntime.InferenceSession:
    """Return the network at `weights_path`, on a GPU if the installed ONNX Runtime has one."""
    options = onnxruntime.SessionOptions()
    # Threads that spin between frames would take a core from acquisition and tracking.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    available = onnxruntime.get_available_providers()
    providers = [name for name in _GPU_PROVIDERS if name in available]
    options.enable_mem_pattern = not providers  # DirectML does not support it
    return onnxruntime.InferenceSession(
        weights_path.read_bytes(), options, [*providers, "CPUExecutionProvider"]
    )


def _split_axis(length_px: int, stride_px: int) -> Iterator[tuple[slice, slice]]:
    """Yield for each tile its input pixels, and the part of its maps to keep."""
    tile_count = -(-length_px // _MAX_TILE_PX)
    tile_px = -(-length_px // (tile_count * _SIZE_MULTIPLE_PX)) * _SIZE_MULTIPLE_PX
    for start_px, stop_px in pairwise([*range(0, length_px, tile_px), length_px]):
        first_px = max(start_px - _TILE_OVERLAP_PX, 0)
        start, stop, first = start_px // stride_px, -(-stop_px // stride_px), first_px // stride_px
        yield slice(first_px, stop_px + _TILE_OVERLAP_PX), slice(start - first, stop - first)
