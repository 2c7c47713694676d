"""Reader for OME-Zarr 0.4 and 0.5: one image, a plate, or a group of images."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from natsort import natsorted

from cellsense_live.core.arrays import Floats, Image
from cellsense_live.core.errors import CellSenseError
from cellsense_live.sources.file_types import get_base_name, is_zarr
from cellsense_live.sources.stack import ImageStack, check_image_size
from cellsense_live.sources.units import (
    get_micrometres_per_unit,
    get_seconds_per_unit,
    scale_positive_value,
)
from cellsense_live.sources.wells import normalize_well_name
from cellsense_live.store.frames import get_store_path
from cellsense_live.store.journal import STORED, JournalReader
from cellsense_live.store.manifest import is_run_directory, read_manifest

_MAX_IMAGE_DEPTH = 3  # a plate's row, column and field


def open_ome_zarr(path: Path) -> list[ImageStack]:
    """Open the images of an OME-Zarr store at full resolution.

    Parameters
    ----------
    path : Path
        Root directory of the store.

    Returns
    -------
    list[ImageStack]
        One stack for each image or plate field.
    """
    images = list(_find_images(path, _MAX_IMAGE_DEPTH))
    if not images:
        raise CellSenseError(f"{path.name} is Zarr, but has no OME image. Save it as OME-Zarr.")
    return [
        replace(
            _open_image(directory, ome, _get_position_name(path, directory, len(images))),
            well=_get_well(path, directory),
        )
        for directory, ome in images
    ]


def _find_images(directory: Path, depth: int) -> Iterator[tuple[Path, dict[str, Any]]]:
    node = zarr.open(directory, mode="r")
    attributes: dict[str, Any] = dict(node.attrs)
    ome = attributes.get("ome", attributes)
    if "multiscales" in ome:
        yield directory, ome
    elif depth and isinstance(node, zarr.Group):
        for child in natsorted(filter(is_zarr, directory.iterdir())):
            yield from _find_images(child, depth - 1)


def _get_position_name(root: Path, directory: Path, image_count: int) -> str:
    """Name an image from its path in the store: a plate's `B/2/0` gives `B2_0`."""
    parts = directory.relative_to(root).parts
    if len(parts) == _MAX_IMAGE_DEPTH:
        return f"{parts[0]}{parts[1]}_{parts[2]}"
    return "_".join(parts) if image_count > 1 else get_base_name(root)


def _get_well(root: Path, directory: Path) -> str | None:
    parts = directory.relative_to(root).parts
    return normalize_well_name(parts[0] + parts[1]) if len(parts) == _MAX_IMAGE_DEPTH else None


def _open_image(directory: Path, ome: dict[str, Any], name: str) -> ImageStack:
    multiscale = ome["multiscales"][0]
    full_resolution = multiscale["datasets"][0]
    array = zarr.open_array(directory / full_resolution["path"], mode="r")
    axes = [
        axis_entry if isinstance(axis_entry, dict) else {"name": axis_entry}
        for axis_entry in multiscale.get("axes", "tczyx")
    ]
    roles = [
        {"time": "t", "channel": "c"}.get(axis_entry.get("type", ""), axis_entry["name"].lower())
        for axis_entry in axes
    ]
    if roles[-2:] != ["y", "x"] or set(roles) - set("tczyx"):
        raise CellSenseError(f"{directory.name} has the axes {roles}. Expected t, c, z, y and x.")
    sizes = dict(zip(roles, array.shape, strict=True))
    frame_count, channel_count, z_count = (sizes.get(role, 1) for role in "tcz")
    check_image_size(directory.name, sizes["y"], sizes["x"], frame_count * channel_count * z_count)

    transformations = (
        part.get("coordinateTransformations", []) for part in (full_resolution, multiscale)
    )
    scales = [
        transformation["scale"]
        for part in transformations
        for transformation in part
        if "scale" in transformation
    ]
    scale = dict(zip(roles, np.prod([np.ones(len(roles)), *scales], axis=0), strict=True))
    units = {role: axis.get("unit") for role, axis in zip(roles, axes, strict=True)}
    channel_names = [
        channel.get("label", "") for channel in ome.get("omero", {}).get("channels", [])
    ]

    def read_plane(t: int, c: int, z: int) -> Image:
        return np.asarray(array[tuple({"t": t, "c": c, "z": z}[role] for role in roles[:-2])])

    y, x = (
        scale_positive_value(scale[role], get_micrometres_per_unit(units[role])) for role in "yx"
    )
    return ImageStack(
        name,
        read_plane,
        frame_count,
        channel_names if len(channel_names) == channel_count else [""] * channel_count,
        z_count,
        pixel_yx_um=(y, x),
        interval_s=scale_positive_value(scale.get("t"), get_seconds_per_unit(units.get("t"))),
        times_s=_read_run_times(directory.resolve(), frame_count),
        missing_frames=_find_unwritten_frames(
            array, directory / full_resolution["path"], roles, "image-label" in ome
        ),
    )


def _read_run_times(directory: Path, frame_count: int) -> Floats | None:
    """Return the journal's timestamps, NaN for a gap, if `directory` is a position of a run."""
    run_directory = directory.parent
    if not is_run_directory(run_directory):
        return None
    for index, position in enumerate(read_manifest(run_directory).positions):
        if get_store_path(run_directory, position.name) == directory:
            rows = JournalReader(run_directory).read_rows(position=index)
            times_s = {row.frame: row.time_s for row in rows if row.status == STORED}
            return np.array([times_s.get(frame, np.nan) for frame in range(frame_count)])
    return None


def _find_unwritten_frames(
    array: Any, directory: Path, roles: list[str], is_mask: bool
) -> frozenset[int]:
    """Return the frames with no chunk file. Zarr reads them as zeros, valid only in a mask."""
    if is_mask or roles[0] != "t":
        return frozenset()
    frames_per_file = (array.shards or array.chunks)[0]
    keys = (path.name.removeprefix("c.") for path in (*directory.iterdir(), *directory.glob("c/*")))
    stored_keys = {key.partition(".")[0] for key in keys}
    return frozenset(
        t for t in range(array.shape[0]) if str(t // frames_per_file) not in stored_keys
    )
