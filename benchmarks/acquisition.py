"""Time full-size frames from camera to disk, compared with pymmcore-plus's MDA engine.

The peer writes OME-Zarr through ome-writers, with no pyramid, journal or fsync.
`--frames 721` verifies constant memory and file handles, and needs 9 GB of disk.
"""

import argparse
import os
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import useq
from ome_writers import AcquisitionSettings
from pymmcore_plus.experimental.unicore import UniMMCore

from benchmarks.still_camera import write_camera_config
from benchmarks.timing import print_table
from cellsense_hardware.acquisition import run_control
from cellsense_hardware.plan.schema import Plan
from cellsense_live.simulate.dish import Dish, DishSettings
from cellsense_live.store.journal import STORED, JournalReader
from tests.hardware.rigs import CHILD_ENVIRONMENT

PEER_FRAME_COUNT = 60


def get_resource_usage(recorder: psutil.Process) -> tuple[float, int, float]:
    """Return the memory in MB, open handles and CPU seconds of `recorder` and its children."""
    processes = [recorder, *recorder.children(recursive=True)]
    return (
        sum(process.memory_info().rss for process in processes) / 1e6,
        sum(
            process.num_handles() if psutil.WINDOWS else process.num_fds() for process in processes
        ),
        sum(sum(process.cpu_times()[:2]) for process in processes),
    )


def sample_acquisition(config_path: Path, run_directory: Path, frame_count: int) -> np.ndarray:
    """Record a run. Return (n, 5) samples: frames stored, time in s, MB, handles and CPU s."""
    sequence = {"time_plan": {"interval": 0, "loops": frame_count}}
    plan = Plan(
        microscope=str(config_path), pixel_size_um=0.33, light={"settle_ms": 0}, sequence=sequence
    )
    run_control.create_run(plan, run_directory)
    process, journal, samples = (
        run_control.start_acquisition(run_directory),
        JournalReader(run_directory),
        [],
    )
    while process.poll() is None:
        with suppress(psutil.Error):
            stored_count = journal.count_statuses().get(STORED, 0)
            samples.append(
                (
                    stored_count,
                    time.perf_counter(),
                    *get_resource_usage(psutil.Process(process.pid)),
                )
            )
        time.sleep(0.1)
    assert journal.count_statuses() == {STORED: frame_count}
    return np.array(
        [sample for sample in samples if frame_count // 6 <= sample[0] < frame_count - 6]
    )


def time_pymmcore_plus(
    config_path: Path, output_directory: Path, compression: str | None
) -> tuple[float, float]:
    """Return the wall-clock and CPU seconds per frame of pymmcore-plus's MDA engine."""
    core = UniMMCore()
    core.loadSystemConfiguration(config_path)
    core.mda.engine.use_hardware_sequencing = False
    output = AcquisitionSettings(root_path=str(output_directory), compression=compression)
    start_s, start_cpu_s = time.perf_counter(), time.process_time()
    core.mda.run(
        useq.MDASequence(time_plan={"interval": 0, "loops": PEER_FRAME_COUNT}), output=output
    )
    return (time.perf_counter() - start_s) / PEER_FRAME_COUNT, (
        time.process_time() - start_cpu_s
    ) / PEER_FRAME_COUNT


def measure_and_remove_output(directory: Path) -> float:
    """Delete `directory`, and return the size that it had, in MB."""
    size_mb = sum(path.stat().st_size for path in directory.rglob("*") if path.is_file()) / 1e6
    shutil.rmtree(directory)
    return size_mb


def main(work_directory: Path, frame_count: int) -> None:
    os.environ.update(CHILD_ENVIRONMENT)
    config_path = write_camera_config(work_directory, Dish(DishSettings(cells=1000)).render())
    samples = sample_acquisition(config_path, work_directory / "run", frame_count)
    sampled_frame_count, wall_s, _, _, cpu_s = samples[-1] - samples[0]
    timings = {
        "CellSense Live": (
            wall_s / sampled_frame_count,
            cpu_s / sampled_frame_count,
            measure_and_remove_output(work_directory / "run") / frame_count,
        )
    }
    for compression in ("zstd", None):
        output_directory = work_directory / "peer.ome.zarr"
        times = time_pymmcore_plus(config_path, output_directory, compression)
        name = f"pymmcore-plus, {compression or 'uncompressed'}"
        timings[name] = *times, measure_and_remove_output(output_directory) / PEER_FRAME_COUNT
    print_table(
        [
            {
                "3636 x 3030": name,
                "ms a frame": 1000 * frame_wall_s,
                "CPU ms a frame": 1000 * frame_cpu_s,
            }
            | {
                "MB a frame": size_mb,
                "time over ours": frame_wall_s / (wall_s / sampled_frame_count),
            }
            for name, (frame_wall_s, frame_cpu_s, size_mb) in timings.items()
        ]
    )
    print_table(
        [
            {
                "frames": f"{quarter[0, 0]:.0f} to {quarter[-1, 0]:.0f}",
                "peak MB": round(quarter[:, 2].max()),
            }
            | {"peak handles": round(quarter[:, 3].max())}
            for quarter in np.array_split(samples, 4)
        ]
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=120)
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory), parser.parse_args().frames)
