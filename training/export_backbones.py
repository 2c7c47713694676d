"""Exports the paper's networks as backbones: `python -m training.export_backbones alexnet`.

It needs the `export` group and the internet, so it suits any computer but the microscope's. Each
file takes ImageNet-normalised images, and ends at the pooled layer that the paper names.
"""

import argparse
from pathlib import Path

import timm
import torch
import torchvision
from torch import nn

INPUT_PX = {"alexnet": 227, "googlenet": 224, "nasnet-large": 331}

_MEAN = torch.tensor([0.485, 0.456, 0.406]).view(1, 3, 1, 1)
_SD = torch.tensor([0.229, 0.224, 0.225]).view(1, 3, 1, 1)


class _RescaleToSignedUnitRange(nn.Module):
    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return 2 * (image * _SD + _MEAN) - 1


def build_backbone(name: str, *, pretrained: bool) -> nn.Module:
    """Build the named network, truncated at the pooled layer that the paper uses."""
    weights = "DEFAULT" if pretrained else None
    if name == "alexnet":
        return nn.Sequential(torchvision.models.alexnet(weights=weights).features, nn.Flatten())
    if name == "googlenet":
        network = torchvision.models.googlenet(weights=weights, init_weights=False)
        network.fc = nn.Identity()
        return network
    network = timm.create_model("nasnetalarge", pretrained=pretrained, num_classes=0)
    return nn.Sequential(_RescaleToSignedUnitRange(), network)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=INPUT_PX)
    parser.add_argument("--out", type=Path, default=Path(), help="the output directory")
    parser.add_argument("--random-weights", action="store_true", help="to check sizes, offline")
    options = parser.parse_args()
    network = build_backbone(options.name, pretrained=not options.random_weights).eval()
    # A file of random weights must not be taken for the preset by mistake.
    path = options.out / f"{options.name}{'-random' if options.random_weights else ''}.onnx"
    options.out.mkdir(parents=True, exist_ok=True)
    example = torch.zeros(1, 3, INPUT_PX[options.name], INPUT_PX[options.name])
    torch.onnx.export(network, (example,), path, external_data=False, verbose=False)
    print(f"{path} gives {network(example).shape[1]} features.")


if __name__ == "__main__":
    main()
