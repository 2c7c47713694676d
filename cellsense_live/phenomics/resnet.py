"""Conversion of published ResNet weights to an ONNX graph, without PyTorch."""

from collections.abc import Collection, Mapping
from itertools import count
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from cellsense_live.core.arrays import Floats

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32).reshape(1, 3, 1, 1)
IMAGENET_SD = np.array([0.229, 0.224, 0.225], np.float32).reshape(1, 3, 1, 1)

_BATCH_NORM_EPSILON = 1e-5


def build_resnet_graph(
    weights: Mapping[str, Floats], *, stages: Collection[int] = (4,)
) -> ModelProto:
    """Build a ResNet that outputs the channel means of some of its stages.

    Parameters
    ----------
    weights
        Arrays named as in torchvision and timm. Their shapes determine the architecture.
    stages
        Stages, 1 to 4, whose channel means are concatenated.

    Returns
    -------
    ModelProto
        A model whose input "image" is (n, 3, rows, columns).
    """
    graph = _GraphBuilder(weights)
    x = graph.add_node("Relu", graph.add_convolution("image", "conv1", "bn1", stride=2))
    x = graph.add_node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    pooled = []
    for stage in range(1, max(stages) + 1):
        for block_index in count():
            if f"layer{stage}.{block_index}.conv1.weight" not in weights:
                break
            x = graph.add_block(
                x, f"layer{stage}.{block_index}", stride=2 if stage > 1 and not block_index else 1
            )
        if stage in stages:
            pooled.append(graph.add_node("GlobalAveragePool", x))
    return graph.build_model(graph.add_node("Concat", *pooled, axis=1))


class _GraphBuilder:
    def __init__(self, weights: Mapping[str, Floats]) -> None:
        self._weights = weights
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def add_node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"{operator}{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def add_convolution(self, x: str, name: str, norm: str, *, stride: int) -> str:
        """Add a convolution with its batch normalisation folded in."""
        gain, shift, mean, variance = (
            self._weights[f"{norm}.{part}"]
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        scale = gain / np.sqrt(variance + _BATCH_NORM_EPSILON)
        kernel = self._weights[f"{name}.weight"] * scale[:, None, None, None]
        folded = {f"{name}.weight": kernel, f"{name}.bias": shift - mean * scale}
        self._constants += [numpy_helper.from_array(array, key) for key, array in folded.items()]
        return self.add_node(
            "Conv", x, *folded, strides=[stride] * 2, pads=[kernel.shape[2] // 2] * 4
        )

    def add_block(self, x: str, name: str, *, stride: int) -> str:
        depth = 3 if f"{name}.conv3.weight" in self._weights else 2
        y = x
        for step in range(1, depth + 1):
            # The first 3 x 3 convolution takes the stride, and it is the last but one.
            step_stride = stride if step == depth - 1 else 1
            y = self.add_convolution(
                y, f"{name}.conv{step}", f"{name}.bn{step}", stride=step_stride
            )
            y = self.add_node("Relu", y) if step < depth else y
        if f"{name}.downsample.0.weight" in self._weights:
            x = self.add_convolution(
                x, f"{name}.downsample.0", f"{name}.downsample.1", stride=stride
            )
        return self.add_node("Relu", self.add_node("Add", y, x))

    def build_model(self, output: str) -> ModelProto:
        graph = helper.make_graph(
            self._nodes,
            "resnet",
            [helper.make_tensor_value_info("image", TensorProto.FLOAT, ["n", 3, "y", "x"])],
            [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)],
            self._constants,
        )
        return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
