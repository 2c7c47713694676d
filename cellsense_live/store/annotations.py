"""The user's annotations of a run: dosing time, exclusions and layout corrections.

They cannot be recomputed, so they have a durable, append-only log that no analysis changes. A later
annotation overrides an earlier one.
"""

from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from cellsense_live.core.layout import Position
from cellsense_live.store.database import open_writer, select_rows
from cellsense_live.store.manifest import Manifest
from cellsense_live.store.schema import ANNOTATIONS_SCHEMA

ANNOTATIONS_FILE = "marks.sqlite"


class _AnnotationRecord(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    made: datetime = Field(default_factory=lambda: datetime.now(UTC))


class DosingAnnotation(_AnnotationRecord):
    """The time of treatment, in seconds since the start; None clears it."""

    kind: Literal["dosing"] = "dosing"
    time_s: float | None = Field(ge=0)


class WellExclusion(_AnnotationRecord):
    """Identifies a well by its positions, so that it stays excluded when it is renamed."""

    kind: Literal["well"] = "well"
    positions: tuple[str, ...]
    excluded: bool = True


class TrackExclusion(_AnnotationRecord):
    """Identifies a track by one observation, because a new analysis assigns new track IDs."""

    kind: Literal["track"] = "track"
    position: str
    frame: int
    y_um: float
    x_um: float
    excluded: bool = True


class LayoutAnnotation(_AnnotationRecord):
    """The corrected well, condition and dose of some positions."""

    kind: Literal["labels"] = "labels"
    positions: tuple[Position, ...]


Annotation = Annotated[
    DosingAnnotation | WellExclusion | TrackExclusion | LayoutAnnotation,
    Field(discriminator="kind"),
]

_ANNOTATION_ADAPTER: TypeAdapter[Annotation] = TypeAdapter(Annotation)


@dataclass(frozen=True)
class Annotations:
    """The layout and dosing time of a run, with every annotation in `log` applied."""

    log: tuple[Annotation, ...]
    positions: tuple[Position, ...]
    dosed_at_s: float | None
    excluded_positions: frozenset[str]

    @property
    def revision(self) -> int:
        """The number of annotations, which increases with each change."""
        return len(self.log)


def add_annotation(run_directory: Path, annotation: Annotation) -> None:
    """Append `annotation` to the log of a run. It is on disk when this returns."""
    connection = open_writer(run_directory / ANNOTATIONS_FILE, ANNOTATIONS_SCHEMA)
    with closing(connection), connection:
        connection.execute("INSERT INTO marks (mark) VALUES (?)", (annotation.model_dump_json(),))


def read_annotations(run_directory: Path, manifest: Manifest) -> Annotations:
    """Read the log of a run, and apply it to the layout and dosing time in `manifest`."""
    query = "SELECT mark FROM marks ORDER BY revision"
    rows = select_rows(run_directory / ANNOTATIONS_FILE, query, schema=ANNOTATIONS_SCHEMA)
    log = tuple(_ANNOTATION_ADAPTER.validate_json(text) for (text,) in rows)
    positions = {position.name: position for position in manifest.positions}
    dosed_at_s = manifest.dosed_at_s
    excluded: frozenset[str] = frozenset()
    for annotation in log:
        match annotation:
            case DosingAnnotation():
                dosed_at_s = annotation.time_s
            case LayoutAnnotation():
                positions |= {position.name: position for position in annotation.positions}
            case WellExclusion():
                names = frozenset(annotation.positions)
                excluded = excluded | names if annotation.excluded else excluded - names
    return Annotations(log, tuple(positions.values()), dosed_at_s, excluded)
