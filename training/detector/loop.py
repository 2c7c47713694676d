"""A resumable training loop."""

import os
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer
from torch.utils.data import DataLoader

from training.detector.muon import Muon
from training.detector.samples import BatchDataset

_DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
_CHECKPOINT_INTERVAL = 250  # steps
_LEARNING_RATE = 2.5e-3
_WARMUP_STEPS = 100
_DECAY_FRACTION = 0.7


def _create_optimizers(network: nn.Module) -> list[Optimizer]:
    """Return Muon for the hidden spatial kernels of `network` and AdamW for the rest."""
    kernels, others = [], []
    for weight in network.parameters():
        is_hidden_kernel = weight.ndim == 4 and weight.shape[1] > 1 and weight.shape[2] > 1
        (kernels if is_hidden_kernel else others).append(weight)
    return [
        Muon(kernels, _LEARNING_RATE, weight_decay=0.08),
        AdamW(others, _LEARNING_RATE, weight_decay=0.01, fused=True),
    ]


def fit_network(
    network: nn.Module,
    compute_loss: Callable[..., Tensor],
    dataset: BatchDataset,
    step_count: int,
    checkpoint_path: Path,
) -> None:
    """Train `network` up to `step_count`, from `checkpoint_path` if that exists.

    `compute_loss` takes the network's output and the batch's targets. The learning rate is
    constant, then decays linearly to zero.
    """
    network.to(_DEVICE, memory_format=torch.channels_last)
    optimizers = _create_optimizers(network)
    components, first_step = [network, *optimizers], 0
    if checkpoint_path.exists():
        checkpoint = torch.load(checkpoint_path, map_location=_DEVICE)
        first_step = checkpoint["step"]
        for component, state in zip(components, checkpoint["states"], strict=True):
            component.load_state_dict(state)
    loader = DataLoader(
        dataset,
        batch_size=None,
        sampler=range(first_step, step_count),
        num_workers=max((os.cpu_count() or 1) - 2, 1),
        pin_memory=_DEVICE.type == "cuda",
        worker_init_fn=_limit_threads,
    )
    network.train()
    losses, start_s = [], time.monotonic()
    for step, batch in enumerate(loader, start=first_step + 1):
        factor = min(step / _WARMUP_STEPS, 1, (1 - (step - 1) / step_count) / _DECAY_FRACTION)
        images, *targets = (tensor.to(_DEVICE, non_blocking=True) for tensor in batch)
        loss = compute_loss(network(images.contiguous(memory_format=torch.channels_last)), *targets)
        network.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 3.0, foreach=True)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = _LEARNING_RATE * factor
            optimizer.step()
        losses.append(loss.detach())
        if step % _CHECKPOINT_INTERVAL == 0 or step == step_count:
            mean_loss, elapsed_s = torch.stack(losses).mean(), time.monotonic() - start_s
            print(f"{checkpoint_path.stem}: step {step}, {elapsed_s:.0f} s, loss {mean_loss:.4f}")
            losses.clear()
            states = [component.state_dict() for component in components]
            torch.save({"step": step, "states": states}, checkpoint_path.with_suffix(".partial"))
            checkpoint_path.with_suffix(".partial").replace(checkpoint_path)
    network.eval()


def _limit_threads(_worker_id: int) -> None:
    cv2.setNumThreads(0)
