"""Time image features per cell, compared with the network sizes that the paper used.

`--hours 12` analyses a simulated run of 1,000 cells with a phenomics model, for peak memory.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import tifffile
from safetensors.numpy import load_file, save_file

from benchmarks.phenomics_studies import write_simulated_study
from benchmarks.timing import measure_min_time, print_table
from cellsense_live import embed_cells
from cellsense_live.learn.model import save_model
from cellsense_live.learn.training import train
from cellsense_live.phenomics.backbones import BACKBONE_PRESETS, DEFAULT_BACKBONE, fetch_weights
from cellsense_live.recordings import load_study
from cellsense_live.simulate.dish import Dish, DishSettings

CELL_COUNT = 1000


def write_synthetic_resnet101_weights(weights_directory: Path) -> None:
    """Write weights with ResNet-101's architecture and cost, by repeating a ResNet-50 block."""
    weights = load_file(fetch_weights("resnet50"))
    block = {key: value for key, value in weights.items() if key.startswith("layer3.5.")}
    for block_index in range(6, 23):
        weights |= {
            key.replace(".5.", f".{block_index}."): tensor.copy() for key, tensor in block.items()
        }
    save_file(weights, weights_directory / BACKBONE_PRESETS["resnet101"].file)
    os.environ["CELLSENSE_WEIGHTS"] = str(weights_directory)


def time_backbones(work_directory: Path) -> None:
    write_synthetic_resnet101_weights(work_directory)
    dish = Dish(DishSettings(cells=CELL_COUNT))
    image, yx, rows = dish.render(), dish.yx_px[dish.in_view], []
    for name, cell_count in (DEFAULT_BACKBONE, len(yx)), ("resnet50", 16), ("resnet101", 8):

        def embed(name: str = name, cell_count: int = cell_count) -> None:
            embed_cells(image, yx[:cell_count], diameter_px=48, backbone=name)

        embed(cell_count=1)
        start = time.process_time()
        wall_ms = 1000 * measure_min_time(embed, 3) / cell_count
        cpu_ms = 1000 * (time.process_time() - start) / 3 / cell_count
        rows.append({"backbone": name, "ms a cell": wall_ms, "CPU ms a cell": cpu_ms})
        rows[-1]["times the default"] = round(wall_ms / rows[0]["ms a cell"])
        rows[-1]["in CPU"] = round(cpu_ms / rows[0]["CPU ms a cell"])
    print_table(rows)


def measure_long_run(work_directory: Path, hours: float, pixel_size_um: float) -> None:
    sheet_path = write_simulated_study(
        work_directory / "study", seed=0, experiment_count=3, cell_count=16
    )
    model = train(load_study(sheet_path), method="phenomics")
    # The cost is independent of the fitted weights, so one stage is copied to span 12 hours.
    stages = (
        model.alone.stages[0].model_copy(update={"elapsed_s": 3600 * elapsed_h})
        for elapsed_h in (0.1, 12)
    )
    alone = model.alone.model_copy(update={"stages": tuple(stages)})
    save_model(
        model.model_copy(update={"alone": alone, "interval_s": 60.0}), work_directory / "model"
    )
    shape = round(1000 / pixel_size_um), round(1200 / pixel_size_um)
    dish = Dish(DishSettings(cells=CELL_COUNT, shape_px=shape, pixel_size_um=pixel_size_um))
    frame_count = round(60 * hours) + 1

    def iter_frames():
        for frame in range(frame_count):
            dish.advance_to(60 * frame)
            yield dish.render()

    tiff_options = {"shape": (frame_count, *shape), "dtype": np.uint8, "metadata": {"axes": "TYX"}}
    tifffile.imwrite(work_directory / "video.tif", iter_frames(), bigtiff=True, **tiff_options)
    options = f"--pixel-size-um {pixel_size_um} --interval-s 60 --model model --out run".split()
    command = [sys.executable, "-m", "cellsense_api", "analyze", "video.tif", *options]
    with psutil.Popen(command, cwd=work_directory, stdout=subprocess.DEVNULL) as analysis:
        peak_bytes = cpu_s = 0
        while analysis.poll() is None:
            peak_bytes, cpu_s = (
                max(peak_bytes, analysis.memory_info().rss),
                sum(analysis.cpu_times()[:2]),
            )
            time.sleep(0.1)
    assert analysis.returncode == 0
    row = {"frames": frame_count, "pixels": shape, "cells at the end": int(dish.in_view.sum())}
    print_table([row | {"CPU s a frame": cpu_s / frame_count, "peak GB": peak_bytes / 1e9}])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float)
    parser.add_argument("--pixel-size-um", type=float, default=0.33)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        os.environ["CELLSENSE_CACHE"] = temporary_directory
        if arguments.hours:
            measure_long_run(Path(temporary_directory), arguments.hours, arguments.pixel_size_um)
        else:
            time_backbones(Path(temporary_directory))


if __name__ == "__main__":
    main()
