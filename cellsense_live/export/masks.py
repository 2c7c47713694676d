"""Export of label images, in the Cell Tracking Challenge layout or as OME-Zarr labels."""

import os
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tifffile
import zarr

from cellsense_live.core.arrays import Ints
from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.progress import ProgressCallback
from cellsense_live.export.lineage import LineageGraph
from cellsense_live.runs.run import Run
from cellsense_live.store.frames import FrameReader

_MAX_CTC_LABEL = 65_535


def write_ctc(run: Run, position: str, output_directory: Path, progress: ProgressCallback) -> None:
    """Write one position's masks and `res_track.txt` in the Cell Tracking Challenge layout.

    Attributes
    ----------

        label ends at a gap or a division, and is the parent of the labels that follow it.

    Parameters
    ----------
    run : Run
        A run with images.
    position : str
        Position name.
    output_directory : Path
        The directory to create.
    progress : callable
        Called after each frame.

    Raises
    ------
    CellSenseError
        If the labels do not fit in 16 bits.
    """
    lineage = LineageGraph.from_run(run, position)
    label = lineage.label_tracklets(split_at_gaps=True) + 1
    if label.max(initial=0) > _MAX_CTC_LABEL:
        raise CellSenseError(
            f"{position} has {label.max():,} tracklets, and the Challenge's 16-bit masks "
            f"allow {_MAX_CTC_LABEL:,}. Use --format labels with --format geff."
        )
    spots = lineage.spots.assign(label=label)
    tracks = spots.groupby("label").agg(first=("frame", "min"), last=("frame", "max"))
    target_labels, source_labels = label[lineage.target], label[lineage.source]
    parents = pd.Series(source_labels, target_labels)[target_labels != source_labels]
    tracks["parent"] = parents.reindex(tracks.index, fill_value=0)
    output_directory.mkdir()
    tracks.to_csv(output_directory / "res_track.txt", sep=" ", header=False, lineterminator="\n")
    tracks["track_id"] = spots.groupby("label")["track_id"].first()
    tracks["track_id"].to_csv(output_directory / "cellsense_track_ids.csv", lineterminator="\n")
    digit_count = max(3, len(str(_get_frame_count(run, position))))

    def save_mask(frame: int, mask: Ints) -> None:
        path = output_directory / f"mask{frame:0{digit_count}}.tif"
        tifffile.imwrite(
            path, mask.astype(np.uint16), compression="zlib", compressionargs={"level": 1}
        )

    _save_masks(run, position, spots, save_mask, progress)


def write_labels(run: Run, position: str, path: Path, progress: ProgressCallback) -> None:
    """Copy one position's OME-Zarr image and add `labels/tracks`, whose values are track IDs.

    Parameters
    ----------
    run : Run
        A run with images.
    position : str
        Position name.
    path : Path
        The OME-Zarr store to create.
    progress : callable
        Called after each frame.
    """
    frame_reader = FrameReader(run.reader.directory, position)
    shutil.copytree(frame_reader.path, path, ignore=shutil.ignore_patterns("*.part"))
    image = zarr.open_group(path, mode="r+")
    ome: Any = image.attrs["ome"]
    labels = image.create_group(
        "labels", attributes={"ome": {"version": "0.5", "labels": ["tracks"]}}
    )
    label_metadata = {
        "version": "0.5",
        "multiscales": [ome["multiscales"][0] | {"name": "tracks", "type": "nearest"}],
        "image-label": {"source": {"image": "../../"}},
    }
    attributes: Any = {"ome": label_metadata, "cellsense": {"simulated": run.manifest.simulated}}
    group = labels.create_group("tracks", attributes=attributes)
    levels = [
        group.create_array(
            str(level),
            shape=(frame_reader.frame_count, *shape),
            chunks=(1, *np.minimum(shape, 2048).tolist()),
            dtype=np.uint32,
            dimension_names=("t", "y", "x"),
        )
        for level, shape in enumerate(frame_reader.level_shapes)
    ]

    def save_mask(frame: int, mask: Ints) -> None:
        for level, (array, (height, width)) in enumerate(
            zip(levels, frame_reader.level_shapes, strict=True)
        ):
            if frame < frame_reader.frame_count:
                array[frame] = mask[:: 2**level, :: 2**level][:height, :width]

    spots = run.spots(position)
    _save_masks(run, position, spots.assign(label=spots["track_id"]), save_mask, progress)


def _get_frame_count(run: Run, position: str) -> int:
    return run.reader.results.read_last_frames()[run.reader.get_position_index(position)] + 1


def _save_masks(
    run: Run,
    position: str,
    spots: pd.DataFrame,
    save_mask: Callable[[int, Ints], None],
    progress: ProgressCallback,
) -> None:
    """Call `save_mask` for every frame, with values from `spots["label"]`; all zero for a gap."""
    shape = FrameReader(run.reader.directory, position).level_shapes[0]
    rows_by_frame, frame_count = spots.groupby("frame").indices, _get_frame_count(run, position)
    track_id, label = (spots[name].to_numpy(np.uint32) for name in ("track_id", "label"))
    centres_px = (
        np.rint(spots[["y_px", "x_px"]].to_numpy(float)).astype(int).clip(0, np.array(shape) - 1)
    )

    def process_frame(frame: int) -> None:
        mask = np.zeros(shape, np.uint32)
        if (rows := rows_by_frame.get(frame)) is not None:
            track_mask = run.labels(position, frame)
            label_lookup = np.zeros(max(track_mask.max(), track_id[rows].max()) + 1, np.uint32)
            label_lookup[track_id[rows]] = label[rows]
            is_foreground = track_mask > 0
            mask[is_foreground] = label_lookup[track_mask[is_foreground]]
            # Readers require a pixel for every observation, but a neighbour can occlude a cell.
            occluded_rows = np.asarray(rows)[~np.isin(label[rows], mask[is_foreground])]
            mask[*centres_px[occluded_rows].T] = label[occluded_rows]
        save_mask(frame, mask)

    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        for completed_count, _ in enumerate(pool.map(process_frame, range(frame_count)), 1):
            progress("Exporting", completed_count, frame_count)
