"""Muon (Jordan et al., 2024) for convolutions. PyTorch's own takes only matrices."""

from collections.abc import Iterable

import torch
from torch import Tensor


class Muon(torch.optim.Optimizer):
    """Orthogonalised momentum, scaled to AdamW's step size so that both share a learning rate."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:
        (group,) = self.param_groups
        for weight in group["params"]:
            gradient = weight.grad.flatten(1)
            if "momentum" not in self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(gradient)
            momentum = self.state[weight]["momentum"].lerp_(gradient, 0.05)
            update = _orthogonalize(gradient.lerp(momentum, 0.95))
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.sub_(update.view(weight.shape), alpha=group["lr"] * 0.2 * update.shape[1] ** 0.5)


def _orthogonalize(matrix: Tensor) -> Tensor:
    """Return a wide `matrix` with all singular values near 1, by Newton-Schulz iteration."""
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=3.4445)
    return matrix
