"""The shipped networks. `cellsense_live.detect.maps` describes their outputs."""

from copy import deepcopy

from torch import Tensor, nn
from torch.nn import functional

from cellsense_live.detect.maps import CHANNEL_COUNT, SCALE_DIAMETERS_PX, Channel

_INPUT_LIMIT = 8.0


class DetectionNetwork(nn.Module):
    """A U-Net of about 3,000 multiplications a pixel, with strides of 4, 8, 16 and 32 pixels."""

    def __init__(self) -> None:
        super().__init__()
        self.stages = nn.ModuleList(
            [
                nn.Sequential(_create_convolution(1, 32, 6, 4), _create_convolution(32, 32, 1)),
                nn.Sequential(_create_convolution(32, 48, 3, 2), _create_convolution(48, 48)),
                nn.Sequential(_create_convolution(48, 96, 3, 2), _ResidualBlock(96)),
                nn.Sequential(_create_convolution(96, 128, 3, 2), _ResidualBlock(128)),
            ]
        )
        self.decoder = nn.ModuleList(
            [_UpsamplingBlock(128, 96, 1), _UpsamplingBlock(96, 48, 3), _UpsamplingBlock(48, 32, 3)]
        )
        self.head = nn.Conv2d(32, CHANNEL_COUNT, 1)
        nn.init.constant_(self.head.bias[Channel.CENTRE], -3)

    def forward(self, image: Tensor) -> Tensor:
        features, skips = image.clamp(-_INPUT_LIMIT, _INPUT_LIMIT), []
        for stage in self.stages:
            features = stage(features)
            skips.append(features)
        for block, skip in zip(self.decoder, skips[-2::-1], strict=True):
            features = block(features, skip)
        return self.head(features)


def create_scale_network(detector: DetectionNetwork) -> nn.Sequential:
    """Return a classifier of cell diameters that starts from the first stages of `detector`."""
    return nn.Sequential(
        nn.Hardtanh(-_INPUT_LIMIT, _INPUT_LIMIT),
        *deepcopy(detector.stages[:3]),
        _ResidualBlock(96),
        nn.Conv2d(96, 1 + len(SCALE_DIAMETERS_PX), 1),
    )


def _create_convolution(
    inputs: int, outputs: int, kernel: int = 3, stride: int = 1, *, relu: bool = True
) -> nn.Sequential:
    """Return a convolution with batch normalisation, which divides the size by `stride`."""
    padding = (kernel - stride + 1) // 2
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False)
    activation = [nn.ReLU(inplace=True)] if relu else []
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), *activation)


class _ResidualBlock(nn.Module):
    """Two 3 x 3 convolutions and an identity shortcut."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = _create_convolution(width, width)
        self.second = _create_convolution(width, width, relu=False)
        nn.init.constant_(self.second[1].weight, 0.2)

    def forward(self, features: Tensor) -> Tensor:
        return functional.relu(features + self.second(self.first(features)))


class _UpsamplingBlock(nn.Module):
    """Adds coarse features to those of twice the resolution, and convolves the sum."""

    def __init__(self, coarse_width: int, fine_width: int, kernel: int = 3) -> None:
        super().__init__()
        self.project = nn.Conv2d(coarse_width, fine_width, 1)
        self.mix = _create_convolution(fine_width, fine_width, kernel)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return self.mix(functional.interpolate(self.project(coarse), scale_factor=2.0) + fine)
