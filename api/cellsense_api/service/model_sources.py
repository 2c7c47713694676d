"""The runs from which the service trained each model. A model is identified by its content."""

import hashlib
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from cellsense_live.core.atomic_write import write_atomically

_SOURCES_DIRECTORY = ".sources"


class TrainingSource(BaseModel):
    """One run or file of a model's study, by its name at the time of training."""

    name: str
    experiment: str


_SOURCES_ADAPTER = TypeAdapter(list[TrainingSource])


def record_training_sources(model_path: Path, sources: list[TrainingSource]) -> None:
    """Store `sources` beside the model file `model_path`."""
    record_path = _get_record_path(model_path)
    record_path.parent.mkdir(exist_ok=True)
    write_atomically(record_path, [_SOURCES_ADAPTER.dump_json(sources)])


def read_training_sources(model_path: Path) -> list[TrainingSource]:
    """Return the sources of `model_path`; empty for a model that was trained elsewhere."""
    try:
        return _SOURCES_ADAPTER.validate_json(_get_record_path(model_path).read_bytes())
    except (OSError, ValueError):
        return []


def _get_record_path(model_path: Path) -> Path:
    digest = hashlib.sha256(model_path.read_bytes()).hexdigest()
    return model_path.parent / _SOURCES_DIRECTORY / f"{digest}.json"
