"""CPU time of a whole `analyze`, with our shard codec and with zarr's array API in its place.

The frames are real brightfield, enlarged three times and tiled to the full camera size. The zarr
variant calls no fsync and stores no frame header, which favours it.
"""

import tempfile
import time
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
import tifffile
import zarr

from benchmarks.timing import DATA_DIRECTORY
from cellsense_live import analyze_files
from cellsense_live.store.frames import FrameReader, FrameWriter
from cellsense_live.store.ome_metadata import get_level_shapes

FRAME_COUNT, REPEAT_COUNT = 10, 3

_open_array = cache(zarr.open_array)


def _write_with_zarr(writer, frame, image, header=None):
    writer._validate_image(image)
    for level, (height, width) in enumerate(get_level_shapes(image.shape)):
        if level:
            cropped = image[: 2 * height, : 2 * width]
            image = cv2.resize(cropped, (width, height), interpolation=cv2.INTER_AREA)
        _open_array(writer.path / str(level))[frame] = image


def _read_with_zarr(reader, frame, level=0, *, rows=slice(None), columns=slice(None)):
    return _open_array(reader.path / str(level))[frame, rows, columns]


def write_video(path: Path) -> None:
    frames = []
    for source in sorted(DATA_DIRECTORY.glob("hsc-brightfield-video/frames/*.png"))[:FRAME_COUNT]:
        image = cv2.imread(str(source), cv2.IMREAD_GRAYSCALE)
        enlarged = cv2.resize(image, None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC)
        frames.append(np.tile(enlarged, (2, 3))[:3030, :3636])
    tifffile.imwrite(path, np.array(frames), imagej=True, metadata={"axes": "TYX"})


def measure_cpu_s(video_path: Path, *, use_zarr: bool) -> float:
    with ExitStack() as stack:
        run_directory = stack.enter_context(tempfile.TemporaryDirectory())
        if use_zarr:
            stack.enter_context(patch.object(FrameWriter, "write", _write_with_zarr))
            stack.enter_context(patch.object(FrameReader, "read", _read_with_zarr))
        started_s = time.process_time()
        analyze_files(
            video_path, run_directory, pixel_size_um=1, interval_s=60, cell_diameter_um=42
        )
        return time.process_time() - started_s


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        video_path = Path(directory, "cells.tif")
        write_video(video_path)
        own_s, zarr_s = (
            min(measure_cpu_s(video_path, use_zarr=use_zarr) for _ in range(REPEAT_COUNT))
            for use_zarr in (False, True)
        )
    print(f"CPU seconds: ours {own_s:.2f}, zarr {zarr_s:.2f} ({zarr_s / own_s - 1:+.0%})")


if __name__ == "__main__":
    main()
