"""Minimal ONNX files, and a simulated offline computer."""

import numpy as np
import onnx
from huggingface_hub import constants
from onnx import TensorProto, helper, numpy_helper


def save_network(path, *, seed=0, shape=("n", 3, 24, 24)):
    """Four filters, then the layers `map` (4 x 4 for 24 px), `pooled` and `total`."""
    channels_last = shape[3] in (1, 3)
    kernel = np.random.default_rng(seed).normal(size=(4, shape[3 if channels_last else 1], 6, 6))
    nodes = [
        helper.make_node(
            "Transpose", ["x"], ["t"], perm=[0, 3, 1, 2] if channels_last else [0, 1, 2, 3]
        ),
        helper.make_node("Conv", ["t", "kernel"], ["map"], strides=[6, 6]),
        helper.make_node("GlobalMaxPool", ["map"], ["pooled"], name="pool5"),
        helper.make_node("ReduceMean", ["pooled"], ["total"], axes=[1, 2, 3], keepdims=0),
    ]
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("total", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(kernel.astype(np.float32), "kernel")],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, path)
    return path


def disable_network(monkeypatch, weights_directory):
    """Disable downloads, and use `weights_directory` for weight files."""
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(weights_directory / "hub"))
    monkeypatch.setenv("CELLSENSE_WEIGHTS", str(weights_directory))
