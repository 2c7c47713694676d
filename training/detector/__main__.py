"""Train the shipped detector weights from the public data, on a GPU if there is one.

Repeat an interrupted command to resume it from the checkpoints in WORK_DIRECTORY.
"""

import argparse
from pathlib import Path

import cv2
import torch
from torch.nn import functional

from benchmarks.timing import DATA_DIRECTORY
from cellsense_live.detect.weight_files import DETECTION_WEIGHTS, SCALE_WEIGHTS, WEIGHTS_DIRECTORY
from training.detector.datasets import load_training_scenes
from training.detector.export import export_network
from training.detector.loop import fit_network
from training.detector.losses import compute_detection_loss
from training.detector.network import DetectionNetwork, create_scale_network
from training.detector.samples import (
    BatchDataset,
    add_synthetic_scenes,
    create_detection_sample,
    create_scale_sample,
)


def parse_options() -> argparse.Namespace:
    """Return the command line's options. The defaults are those of the shipped weights."""
    parser = argparse.ArgumentParser(prog="python -m training.detector", description=__doc__)
    parser.add_argument("work_directory", type=Path)
    parser.add_argument("--out", type=Path, default=WEIGHTS_DIRECTORY)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--detection-steps", type=int, default=14_000)
    parser.add_argument("--scale-steps", type=int, default=1750)
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--synthetic-scenes", type=int, default=40, help="for each source")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    for directory in (options.work_directory, options.out):
        directory.mkdir(parents=True, exist_ok=True)
    cv2.setNumThreads(0)
    torch.manual_seed(options.seed)
    torch.set_flush_denormal(True)
    real_scenes = load_training_scenes(DATA_DIRECTORY)
    sources = add_synthetic_scenes(real_scenes, options.synthetic_scenes, options.seed)

    detector = DetectionNetwork()
    dataset = BatchDataset(sources, create_detection_sample, options.batch_size, (options.seed, 3))
    checkpoint_path = options.work_directory / "detection.pt"
    fit_network(detector, compute_detection_loss, dataset, options.detection_steps, checkpoint_path)
    export_network(detector, options.out / DETECTION_WEIGHTS.name)

    torch.manual_seed(options.seed)
    classifier = create_scale_network(detector)
    dataset = BatchDataset(sources, create_scale_sample, options.batch_size, (options.seed, 0))
    checkpoint_path = options.work_directory / "scale.pt"
    fit_network(classifier, functional.cross_entropy, dataset, options.scale_steps, checkpoint_path)
    export_network(classifier, options.out / SCALE_WEIGHTS.name)


if __name__ == "__main__":
    main()
