"""Classification of input paths by suffix."""

from pathlib import Path

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".log", ".xml", *WORKBOOK_SUFFIXES)
TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf8", ".stk")
BITMAP_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp")
MOVIE_SUFFIXES = (".avi", ".mp4", ".mov", ".m4v", ".mkv")
VIDEO_SUFFIXES = (*TIFF_SUFFIXES, *BITMAP_SUFFIXES, *MOVIE_SUFFIXES, ".nd2", ".czi")


def is_track_table(path: Path) -> bool:
    """Return True if `path` is read by `read_track_table` rather than `open_video`."""
    return path.suffix.lower() in TABLE_SUFFIXES and not path.is_dir()


def is_zarr(path: Path) -> bool:
    """Return True if `path` is a Zarr 3 node or a Zarr 2 group."""
    return (path / "zarr.json").is_file() or (path / ".zgroup").is_file()


def get_base_name(path: Path) -> str:
    """Return the name without format suffixes: `A1.ome.tif` and `A1.ome.zarr` give `A1`."""
    name = path.resolve().name if path.name in ("", "..") else path.name
    if path.suffix.lower() in (*VIDEO_SUFFIXES, *TABLE_SUFFIXES, ".zarr"):
        name = path.stem
    return name.removesuffix(".ome") or name
