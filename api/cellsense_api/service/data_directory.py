"""The service's data directory. Requests name listed entries, and can never supply a path."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Annotated

from pydantic import Field

from cellsense_api.service.errors import NotFoundError
from cellsense_hardware.devices.configuration import BUILT_IN_MICROSCOPES
from cellsense_live.core.errors import CellSenseError
from cellsense_live.sources.file_types import (
    BITMAP_SUFFIXES,
    TABLE_SUFFIXES,
    TIFF_SUFFIXES,
    VIDEO_SUFFIXES,
    is_zarr,
)
from cellsense_live.store.manifest import MANIFEST_FILE, read_manifest

MODEL_SUFFIX = ".cellsense"
UPLOADS_DIRECTORY = "uploads"
MAX_LISTED_FILES = 10_000
MAX_SEARCH_DEPTH = 4

_RESERVED_DIRECTORIES = ("models", "microscopes", "jobs")
_VALID_NEW_NAME = re.compile(r"\w(?:[\w .,()+-]*[\w)+-])?")
WINDOWS_DEVICE_NAME = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d) *(\..*)?")
_IGNORED_NAME = re.compile(r"^\.|^~\$|[\ud800-\udfff]")
_MAX_LISTED_IMAGES = 24  # a directory with more images is listed only as one video

ResourceName = Annotated[str, Field(min_length=1, max_length=1000)]
NewResourceName = Annotated[str, Field(min_length=1, max_length=80)]


class DataDirectory:
    """Lists runs, models, microscopes and input files, and resolves their names to paths.

    Each `resolve_*` method raises `NotFoundError` for a name that is not listed.

    Parameters
    ----------
    path
        The directory, which is created if it is missing. It may itself be a run directory.
    """

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        if self.path.exists() and not self.path.is_dir():
            raise CellSenseError(f"{path} is a file. Pass the directory of your runs to --data.")
        self.path.mkdir(parents=True, exist_ok=True)
        self.jobs_directory = self.path / "jobs"
        self._is_single_run = _is_run_directory(self.path)

    def list_runs(self) -> dict[str, Path]:
        """Return the run directories by REST ID, which is the directory's name."""
        if self._is_single_run:
            return {self.path.name: self.path}
        runs = {path.name: path for path in _list_entries(self.path) if _is_run_directory(path)}
        for path in filter(_is_run_directory, _list_entries(self.path / "runs")):
            runs[f"runs~{path.name}" if path.name in runs else path.name] = path
        return runs

    def list_dependent_runs(self, control_directory: Path) -> dict[str, Path]:
        """Return the readable runs that have `control_directory` as a control, by REST ID."""
        dependent_runs = {}
        for run_id, run_directory in self.list_runs().items():
            with suppress(CellSenseError, OSError):
                controls = read_manifest(run_directory).controls
                if control_directory.resolve() in {(run_directory / c).resolve() for c in controls}:
                    dependent_runs[run_id] = run_directory
        return dependent_runs

    def list_models(self) -> dict[str, Path]:
        """Return the model files by file name."""
        return {path.name: path for path in _list_entries(self.path / "models") if path.is_file()}

    def list_microscopes(self) -> dict[str, str]:
        """Return the value of the plan key `microscope` for each microscope's name."""
        paths = _list_entries(self.path / "microscopes")
        configurations = {path.name: str(path) for path in paths if _get_suffix(path) == ".cfg"}
        return configurations | {name: name for name in BUILT_IN_MICROSCOPES}

    def list_files(self) -> dict[str, Path]:
        """Return the videos, directories of frames and tables by relative POSIX path."""
        if self._is_single_run:
            return {}
        paths = islice(_iter_input_paths(self.path, depth=1), MAX_LISTED_FILES)
        return {path.relative_to(self.path).as_posix(): path for path in paths}

    def resolve_run(self, run_id: str) -> Path:
        """Return the directory of the run `run_id`."""
        return self.resolve_runs([run_id])[run_id]

    def resolve_runs(self, run_ids: Iterable[str]) -> dict[str, Path]:
        """Return the directory of each of `run_ids`, from one listing."""
        runs = self.list_runs()
        return {run_id: _look_up_path(runs, run_id, "run") for run_id in run_ids}

    def resolve_model(self, name: str) -> Path:
        """Return the path of the model `name`, whose suffix is optional."""
        models = self.list_models()
        return models.get(name + MODEL_SUFFIX) or _look_up_path(models, name, "model")

    def resolve_microscope(self, name: str) -> str:
        """Return the plan's `microscope` value for `name`, whose `.cfg` suffix is optional."""
        microscopes = self.list_microscopes()
        if microscope := microscopes.get(name) or microscopes.get(f"{name}.cfg"):
            return microscope
        raise NotFoundError(
            f"There is no microscope {name!r}. Choose one of {', '.join(microscopes)}, or put its "
            f".cfg file in {self.path / 'microscopes'}."
        )

    def resolve_file(self, name: str) -> Path:
        """Return the path of the video or table `name`."""
        return self.resolve_files([name])[0]

    def resolve_files(self, names: Iterable[str]) -> list[Path]:
        """Return the path of each of the videos or tables `names`, from one listing."""
        files = self.list_files()
        return [_look_up_path(files, name, "video or table") for name in names]

    def build_new_run_path(self, name: str) -> Path:
        """Return the directory for a new run, after checking that `name` is valid and unused."""
        if self._is_single_run:
            raise CellSenseError(
                "The data directory is a single run. To add runs, pass its parent to --data."
            )
        entry_names = (path.name for path in _list_entries(self.path))
        used_names = (
            *_RESERVED_DIRECTORIES,
            "runs",
            UPLOADS_DIRECTORY,
            *self.list_runs(),
            *entry_names,
        )
        return self.path / _validate_new_name(name.strip(), used_names)

    def build_new_model_path(self, name: str) -> Path:
        """Return the path for a new model, after checking that `name` is valid and unused."""
        used_stems = (model.removesuffix(MODEL_SUFFIX) for model in self.list_models())
        stem = _validate_new_name(name.strip().removesuffix(MODEL_SUFFIX), used_stems)
        return self.path / "models" / f"{stem}{MODEL_SUFFIX}"


def _iter_input_paths(directory: Path, depth: int) -> Iterator[Path]:
    """Yield the inputs in `directory`, where `depth` is 1 for the data directory itself."""
    entries = _list_entries(directory)
    images = {path for path in entries if _get_suffix(path) in TIFF_SUFFIXES + BITMAP_SUFFIXES}
    if depth > 1 and len(images) > 1:
        yield directory
    unlisted_images: set[Path] = set()
    if depth > 1 and len(images) > 1:
        has_many_images = len(images) > _MAX_LISTED_IMAGES
        unlisted_images = images if has_many_images else set(filter(_is_single_frame, images))
    for path in entries:
        if path in unlisted_images or (depth == 1 and path.name in _RESERVED_DIRECTORIES):
            continue
        if not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises PermissionError)
            if _get_suffix(path) in VIDEO_SUFFIXES + TABLE_SUFFIXES:
                yield path
        elif os.access(path, os.R_OK | os.X_OK) and not _is_run_directory(path):
            if is_zarr(path):
                yield path
            elif depth < MAX_SEARCH_DEPTH:
                yield from _iter_input_paths(path, depth + 1)


def _is_single_frame(path: Path) -> bool:
    """Return True for an image with one plane. An unreadable TIFF gives False, so it is listed."""
    try:
        return _get_suffix(path) in BITMAP_SUFFIXES or _has_one_plane(path, path.stat().st_mtime_ns)
    except Exception:
        return False


@lru_cache(maxsize=MAX_LISTED_FILES)
def _has_one_plane(path: Path, modification_time_ns: int) -> bool:
    """`modification_time_ns` is only a cache key."""
    import tifffile  # deferred: slow to import

    with tifffile.TiffFile(path) as tiff:
        # MetaMorph, and ImageJ above 4 GB, store a stack with one image file directory.
        plane_count = (tiff.imagej_metadata or {}).get("images", 1)
        return not (tiff.pages.is_multipage or tiff.is_stk or plane_count > 1)


def _list_entries(directory: Path) -> list[Path]:
    """List `directory`, without hidden files, Office lock files and non-Unicode names."""
    with suppress(OSError):
        names = sorted(path.name for path in directory.iterdir())
        return [directory / name for name in names if not _IGNORED_NAME.search(name)]
    return []


def _is_run_directory(path: Path) -> bool:
    return os.path.isfile(path / MANIFEST_FILE)  # noqa: PTH113 (Path.is_file raises PermissionError)


def _get_suffix(path: Path) -> str:
    return path.suffix.lower()


def _look_up_path(paths: Mapping[str, Path], name: str, resource_type: str) -> Path:
    if name not in paths:
        raise NotFoundError(
            f"The data directory has no {resource_type} {name!r}. Choose one that is listed."
        )
    return paths[name]


def _validate_new_name(name: str, used_names: Iterable[str]) -> str:
    if not _VALID_NEW_NAME.fullmatch(name) or WINDOWS_DEVICE_NAME.fullmatch(name):
        raise CellSenseError(
            f"{name!r} is not a valid file name. Use letters, digits, spaces and - _ . , + ( ), "
            "and begin and end with a letter or digit."
        )
    if name.casefold() in map(str.casefold, used_names):
        raise CellSenseError(f"The name {name} is already in use. Choose another.")
    return name
