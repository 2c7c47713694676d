"""Write a trained network as an ONNX file that the package ships."""

from copy import deepcopy
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper


def export_network(network: torch.nn.Module, path: Path) -> None:
    """Write `network` to `path`, with its kernels stored in float16 and computed in float32."""
    # The tracing exporter stores no paths of this machine in the file.
    torch.onnx.export(
        deepcopy(network).cpu().eval(),
        (torch.zeros(1, 1, 64, 64),),
        path,
        input_names=["image"],
        output_names=["maps"],
        dynamic_axes={"image": {2: "rows", 3: "columns"}, "maps": {2: "height", 3: "width"}},
        opset_version=17,
        dynamo=False,
    )
    model = onnx.load(path)
    for initializer in model.graph.initializer:
        if len(initializer.dims) == 4:
            name, values = initializer.name, numpy_helper.to_array(initializer)
            initializer.CopyFrom(numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
            cast = helper.make_node("Cast", [f"{name}.half"], [name], to=onnx.TensorProto.FLOAT)
            model.graph.node.insert(0, cast)
    onnx.checker.check_model(model)
    onnx.save(model, path)
