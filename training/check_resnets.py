"""Compares our ResNet graphs with timm's own networks: `python -m training.check_resnets`.

It needs the `export` group. ResNet-101 is compared on random weights.
"""

import numpy as np
import onnxruntime
import timm
import torch

from cellsense_live.phenomics.resnet import build_resnet_graph


def compare_with_timm(name: str, stages: tuple[int, ...], side_px: int, *, pretrained: bool) -> str:
    """Report the largest feature difference between `build_resnet_graph` and timm."""
    torch.manual_seed(0)
    # Left at zero, as timm starts them, the residual branches would not be compared at all.
    network = timm.create_model(name, pretrained=pretrained, zero_init_last=False).eval()
    images = torch.randn(2, 3, side_px, side_px)
    with torch.no_grad():
        maps = network.forward_intermediates(images, indices=stages, intermediates_only=True)
    expected = torch.cat([layer.mean(dim=(2, 3)) for layer in maps], dim=1).numpy()
    weights = {key: value.numpy() for key, value in network.state_dict().items()}
    session = onnxruntime.InferenceSession(
        build_resnet_graph(weights, stages=stages).SerializeToString()
    )
    actual = session.run(None, {"image": images.numpy()})[0].reshape(expected.shape)
    relative_error = np.abs(actual - expected).max() / np.abs(expected).max()
    return (
        f"{name} at {side_px} px: {actual.shape[1]} features, "
        f"within {relative_error:.1e} of the largest"
    )


if __name__ == "__main__":
    print(compare_with_timm("resnet18.a1_in1k", (2, 3), 32, pretrained=True))
    print(compare_with_timm("resnet18.a1_in1k", (4,), 224, pretrained=True))
    print(compare_with_timm("resnet50.a1_in1k", (4,), 224, pretrained=True))
    print(compare_with_timm("resnet101.a1_in1k", (4,), 224, pretrained=False))
