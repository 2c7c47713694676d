"""Reads the results of analysis, all of which can be recomputed from frames and annotations."""

import io
import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple, TypeVar

import numpy as np
from pydantic import BaseModel, TypeAdapter, ValidationError

from cellsense_live.core.alerts import Alert
from cellsense_live.core.arrays import Checkpoint
from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.evaluation import ValidationSummary
from cellsense_live.core.records import (
    OBSERVATION_DTYPE,
    FrameMetrics,
    FrameResult,
    PositionSnapshot,
    PositionSummary,
    RecordArray,
    Snapshot,
    StageOutput,
    make_track_prediction_dtype,
)
from cellsense_live.store.database import fetch_rows, open_reader, select_rows
from cellsense_live.store.locks import is_locked
from cellsense_live.store.record_arrays import decode_records, parse_dtype
from cellsense_live.store.schema import (
    FORMAT_1_OBSERVATION_DTYPE,
    RESULTS_SCHEMA,
    make_format_1_prediction_dtype,
    validate_checkpoint,
)

RESULTS_FILE = "results.sqlite"
RESULTS_LOCK_FILE = "results.lock"

_Record = TypeVar("_Record", bound=BaseModel)

_MAX_FRAME = 2**62
_METRIC_COLUMNS = ", ".join(f"f.{name}" for name in FrameMetrics._fields)
_VALIDATION_ADAPTER: TypeAdapter[ValidationSummary | None] = TypeAdapter(ValidationSummary | None)


class ResultsVersion(NamedTuple):
    """Identifies the content of the results. The defaults describe a run without results."""

    id: str = ""  # changes when tracking restarts from frame 0
    settings: str = ""
    revision: int = 0  # increases with each write
    detector_weights: str | None = None  # their digest; None if unused, and in format 1


class SnapshotKey(NamedTuple):
    """The identity of a stored snapshot."""

    frame: int
    kept: bool
    input_fingerprint: str
    revision: int


class ResultsReader:
    """Reads results of any released format, also while they are written. Thread-safe.

    It holds no file open outside `keep_open`. A `position` is an index into the manifest's
    positions, and the frame range from `first` to `last` is inclusive.
    """

    def __init__(self, run_directory: Path) -> None:
        self._path = run_directory / RESULTS_FILE
        self._connection: sqlite3.Connection | None = None
        self._open_count, self._mutex = 0, Lock()

    @contextmanager
    def keep_open(self) -> Iterator[None]:
        """Reuse one connection in the block, since connecting costs more than a small query."""
        with self._mutex:
            self._connection = self._connection or open_reader(self._path)
            self._open_count += 1
        try:
            yield
        finally:
            with self._mutex:
                self._open_count -= 1
                if self._connection and not self._open_count:
                    self._connection.close()
                    self._connection = None

    def read_version(self) -> ResultsVersion:
        """Return the identity and revision of the results."""
        rows = self._select("SELECT id, settings, revision, detector_weights FROM analysis")
        return ResultsVersion(*rows[0]) if rows else ResultsVersion()

    def has_writer(self) -> bool:
        """Return True if a process is analysing the run."""
        return is_locked(self._path.with_name(RESULTS_LOCK_FILE))

    def read_last_frames(self, *, after: int = 0) -> dict[int, int]:
        """Return the last analysed frame of each position that changed since revision `after`."""
        return dict(self._select("SELECT position, frame FROM positions WHERE revision > ?", after))

    def read_frame_metrics(
        self, position: int, first: int = 0, last: int = _MAX_FRAME
    ) -> list[FrameMetrics]:
        """Return the metrics of a range of frames, in order."""
        rows = self._select(
            f"SELECT {_METRIC_COLUMNS} FROM frames f "
            "WHERE position = ? AND frame BETWEEN ? AND ? ORDER BY frame",
            *(position, first, last),
        )
        return [FrameMetrics(*row) for row in rows]

    def read_latest_frame_metrics(self, last: int = _MAX_FRAME) -> dict[int, FrameMetrics]:
        """Return the metrics of each position's latest frame up to `last`."""
        latest_frame = "SELECT max(frame) FROM frames WHERE position = p.position AND frame <= ?"
        rows = self._select(
            f"SELECT {_METRIC_COLUMNS} FROM positions p CROSS JOIN frames f "
            f"ON f.position = p.position AND f.frame = ({latest_frame})",
            last,
        )
        return {row[0]: FrameMetrics(*row) for row in rows}

    def read_cell_diameter_um(self, position: int, last: int = _MAX_FRAME) -> float | None:
        """Return the cell diameter of a position as of frame `last`, or None if unknown."""
        rows = self._select(
            "SELECT cell_diameter_um FROM frames WHERE position = ? AND frame <= ? "
            "AND cell_diameter_um ORDER BY frame DESC LIMIT 1",
            *(position, last),
        )
        return rows[0][0] if rows else None

    def read_frames(
        self, position: int, first: int = 0, last: int = _MAX_FRAME, *, every: int = 1
    ) -> list[FrameResult]:
        """Return the metrics and observations of the frames in a range that `every` divides."""
        rows = self._select(
            f"SELECT {_METRIC_COLUMNS}, s.cells, s.dtype "
            "FROM frames f JOIN sightings s USING (position, frame) "
            "WHERE position = ? AND frame BETWEEN ? AND ? AND f.frame % ? = 0 ORDER BY frame",
            *(position, first, last, every),
        )
        return [
            FrameResult(FrameMetrics(*row[:-2]), _decode_observations(*row[-2:])) for row in rows
        ]

    def read_checkpoint(self, stage: str, position: int) -> Checkpoint:
        """Return the checkpoint of a stage, empty if it has none.

        Raises `CheckpointError` if its keys differ from those in `CHECKPOINT_SCHEMAS`.
        """
        query = "SELECT state FROM checkpoints WHERE stage = ? AND position = ?"
        rows = self._select(query, stage, position)
        checkpoint = dict(np.load(io.BytesIO(rows[0][0]))) if rows else {}
        validate_checkpoint(stage, checkpoint)
        return checkpoint

    def read_stage_checkpoints(self, position: int) -> dict[str, Checkpoint]:
        """Return the checkpoint of each cell stage by name. The stage declares its keys."""
        query = "SELECT stage, state FROM stage_checkpoints WHERE position = ?"
        rows = self._select(query, position)
        return {stage: dict(np.load(io.BytesIO(state))) for stage, state in rows}

    def read_stage_outputs(
        self, position: int, kind: str, first: int = 0, last: int = _MAX_FRAME
    ) -> list[StageOutput]:
        """Return the outputs of the cell stages of one `kind`, by ascending frame."""
        rows = self._select(
            "SELECT stage, frame, records, dtype FROM stage_outputs "
            "WHERE position = ? AND kind = ? AND frame BETWEEN ? AND ? ORDER BY frame, stage",
            *(position, kind, first, last),
        )
        return [
            StageOutput(stage, kind, frame, np.frombuffer(records, parse_dtype(dtype)))
            for stage, frame, records, dtype in rows
        ]

    def read_snapshot_keys(self) -> list[SnapshotKey]:
        """Return the keys of all snapshots, by ascending frame."""
        rows = self._select("SELECT frame, kept, basis, revision FROM snapshots ORDER BY frame")
        return [SnapshotKey(frame, bool(kept), *rest) for frame, kept, *rest in rows]

    def read_snapshot(self, frame: int = _MAX_FRAME) -> Snapshot | None:
        """Return the latest snapshot up to `frame`."""
        query = "SELECT snapshot FROM snapshots WHERE frame <= ? ORDER BY frame DESC LIMIT 1"
        rows = self._select(query, frame)
        return self._parse_record(Snapshot, rows[0][0]) if rows else None

    def read_kept_snapshot_before(self, frame: int) -> Snapshot | None:
        """Return the latest kept snapshot strictly before `frame`."""
        query = "SELECT snapshot FROM snapshots WHERE frame < ? AND kept ORDER BY frame DESC"
        rows = self._select(f"{query} LIMIT 1", frame)
        return self._parse_record(Snapshot, rows[0][0]) if rows else None

    def read_snapshots(self, *, after: int = 0) -> list[Snapshot]:
        """Return the snapshots written since revision `after`, by ascending frame."""
        query = "SELECT snapshot FROM snapshots WHERE revision > ? ORDER BY frame"
        return [self._parse_record(Snapshot, text) for (text,) in self._select(query, after)]

    def read_position_snapshot(
        self, position: int, frame: int = _MAX_FRAME
    ) -> PositionSnapshot | None:
        """Return the results of a position at the latest snapshot up to `frame`."""
        rows = self._select(
            "SELECT classes, answer, tracks, dtype FROM answers WHERE position = ? AND frame <= ? "
            "ORDER BY frame DESC LIMIT 1",
            *(position, frame),
        )
        if not rows:
            return None
        class_count, summary, blob, dtype_text = rows[0]
        stored_dtype = _get_stored_prediction_dtype(dtype_text, class_count)
        tracks = decode_records(blob, stored_dtype, make_track_prediction_dtype(class_count))
        return PositionSnapshot(self._parse_record(PositionSummary, summary), tracks)

    def read_classes(self, frame: int) -> list[str]:
        """Return the class labels of the latest snapshot up to `frame`, without parsing it all."""
        query = "SELECT json_extract(snapshot, '$.classes') FROM snapshots WHERE frame <= ?"
        rows = self._select(f"{query} ORDER BY frame DESC LIMIT 1", frame)
        return list(json.loads(rows[0][0])) if rows else []

    def count_tracks_and_clusters(self, frame: int) -> dict[int, tuple[int, int]]:
        """Return each position's track count and cluster count in the snapshot of `frame`."""
        count_clusters = "SELECT count(*) FROM json_each(answer, '$.clusters')"
        rows = self._select(
            f"SELECT position, dtype, classes, length(tracks), ({count_clusters}) FROM answers "
            "WHERE frame = ? AND position IN (SELECT position FROM positions) ORDER BY position",
            frame,
        )
        counts = {}
        for position, dtype_text, class_count, byte_count, cluster_count in rows:
            record_size = _get_stored_prediction_dtype(dtype_text, class_count).itemsize
            counts[position] = byte_count // record_size, cluster_count
        return counts

    def read_validations(
        self, position: int, first: int = 0
    ) -> dict[int, ValidationSummary | None]:
        """Return the validation of a position's predictions, by snapshot frame from `first` on."""
        query = "SELECT frame, json_extract(answer, '$.validation') FROM answers"
        rows = self._select(f"{query} WHERE position = ? AND frame >= ?", position, first)
        return {frame: _VALIDATION_ADAPTER.validate_json(text or "null") for frame, text in rows}

    def read_alerts(self, *, after: int = 0) -> list[Alert]:
        """Return the alerts of analysis, oldest first, skipping the first `after`."""
        rows = self._select("SELECT alert FROM alerts WHERE seq > ? ORDER BY seq", after)
        return [Alert.model_validate_json(text) for (text,) in rows]

    def _parse_record(self, record_type: type[_Record], text: str) -> _Record:
        try:
            return record_type.model_validate_json(text)
        except ValidationError as error:
            raise CellSenseError(
                f"{self._path} holds a damaged snapshot. Delete that file, and recompute it with "
                "`cellsense resume`."
            ) from error

    def _select(self, query: str, *parameters: object) -> list[Any]:
        with self._mutex:
            if connection := self._connection:
                return fetch_rows(connection, self._path, query, parameters, schema=RESULTS_SCHEMA)
        return select_rows(self._path, query, parameters, schema=RESULTS_SCHEMA)


def _decode_observations(blob: bytes, dtype_text: str | None) -> RecordArray:
    stored_dtype = parse_dtype(dtype_text) if dtype_text else FORMAT_1_OBSERVATION_DTYPE
    return decode_records(blob, stored_dtype, OBSERVATION_DTYPE)


def _get_stored_prediction_dtype(dtype_text: str | None, class_count: int) -> np.dtype[np.void]:
    return parse_dtype(dtype_text) if dtype_text else make_format_1_prediction_dtype(class_count)
