"""The entries of the list of runs, cached while a run's files are unchanged."""

import time
from collections.abc import Mapping
from datetime import datetime, timedelta
from pathlib import Path

from cellsense_api.service.schemas import RunSummary
from cellsense_api.service.supervisor_pool import SupervisorPool
from cellsense_hardware.plan.resolved_plan import read_resolved_plan
from cellsense_live.core.errors import CellSenseError
from cellsense_live.runs.reader import RunReader
from cellsense_live.store.annotations import ANNOTATIONS_FILE, Annotations
from cellsense_live.store.journal import JOURNAL_FILE, STORED, RunState
from cellsense_live.store.manifest import MANIFEST_FILE, MODEL_FILE
from cellsense_live.store.results import RESULTS_FILE

MIN_FILE_AGE_S = 2.0
"""A younger file could change again within the resolution of its modification time."""

_DATABASE_FILES = (JOURNAL_FILE, RESULTS_FILE, ANNOTATIONS_FILE)

_FileSignature = dict[str, tuple[int, int, int]]


class RunSummaryCache:
    """Lists runs, and reads only those whose files have changed since the last listing."""

    def __init__(self, supervisors: SupervisorPool) -> None:
        self._supervisors = supervisors
        self._entries: dict[str, tuple[_FileSignature, RunSummary]] = {}

    def list_summaries(self, run_directories: Mapping[str, Path]) -> list[RunSummary]:
        """Return the summary of each run, by REST ID. Any error gives the state `unreadable`."""
        entries, summaries = {}, []
        for run_id, run_directory in run_directories.items():
            signature, cached = _read_file_signature(run_directory), self._entries.get(run_id)
            is_cached = cached is not None and cached[0] == signature
            summary = cached[1] if cached and is_cached else _read_summary(run_id, run_directory)
            # An active run becomes interrupted, and a lost share returns, with no change of a file.
            if signature and summary.state not in ("starting", "running", "paused", "unreadable"):
                entries[run_id] = signature, summary
            problem = self._supervisors.get_error_message(run_directory)
            summaries.append(summary.model_copy(update={"problem": problem}))
        self._entries = entries
        return summaries


def build_run_summary(
    run_id: str,
    reader: RunReader,
    *,
    run_state: RunState,
    status_counts: Mapping[str, int],
    last_analysed_frames: dict[int, int],
    annotations: Annotations,
) -> RunSummary:
    """Build a run's summary, without its `problem`.

    Parameters
    ----------
    run_id, reader
        The run's REST ID, and a reader of it.
    run_state, status_counts
        The journal's state, and its number of rows by status.
    last_analysed_frames
        The last analysed frame, by position index.
    annotations
        The run's annotations.
    """
    manifest = reader.manifest
    last_frames = (last_analysed_frames.get(index, -1) for index in range(len(manifest.positions)))
    aggregate = min if manifest.origin == "microscope" else max  # videos may differ in length
    conditions = (position.condition for position in annotations.positions if position.condition)
    stored_count = status_counts.get(STORED, 0)
    return RunSummary(
        id=run_id,
        state=run_state.state,
        reason=run_state.reason,
        simulated=manifest.simulated,
        origin=manifest.origin,
        source=manifest.source,
        created=manifest.created,
        positions=len(manifest.positions),
        conditions=list(dict.fromkeys(conditions)),
        interval_s=manifest.interval_s,
        frames_planned=run_state.frames_planned,
        frames_analysed=aggregate(last_frames) + 1,
        images_stored=stored_count,
        images_missing=sum(status_counts.values()) - stored_count,
        ends=_compute_planned_end(reader, run_state),
        has_model=reader.model_path is not None,
    )


def _compute_planned_end(reader: RunReader, run_state: RunState) -> datetime | None:
    if run_state.started is None or run_state.state == "completed":
        return None
    try:
        is_real_time = run_state.next_slot or read_resolved_plan(reader.directory).is_real_time
    except CellSenseError:  # the results of a run without its plan are still valid
        return None
    duration = timedelta(seconds=(run_state.frames_planned - 1) * reader.manifest.interval_s)
    return run_state.started + duration if is_real_time else None


def _read_summary(run_id: str, run_directory: Path) -> RunSummary:
    try:
        reader = RunReader(run_directory)
        return build_run_summary(
            run_id,
            reader,
            run_state=reader.journal.read_state(),
            status_counts=reader.journal.count_statuses(),
            last_analysed_frames=reader.results.read_last_frames(),
            annotations=reader.read_annotations(),
        )
    except Exception as error:
        return RunSummary(id=run_id, state="unreadable", reason=str(error))


def _read_file_signature(run_directory: Path) -> _FileSignature | None:
    """Return the inode, size and time of each file; None if these may not reveal a change."""
    log_names = [f"{name}-wal" for name in _DATABASE_FILES]
    signature = {}
    for name in (*log_names, *_DATABASE_FILES, MANIFEST_FILE, MODEL_FILE):
        try:
            stat = (run_directory / name).stat()
        except OSError:
            continue
        if name in log_names:
            if stat.st_size:
                return None
        elif abs(time.time() - stat.st_mtime) < MIN_FILE_AGE_S:
            return None
        else:
            signature[name] = stat.st_ino, stat.st_size, stat.st_mtime_ns
    return signature
