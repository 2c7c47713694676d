"""`run.json`: the identity, calibration, positions and analysis settings of a run."""

import hashlib
import json
import uuid
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from cellsense_live.core.atomic_write import write_atomically
from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.layout import Position
from cellsense_live.core.methods import (
    DEFAULT_DETECTOR,
    DEFAULT_LINKER,
    AssayName,
    DetectorName,
    LinkerName,
)
from cellsense_live.core.migration import FORMAT_VERSION, Document, migrate_document

MANIFEST_FILE = "run.json"
MODEL_FILE = "model.cellsense"
"""The run's copy of its model, if it has one."""

_PACKAGES = ("cellsense-live", "numpy", "onnxruntime", "pymmcore-plus", "scikit-learn", "zarr")


class AnalysisSettings(BaseModel):
    """The settings that determine the tracks of a run."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    cell_diameter_um: float | None = Field(default=None, gt=0)
    detector: DetectorName | Literal["masks"] = DEFAULT_DETECTOR
    linker: LinkerName = DEFAULT_LINKER
    assay: AssayName | None = None


class Manifest(BaseModel):
    """The metadata of a run. The default of a field added after format 1 must be true of format 1.

    `id` identifies the recording, so a moved, copied or re-analysed run keeps it.
    `format_version` is that of the file which was read; writing always uses the current format.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    format_version: int = FORMAT_VERSION
    id: str = Field(default_factory=lambda: uuid.uuid4().hex, pattern="^[0-9a-f]{32}$")
    created: datetime = Field(default_factory=lambda: datetime.now(UTC))
    software: dict[str, str] = Field(default_factory=lambda: {n: version(n) for n in _PACKAGES})
    origin: Literal["microscope", "video", "tracks"]
    source: str  # the name of the microscope, or the names of the input files
    simulated: bool = False
    pixel_size_um: float = Field(gt=0)
    interval_s: float = Field(gt=0)
    positions: tuple[Position, ...] = Field(min_length=1)
    analysis: AnalysisSettings = AnalysisSettings()
    dosed_at_s: float | None = Field(default=None, ge=0)  # as planned; an annotation overrides it
    controls: tuple[str, ...] = ()  # the paths of control runs, relative to this run
    webhook: str | None = None  # the URL to which alerts are posted


def create_run_directory(run_directory: Path, manifest: Manifest) -> None:
    """Start a run in a new or empty `run_directory`. Of concurrent callers, one succeeds."""
    in_use_error = CellSenseError(
        f"{run_directory} is already in use, and nothing in it was changed. "
        "Choose a new or empty directory."
    )
    try:
        run_directory.mkdir(parents=True, exist_ok=True)
        if any(run_directory.iterdir()):
            raise in_use_error
        write_atomically(run_directory / MANIFEST_FILE, [_serialize(manifest)], overwrite=False)
    except FileExistsError:
        raise in_use_error from None
    except OSError as error:
        raise CellSenseError(f"Cannot write to {run_directory}: {error.strerror}.") from None


def replace_manifest(run_directory: Path, manifest: Manifest) -> None:
    """Replace the manifest of a run atomically."""
    try:
        write_atomically(run_directory / MANIFEST_FILE, [_serialize(manifest)])
    except OSError as error:
        raise CellSenseError(f"Cannot write to {run_directory}: {error.strerror}.") from None


def is_run_directory(path: Path) -> bool:
    """Return True if `path` is a directory with a manifest."""
    return (path / MANIFEST_FILE).is_file()


def read_manifest(run_directory: Path) -> Manifest:
    """Read a manifest of any released format, without changing the file."""
    if not is_run_directory(run_directory):
        problem = f"holds no {MANIFEST_FILE}" if run_directory.exists() else "does not exist"
        raise CellSenseError(
            f"{run_directory} {problem}. "
            "Give a directory made by `cellsense run` or `cellsense analyze`."
        )
    path = run_directory / MANIFEST_FILE
    try:
        stored = json.loads(path.read_bytes())
        document = migrate_document(stored, {1: _migrate_format_1}, path)
        if "id" not in document:
            raise ValueError("the field id is missing")
        return Manifest.model_validate(document | {"format_version": stored["format_version"]})
    except ValidationError as error:
        first_error = error.errors()[0]
        field_name = ".".join(map(str, first_error["loc"]))
        raise CellSenseError(f"{path} is damaged: {field_name}: {first_error['msg']}.") from None
    except (ValueError, RecursionError) as error:
        raise CellSenseError(f"{path} is damaged: {error}.") from None


def _migrate_format_1(document: Document) -> Document:
    # No operation changes these fields, so every reader derives the same ID, even in a read-only
    # directory. `created` has microsecond resolution.
    identity = json.dumps([document["created"], document["origin"], document["source"]])
    return document | {"id": hashlib.sha256(identity.encode()).hexdigest()[:32]}


def _serialize(manifest: Manifest) -> bytes:
    current = manifest.model_copy(update={"format_version": FORMAT_VERSION})
    return current.model_dump_json(indent=2).encode()
