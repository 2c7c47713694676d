"""Listing of the image files and label masks in an input directory."""

import re
from pathlib import Path

from natsort import natsorted

from cellsense_live.core.errors import CellSenseError
from cellsense_live.sources import file_types

_MAX_DEPTH = 4
# Written by MetaXpress, Harmony and ScanR.
_INSTRUMENT_DIRECTORY = re.compile(r"(TimePoint_?|ZStep_|r\d\dc)\d+|Images|data", re.IGNORECASE)
_CELLPOSE_MASK = re.compile(r"(_cp)?_masks(?=\.(png|tiff?)$)", re.IGNORECASE)
_CELLPOSE_OUTPUT = re.compile(r"_(masks|cp_output|flows|dP|outlines|cellprob)\.\w+$", re.IGNORECASE)
_MASK_WORD = re.compile(r"(?<![a-z])(masks?|labels?|seg|segmentations?)(?![a-z])", re.IGNORECASE)


def list_images(directory: Path) -> dict[str, Path]:
    """List the images in a directory, without the files that Cellpose saves beside them.

    Parameters
    ----------
    directory : Path
        Its subdirectories are searched if it has fewer than 3 images.

    Returns
    -------
    dict[str, Path]
        The path of each file by its relative POSIX path, in natural order.

    Raises
    ------
    CellSenseError
        If the directory is unreadable or contains no images.
    """
    files = _list_image_files(directory)
    if not files:
        raise CellSenseError(
            f"{directory} contains no images. Expected files that end in "
            f"{', '.join(file_types.VIDEO_SUFFIXES)}, in it or in an immediate subdirectory."
        )
    return {
        name: path for name, path in files.items() if not _CELLPOSE_OUTPUT.search(name)
    } or files


def list_cellpose_masks(directory: Path) -> dict[str, Path]:
    """List Cellpose's masks in a directory or its `masks` subdirectory.

    Parameters
    ----------
    directory : Path
        As for `list_images`.

    Returns
    -------
    dict[str, Path]
        The path of each mask by its relative path without `_cp_masks`, so that it is parsed as the
        name of its image is. Empty if there are none.
    """
    for root in (directory, directory / "masks"):
        files = _list_image_files(root) if root.is_dir() else {}
        # Of a PNG and a TIFF for one image, the TIFF sorts last and is retained.
        files_by_stem = {
            _CELLPOSE_MASK.sub("", name).rpartition(".")[0]: path
            for name, path in files.items()
            if _CELLPOSE_MASK.search(name)
        }
        if files_by_stem:
            return {stem + path.suffix: path for stem, path in files_by_stem.items()}
    return {}


def list_masks(directory: Path) -> dict[str, Path]:
    """List Cellpose's masks, or else the files named as masks, or else all images."""
    if cellpose_masks := list_cellpose_masks(directory):
        return cellpose_masks
    files = list_images(directory)
    return {name: path for name, path in files.items() if _MASK_WORD.search(name)} or files


def _list_image_files(directory: Path) -> dict[str, Path]:
    paths = _find_images(directory, depth=0)
    files = {path.relative_to(directory).as_posix(): path for path in paths}
    return {name: files[name] for name in natsorted(files)}


def _find_images(directory: Path, depth: int) -> list[Path]:
    try:
        entries = [
            entry
            for entry in directory.iterdir()
            if entry.name[0] not in ".~" and "_thumb" not in entry.name.lower()
        ]
    except OSError as error:
        raise CellSenseError(f"Cannot read {directory}: {error.strerror}.") from None
    suffixes = (*file_types.VIDEO_SUFFIXES, ".zarr")
    images = [entry for entry in entries if entry.suffix.lower() in suffixes]
    has_few_images = len(images) < 3
    for entry in entries:
        is_searched = entry.name.startswith("ZStep_") or (
            has_few_images and (depth == 0 or _INSTRUMENT_DIRECTORY.fullmatch(entry.name))
        )
        if is_searched and depth < _MAX_DEPTH and entry.suffix.lower() not in suffixes:
            images += _find_images(entry, depth + 1) if entry.is_dir() else []
    return images
