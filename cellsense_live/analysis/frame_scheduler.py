"""Feeds pending frames to the per-frame stages, and commits their results."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from cellsense_live.analysis.backlog import FrameBacklog
from cellsense_live.analysis.cell_stages.interface import CellFrame
from cellsense_live.analysis.cell_stages.registry import CellStageGroup
from cellsense_live.analysis.frame_alerts import find_frame_alerts, find_single_frame_alert
from cellsense_live.analysis.frame_metrics import convert_tracks_to_frames
from cellsense_live.analysis.session import AnalysisSession
from cellsense_live.core.arrays import Checkpoint
from cellsense_live.core.records import FrameResult, StageOutput
from cellsense_live.runs.reader import DEFAULT_CELL_DIAMETER_UM
from cellsense_live.runs.snapshot_schedule import SNAPSHOT_INTERVAL_FRAMES
from cellsense_live.store.inputs import read_imported_tracks
from cellsense_live.store.journal import JournalRow, RunState
from cellsense_live.store.manifest import Manifest


class PositionCheckpoint(NamedTuple):
    """The state of the per-frame stages of one position; empty before its first frame."""

    tracking: Checkpoint  # the keys of detection and linking
    cell_stages: dict[str, Checkpoint]  # by stage name


class FrameBatch(NamedTuple):
    """The results of consecutive frames of one position, which are committed together."""

    frames: list[FrameResult]
    stage_outputs: list[StageOutput]
    checkpoint: PositionCheckpoint  # after the last frame


FrameProcessor = Callable[[Path, Manifest, Sequence[JournalRow], PositionCheckpoint], FrameBatch]


class FrameScheduler:
    """Runs `process_frames` on the pending frames of each position, several positions at once."""

    def __init__(self, session: AnalysisSession, process_frames: FrameProcessor) -> None:
        self._session = session
        self._process_frames = process_frames
        self._backlog = FrameBacklog(session.run)

    def process_pending(self, state: RunState) -> bool:
        """Process pending frames, given the acquisition `state`. Return False if there are none."""
        if self._session.run.manifest.origin == "tracks":
            return self._import_tracks()
        # A live run that lags alternates between frames and snapshots, so that both progress.
        batches = self._backlog.pop_rows(SNAPSHOT_INTERVAL_FRAMES if state.active else None)
        if state.next_slot is not None and (alert := self._backlog.check_lag()):
            self._session.raise_alert(alert)
        self._session.workers.map(self._process_position, batches)
        return bool(batches)

    def raise_final_alerts(self) -> None:
        """Raise the alerts that can be decided only when no more frames are expected."""
        run = self._session.run
        if run.manifest.origin == "tracks":
            return
        raised = {(alert.kind, alert.position) for alert in run.results.read_alerts()}
        for position, name in enumerate(run.position_names):
            alert = find_single_frame_alert(run.results.read_frame_metrics(position), name)
            if alert and (alert.kind, name) not in raised:
                self._session.raise_alert(alert)

    def _process_position(self, rows: list[JournalRow]) -> None:
        session, run, position = self._session, self._session.run, rows[0].position
        checkpoint = PositionCheckpoint(
            run.results.read_checkpoint("track", position),
            run.results.read_stage_checkpoints(position),
        )
        frame_metrics = run.results.read_frame_metrics(position)
        for task_rows in session.workers.split_frames(rows):
            frames, stage_outputs, checkpoint = session.workers.run_task(
                self._process_frames, run.directory, run.manifest, task_rows, checkpoint
            )
            frame_metrics += [frame.metrics for frame in frames]
            alerts = find_frame_alerts(
                frame_metrics, run.position_names[position], new_frame_count=len(frames)
            )
            session.writer.add_frames(
                frames,
                checkpoint.tracking,
                alerts,
                stage_outputs=stage_outputs,
                stage_checkpoints=checkpoint.cell_stages,
            )
            session.send_alerts(alerts)
            session.progress("Tracking cells", *self._backlog.record_progress(len(frames)))

    def _import_tracks(self) -> bool:
        run = self._session.run
        pending = set(range(len(run.position_names))) - run.results.read_last_frames().keys()
        if not pending:
            return False
        diameter_um = run.manifest.analysis.cell_diameter_um or DEFAULT_CELL_DIAMETER_UM
        for position, tracks in read_imported_tracks(run.directory, sorted(pending)):
            frames = convert_tracks_to_frames(position, tracks, diameter_um)
            cell_stages = CellStageGroup(run.manifest, {})
            outputs = [out for frame in frames for out in cell_stages.advance(CellFrame(*frame))]
            self._session.writer.add_frames(frames, {}, stage_outputs=outputs)
        return True
