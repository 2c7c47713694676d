"""The loss of the detection network."""

from torch import Tensor
from torch.nn import functional

from cellsense_live.detect.maps import STRIDE_PX, Channel
from training.detector.scenes import FOREGROUND, UNKNOWN
from training.detector.targets import Weight


def compute_detection_loss(maps: Tensor, targets: Tensor, foreground: Tensor) -> Tensor:
    """Return the loss of `maps` against `compute_targets` and full-size foreground classes."""
    cross_entropy = functional.binary_cross_entropy_with_logits
    centre_weight, offset_weight, shape_weight = (targets[:, weight, None] for weight in Weight)
    classes = functional.pixel_unshuffle(foreground, STRIDE_PX)
    is_foreground, is_known = (classes == FOREGROUND).float(), (classes != UNKNOWN).float()
    regressed = slice(Channel.DY, Channel.FOREGROUND)
    dy, dx, log_size, roundness = functional.smooth_l1_loss(
        maps[:, regressed], targets[:, regressed], reduction="none", beta=0.1
    ).split(1, dim=1)
    return (
        15 * cross_entropy(maps[:, : Channel.DY], targets[:, : Channel.DY], centre_weight)
        + 3 * (offset_weight * (dy + dx)).mean()
        + (shape_weight * (4 * log_size + 6 * roundness)).mean()
        + 2 * cross_entropy(maps[:, Channel.FOREGROUND :], is_foreground, is_known)
    )
