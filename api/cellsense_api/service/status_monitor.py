"""Incremental reading of a run's status, and the changes since a client's last poll."""

import secrets
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from cellsense_api.service.job_inputs import has_stale_snapshot
from cellsense_api.service.layout_warnings import list_layout_warnings
from cellsense_api.service.run_summaries import build_run_summary
from cellsense_api.service.schemas import (
    PositionStatus,
    RunChanges,
    RunStatus,
    build_prediction_fields,
)
from cellsense_api.service.supervisor_pool import SupervisorPool
from cellsense_live.core.alerts import Alert
from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.evaluation import ModelCard, ValidationSummary
from cellsense_live.core.records import BLANK, TRACKED, FrameMetrics, Snapshot
from cellsense_live.learn.model import load_model
from cellsense_live.runs.alerts import select_current_alerts
from cellsense_live.runs.coverage import WITHHELD_REASON, is_unreliable_frame, read_coverage
from cellsense_live.runs.detector_weights import has_current_weights
from cellsense_live.runs.reader import RunReader
from cellsense_live.store.annotations import Annotations, DosingAnnotation
from cellsense_live.store.journal import STORED, JournalReader, JournalRow
from cellsense_live.store.results import ResultsVersion, SnapshotKey

MAX_ALERTS_PER_POLL = 200  # the `alerts` endpoint lists all of them


@dataclass(frozen=True)
class StatusReading:
    """The status of a run at one time.

    Attributes
    ----------
    epoch
        A random ID that changes when earlier revisions become invalid.
    revision
        Increases by 1 with each change within the epoch.
    status
        The run's status.
    positions, alerts
        Each item, with the revision at which it last changed.
    """

    epoch: str
    revision: int
    status: RunStatus
    positions: list[tuple[int, PositionStatus]]
    alerts: list[tuple[int, Alert]]
    _response_cache: dict[int, bytes] = field(default_factory=dict)

    def serialize_changes(self, cursor: str) -> bytes:
        """Return the `RunChanges` since `cursor` as JSON. An unknown cursor gives everything."""
        epoch, _, revision = cursor.partition("-")
        is_known = epoch == self.epoch and revision.isdecimal() and int(revision) <= self.revision
        since = int(revision) if is_known else 0
        if since not in self._response_cache:
            recent_alerts = self.alerts[-MAX_ALERTS_PER_POLL:]
            changes = RunChanges(
                cursor=f"{self.epoch}-{self.revision}",
                reset=not since,
                run=self.status if since < self.revision else None,
                positions=[position for changed, position in self.positions if changed > since],
                alerts=[alert for changed, alert in recent_alerts if changed > since],
            )
            self._response_cache[since] = changes.model_dump_json().encode()
        return self._response_cache[since]


class StatusMonitor:
    """Produces the `StatusReading`s of one run, reading only what changed since the last.

    Parameters
    ----------
    run_id
        The run's ID in REST paths.
    run_directory
        Its directory, as `supervisors` knows it.
    reader
        A reader of the run.
    supervisors
        Reports whether the run is being analysed, and why it cannot be.

    Attributes
    ----------
    latest_reading
        The result of the last `refresh`.
    last_refresh_s
        The `time.monotonic()` at which that refresh began.
    """

    def __init__(
        self, run_id: str, run_directory: Path, reader: RunReader, supervisors: SupervisorPool
    ) -> None:
        self.latest_reading: StatusReading | None = None
        self.last_refresh_s = 0.0
        self._run_id, self._run_directory = run_id, run_directory
        self._reader, self._supervisors = reader, supervisors
        self._model_card, self._model_error = _load_model_card(reader)
        self._lock = threading.Lock()
        self._run_cache_key: tuple[object, ...] = ()
        self._position_cache_keys: dict[int, tuple[object, ...]] = {}
        self._journal_index = _JournalIndex(reader.journal)
        self._results_version = ResultsVersion()
        self._acquisition_alert_count = 0
        self._analysis_alert_count = 0
        self._snapshot_key: SnapshotKey | None = None
        self._snapshot: Snapshot | None = None
        self._validation_by_control_flag: dict[bool, ValidationSummary | None] = {}

    def refresh(self) -> StatusReading:
        """Read the run's current status, and store it as `latest_reading`."""
        with self._lock:
            start_s = time.monotonic()
            self.latest_reading = self._read_status()
            self.last_refresh_s = start_s
            return self.latest_reading

    def _read_status(self) -> StatusReading:
        reader, journal_index, previous = self._reader, self._journal_index, self.latest_reading
        run_state, annotations = reader.journal.read_state(), reader.read_annotations()
        version = reader.results.read_version()
        journal_index.update()
        if version.id != self._results_version.id:  # the earlier alerts and snapshots are deleted
            previous, self._snapshot_key = None, None
            self._acquisition_alert_count = self._analysis_alert_count = 0
        acquisition_alerts = reader.journal.read_alerts(after=self._acquisition_alert_count)
        error = self._supervisors.get_error_message(self._run_directory) or self._model_error
        is_analysing = self._supervisors.is_busy(self._run_directory) or reader.results.has_writer()
        cache_key = run_state, annotations.revision, version, journal_index.seq, error, is_analysing
        if previous and cache_key == self._run_cache_key and not acquisition_alerts:
            return previous

        analysis_alerts = reader.results.read_alerts(after=self._analysis_alert_count)
        revision = previous.revision + 1 if previous else 1
        new_alerts = sorted(acquisition_alerts + analysis_alerts, key=lambda alert: alert.raised)
        alerts = (previous.alerts if previous else []) + [(revision, alert) for alert in new_alerts]
        current_alerts = select_current_alerts([alert for _, alert in alerts])
        if len(current_alerts) < len(alerts):  # a new epoch makes clients drop withdrawn alerts
            previous, revision = None, 1
            alerts = [(revision, alert) for alert in current_alerts]
        snapshot_revision = self._update_snapshot(annotations)
        latest_metrics = reader.results.read_latest_frame_metrics()
        latest_slots: list[JournalRow | FrameMetrics] = [
            *journal_index.latest_rows.values(),
            *latest_metrics.values(),
        ]
        summary = build_run_summary(
            self._run_id,
            reader,
            run_state=run_state,
            last_analysed_frames={index: latest.frame for index, latest in latest_metrics.items()},
            annotations=annotations,
            status_counts=journal_index.status_counts,
        )
        status = RunStatus(
            **dict(summary) | {"problem": error},
            pixel_size_um=reader.manifest.pixel_size_um,
            started=run_state.started,
            next_slot=run_state.next_slot,
            frames_taken=max((slot.frame + 1 for slot in latest_slots), default=0),
            images=journal_index.status_counts,
            time_s=max((slot.time_s for slot in latest_slots), default=0),
            dosed_at_s=annotations.dosed_at_s,
            dosing_confirmed=reader.manifest.origin != "microscope"
            or any(isinstance(entry, DosingAnnotation) for entry in annotations.log),
            layout_warnings=list_layout_warnings(
                annotations.positions, has_control_run=bool(reader.manifest.controls)
            ),
            analysing=is_analysing,
            results_outdated=has_stale_snapshot(reader),
            analysis=version.id,
            detector_weights=version.detector_weights,
            detector_weights_current=has_current_weights(reader),
            snapshot_frame=self._snapshot_key.frame if self._snapshot_key else None,
            snapshot_revision=snapshot_revision,
            marks=annotations.revision,
            alerts=len(alerts),
            model=self._model_card,
        )
        positions = self._update_positions(previous, revision, annotations, latest_metrics)
        self._run_cache_key, self._results_version = cache_key, version
        self._acquisition_alert_count += len(acquisition_alerts)
        self._analysis_alert_count += len(analysis_alerts)
        epoch = previous.epoch if previous else secrets.token_hex(4)
        return StatusReading(epoch, revision, status, positions, alerts)

    def _update_snapshot(self, annotations: Annotations) -> int:
        """Load the latest snapshot if it has changed, and return the highest snapshot revision."""
        results = self._reader.results
        keys = results.read_snapshot_keys()
        latest_key = keys[-1] if keys else None
        if latest_key is None or latest_key != self._snapshot_key:
            self._snapshot_key = latest_key
            self._snapshot = results.read_snapshot() if latest_key else None
            # All control wells share one validation and all other wells another, so one position
            # of each group is read.
            index_by_control_flag = {
                position.control: index
                for index, position in enumerate(annotations.positions)
                if position.name not in annotations.excluded_positions
                and not (
                    latest_key and read_coverage(self._reader, index, latest_key.frame).is_withheld
                )
            }
            self._validation_by_control_flag = {
                flag: next(iter(results.read_validations(index, latest_key.frame).values()), None)
                for flag, index in index_by_control_flag.items()
                if latest_key
            }
        return max((key.revision for key in keys), default=0)

    def _update_positions(
        self,
        previous: StatusReading | None,
        revision: int,
        annotations: Annotations,
        latest_metrics: dict[int, FrameMetrics],
    ) -> list[tuple[int, PositionStatus]]:
        """Return the positions of `previous`, with `revision` on those that have changed."""
        positions = list(previous.positions) if previous else []
        for index in range(len(self._reader.position_names)):
            row, metrics = self._journal_index.latest_rows.get(index), latest_metrics.get(index)
            cache_key = row, metrics, self._snapshot_key, annotations.revision
            if previous and cache_key == self._position_cache_keys.get(index):
                continue
            self._position_cache_keys[index] = cache_key
            status = self._build_position_status(index, annotations, metrics)
            if not previous:
                positions.append((revision, status))
            elif positions[index][1] != status:
                positions[index] = revision, status
        return positions

    def _build_position_status(
        self, position_index: int, annotations: Annotations, metrics: FrameMetrics | None
    ) -> PositionStatus:
        position = annotations.positions[position_index]
        row = self._journal_index.latest_rows.get(position_index)
        analysed_frame = metrics.frame if metrics else None
        prediction = self._snapshot.wells.get(position.well_name) if self._snapshot else None
        validation = self._validation_by_control_flag.get(position.control)
        is_withheld = read_coverage(self._reader, position_index).is_withheld
        if metrics and (is_withheld or is_unreliable_frame(metrics)):
            metrics = None
        return PositionStatus(
            **vars(position),
            **vars(build_prediction_fields(prediction, validation)),
            replicate=position.well_name,
            excluded=position.name in annotations.excluded_positions,
            status=row.status if row else None,
            last_frame=row.frame if row else analysed_frame,
            stored_frame=self._journal_index.last_stored_frames.get(position_index),
            analysed_frame=analysed_frame,
            cells=metrics.cells if metrics and metrics.status in (TRACKED, BLANK) else None,
            withheld=WITHHELD_REASON if is_withheld else None,
        )


class _JournalIndex:
    """Aggregates of a journal by position index and by status. Each row is read once."""

    def __init__(self, journal: JournalReader) -> None:
        self._journal = journal
        self.seq = 0  # of the last row read
        self.latest_rows: dict[int, JournalRow] = {}
        self.last_stored_frames: dict[int, int] = {}
        self.status_counts: Counter[str] = Counter()

    def update(self) -> None:
        rows = self._journal.read_rows(after=self.seq)
        self.latest_rows |= {row.position: row for row in rows}
        self.last_stored_frames |= {row.position: row.frame for row in rows if row.status == STORED}
        self.status_counts.update(row.status for row in rows)
        self.seq = rows[-1].seq if rows else self.seq


def _load_model_card(reader: RunReader) -> tuple[ModelCard | None, str | None]:
    """Return the model's card or an error message: frames and tracks need no valid model."""
    try:
        return load_model(reader.model_path).card if reader.model_path else None, None
    except CellSenseError as error:
        return None, str(error)
