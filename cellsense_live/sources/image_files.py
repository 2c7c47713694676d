"""Dispatch of image files to their readers. Each reader is imported on first use."""

from pathlib import Path

import numpy as np

from cellsense_live.core.arrays import Image
from cellsense_live.core.errors import CellSenseError
from cellsense_live.sources import file_types
from cellsense_live.sources.stack import ImageStack, check_image_size


def open_stacks(path: Path, *, allow_empty: bool = False) -> list[ImageStack]:
    """Open the positions in one image file or OME-Zarr store, without reading pixels.

    Parameters
    ----------
    path : Path
        Image file or OME-Zarr directory.
    allow_empty : bool
        Accept a file in which no position starts, such as a continuation file of an OME set.

    Returns
    -------
    list[ImageStack]
        One stack for each position.

    Raises
    ------
    CellSenseError
        If the format is unknown, its optional dependency is missing or the file is corrupt.
    """
    try:
        stacks = _open_by_suffix(path)
    except CellSenseError:
        raise
    except ModuleNotFoundError as error:
        extra = path.suffix.lower().lstrip(".")
        raise CellSenseError(
            f'Reading {path.name} needs an extra. Run: pip install "cellsense-live[{extra}]"'
        ) from error
    except Exception as error:  # each format's library raises its own exception types
        raise CellSenseError(
            f"Cannot open {path.name}: {str(error).rstrip('.') or type(error).__name__}. "
            "If it is still being copied, wait; otherwise export it again."
        ) from error
    if not stacks and not allow_empty:
        raise CellSenseError(
            f"No video starts in {path.name}. If it continues another file, pass their directory."
        )
    return stacks


def _open_by_suffix(path: Path) -> list[ImageStack]:
    suffix = path.suffix.lower()
    if path.is_dir():
        from cellsense_live.sources.ome_zarr import open_ome_zarr

        return open_ome_zarr(path)
    if suffix in file_types.TIFF_SUFFIXES:
        from cellsense_live.sources.tiff import open_tiff

        return open_tiff(path)
    if suffix in file_types.MOVIE_SUFFIXES:
        from cellsense_live.sources.movies import open_movie

        return [open_movie(path)]
    if suffix in (".nd2", ".czi"):
        from cellsense_live.sources.vendor_formats import open_czi, open_nd2

        return open_nd2(path) if suffix == ".nd2" else open_czi(path)
    if suffix in file_types.BITMAP_SUFFIXES:
        return [ImageStack(file_types.get_base_name(path), lambda t, c, z: _read_bitmap(path))]
    raise CellSenseError(
        f"{path.name} is not a supported video or track table. Pass a directory of frames, "
        "an OME-Zarr, or a file that ends in "
        f"{', '.join(file_types.VIDEO_SUFFIXES + file_types.TABLE_SUFFIXES)}."
    )


def _read_bitmap(path: Path) -> Image:
    from PIL import Image as pillow

    with pillow.open(path) as bitmap:
        check_image_size(path.name, bitmap.height, bitmap.width)
        if bitmap.mode == "CMYK":
            return np.array(bitmap.convert("RGB"))
        values = np.array(bitmap)
        palette = np.array(bitmap.getpalette() or [], np.uint8).reshape(-1, 3)
    # With a colour palette the indices are the data, as in a label mask. With a grey palette the
    # palette entries are.
    is_grey = len(palette) and values.ndim == 2 and (palette == palette[:, :1]).all()
    return palette[values, 0] if is_grey else values
