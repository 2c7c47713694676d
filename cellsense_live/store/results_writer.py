"""Writes the results of analysis."""

import io
import sqlite3
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from threading import Lock
from typing import Self

import numpy as np

from cellsense_live.core.alerts import Alert
from cellsense_live.core.arrays import Checkpoint
from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.records import (
    FrameMetrics,
    FrameResult,
    PositionSnapshot,
    Snapshot,
    StageOutput,
)
from cellsense_live.store.database import open_writer
from cellsense_live.store.locks import acquire_lock
from cellsense_live.store.record_arrays import encode_records
from cellsense_live.store.results import RESULTS_FILE, RESULTS_LOCK_FILE, ResultsReader
from cellsense_live.store.schema import RESULTS_SCHEMA, validate_checkpoint
from cellsense_live.store.schema_migration import list_tables

_INSERT_METRICS = (
    f"INSERT INTO frames ({', '.join(FrameMetrics._fields)}) "
    f"VALUES ({', '.join('?' * len(FrameMetrics._fields))})"
)


def _encode_checkpoint(checkpoint: Checkpoint) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **checkpoint)
    return buffer.getvalue()


class ResultsWriter:
    """The single writer of a run's results. Each call, from any thread, is one transaction.

    Opening it migrates the results to the current format.

    Parameters
    ----------
    run_directory
        The run.
    settings, detector_weights
        The serialised analysis settings, and the digest of the detector's weights if it has any.
        Stored results that differ in either are deleted.
    """

    def __init__(
        self, run_directory: Path, settings: str, detector_weights: str | None = None
    ) -> None:
        self._run_directory, self._mutex = run_directory, Lock()
        with ExitStack() as resources:
            lock = acquire_lock(
                run_directory / RESULTS_LOCK_FILE,
                f"{run_directory} is being analysed by another process. Let that one finish.",
            )
            resources.callback(lock.release)
            connection = open_writer(run_directory / RESULTS_FILE, RESULTS_SCHEMA, durable=False)
            self._connection = resources.enter_context(closing(connection))
            stored = ResultsReader(run_directory).read_version()
            if (stored.settings, stored.detector_weights) != (settings, detector_weights):
                self._reset(settings, detector_weights)
            self._resources = resources.pop_all()

    def add_frames(
        self,
        frames: Sequence[FrameResult],
        checkpoint: Checkpoint,
        alerts: Iterable[Alert] = (),
        *,
        stage_outputs: Iterable[StageOutput] = (),
        stage_checkpoints: Mapping[str, Checkpoint] | None = None,
    ) -> None:
        """Append `frames` of one position, with the tracking `checkpoint` after the last.

        `stage_outputs` and `stage_checkpoints` are those of the cell stages for the same frames.
        """
        last = frames[-1].metrics
        with self._transaction() as connection:
            connection.executemany(_INSERT_METRICS, (frame.metrics for frame in frames))
            connection.executemany(
                "INSERT INTO sightings (position, frame, cells, dtype) VALUES (?, ?, ?, ?)",
                (
                    (
                        frame.metrics.position,
                        frame.metrics.frame,
                        *encode_records(frame.observations),
                    )
                    for frame in frames
                ),
            )
            connection.execute(
                "REPLACE INTO positions (position, frame, revision) VALUES (?, ?, ?)",
                (last.position, last.frame, self._increment_revision()),
            )
            self._write_checkpoint("track", last.position, checkpoint)
            for stage, kind, frame, records in stage_outputs:
                connection.execute(
                    "INSERT INTO stage_outputs (position, kind, frame, stage, records, dtype) "
                    "VALUES (?, ?, ?, ?, ?, ?)",
                    (last.position, kind, frame, stage, *encode_records(records)),
                )
            for stage, stage_checkpoint in (stage_checkpoints or {}).items():
                connection.execute(
                    "REPLACE INTO stage_checkpoints (position, stage, state) VALUES (?, ?, ?)",
                    (last.position, stage, _encode_checkpoint(stage_checkpoint)),
                )
            self._insert_alerts(alerts)

    def add_snapshot(
        self,
        snapshot: Snapshot,
        positions: Mapping[int, PositionSnapshot],
        alerts: Iterable[Alert] = (),
    ) -> None:
        """Store a snapshot. It replaces any at its frame, and earlier ones that are not kept."""
        frame, class_count = snapshot.frame, len(snapshot.classes)
        with self._transaction() as connection:
            deleted_rows = connection.execute(
                "DELETE FROM snapshots WHERE frame < ? AND NOT kept RETURNING frame", (frame,)
            ).fetchall()
            connection.executemany(
                "DELETE FROM answers WHERE position = ? AND frame = ?",
                [(position, row[0]) for row in deleted_rows for position in positions],
            )
            revision = self._increment_revision()
            connection.execute(
                "REPLACE INTO snapshots (frame, kept, basis, revision, snapshot) "
                "VALUES (?, ?, ?, ?, ?)",
                (frame, snapshot.kept, snapshot.basis, revision, snapshot.model_dump_json()),
            )
            for position, result in positions.items():
                summary = result.summary.model_dump_json()
                connection.execute(
                    "REPLACE INTO answers (position, frame, classes, answer, tracks, dtype) "
                    "VALUES (?, ?, ?, ?, ?, ?)",
                    (position, frame, class_count, summary, *encode_records(result.tracks)),
                )
            self._insert_alerts(alerts)

    def add_checkpoint(self, stage: str, position: int, checkpoint: Checkpoint) -> None:
        """Replace the checkpoint of a stage. Its keys must match `CHECKPOINT_SCHEMAS[stage]`."""
        with self._transaction():
            self._write_checkpoint(stage, position, checkpoint)

    def add_alert(self, alert: Alert) -> None:
        """Append an alert that belongs to no frame or snapshot."""
        with self._transaction():
            self._increment_revision()
            self._insert_alerts([alert])

    def close(self) -> None:
        """Close the database and release the lock."""
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._mutex, self._connection:
                yield self._connection
        except sqlite3.OperationalError as error:
            raise CellSenseError(
                f"Cannot write the results in {self._run_directory}: {error}. No frame is lost. "
                "Make room on the disk, then use `cellsense resume`."
            ) from error

    def _reset(self, settings: str, detector_weights: str | None) -> None:
        with self._transaction() as connection:
            for table in list_tables(RESULTS_SCHEMA):
                connection.execute(f"DELETE FROM {table}")
            connection.execute(
                "INSERT INTO analysis (only, id, settings, revision, detector_weights) "
                "VALUES (1, ?, ?, 1, ?)",
                (uuid.uuid4().hex, settings, detector_weights),
            )

    def _increment_revision(self) -> int:
        query = "UPDATE analysis SET revision = revision + 1 RETURNING revision"
        return int(self._connection.execute(query).fetchall()[0][0])

    def _write_checkpoint(self, stage: str, position: int, checkpoint: Checkpoint) -> None:
        validate_checkpoint(stage, checkpoint)
        self._connection.execute(
            "REPLACE INTO checkpoints (stage, position, state) VALUES (?, ?, ?)",
            (stage, position, _encode_checkpoint(checkpoint)),
        )

    def _insert_alerts(self, alerts: Iterable[Alert]) -> None:
        self._connection.executemany(
            "INSERT INTO alerts (alert) VALUES (?)", ((a.model_dump_json(),) for a in alerts)
        )
