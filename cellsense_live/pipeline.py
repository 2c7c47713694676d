"""The analysis pipeline: detect, link, measure; then cluster, describe, predict, compare.

Live, resumed and offline analysis all run this loop. It pulls frames from the journal and
continues from the stored checkpoints, so it can lag, be killed or be repeated with the same result.
"""

from collections.abc import Sequence
from pathlib import Path

from cellsense_live.analysis.cell_stages.interface import CellFrame
from cellsense_live.analysis.cell_stages.registry import CellStageGroup
from cellsense_live.analysis.detection import DetectionStage
from cellsense_live.analysis.frame_metrics import measure_frame, record_gap
from cellsense_live.analysis.frame_scheduler import FrameBatch, FrameScheduler, PositionCheckpoint
from cellsense_live.analysis.linking import LinkingStage
from cellsense_live.analysis.session import open_session
from cellsense_live.analysis.snapshot_records import PlateSnapshot, build_plate_snapshot
from cellsense_live.analysis.snapshot_scheduler import SnapshotScheduler
from cellsense_live.analysis.snapshot_stages import (
    DescribedPosition,
    SnapshotInput,
    cluster_position,
    compare_plate,
    describe_position,
    predict_plate,
)
from cellsense_live.analysis.worker_pool import WorkerPool
from cellsense_live.core.progress import ProgressCallback, ignore_progress
from cellsense_live.store.journal import JournalRow, repair_journal
from cellsense_live.store.manifest import Manifest

POLL_INTERVAL_S = 0.1


def analyze_run(
    run_directory: Path,
    workers: WorkerPool,
    *,
    progress: ProgressCallback = ignore_progress,
    tracks_only: bool = False,
) -> None:
    """Bring the results of a run up to date, and keep them so while it is being recorded.

    Parameters
    ----------
    run_directory
        The run. Results from other settings or detector weights are redone from frame 0.
    workers
        Runs the positions in parallel. The loop ends when `workers.stopping` is set.
    progress
        Called with a label, a done count and a total count.
    tracks_only
        If True, no snapshots are made.
    """
    repair_journal(run_directory)  # records estimated times before the results copy them
    with open_session(run_directory, workers, progress) as session:
        frames = FrameScheduler(session, process_frames)
        snapshots = SnapshotScheduler(session, compute_snapshot)
        while not workers.stopping.is_set():
            # Read before the rows: once the state is inactive, the rows are complete.
            state = session.run.journal.read_state()
            had_frames = frames.process_pending(state)
            at_rest = not had_frames and (state.state == "paused" or not state.active)
            had_snapshot = not tracks_only and snapshots.process_next(at_rest=at_rest)
            if had_frames or had_snapshot:
                continue
            if not state.active:
                frames.raise_final_alerts()
                return
            workers.stopping.wait(POLL_INTERVAL_S)


def process_frames(
    run_directory: Path,
    manifest: Manifest,
    rows: Sequence[JournalRow],
    checkpoint: PositionCheckpoint,
) -> FrameBatch:
    """Run the per-frame stages on consecutive journal `rows` of one position.

    This writes nothing, so it can run on a cluster and be repeated.
    """
    detection = DetectionStage(run_directory, manifest, rows, checkpoint.tracking)
    tracker_keys = checkpoint.tracking.keys() - detection.checkpoint.keys()
    linking = LinkingStage(manifest, {key: checkpoint.tracking[key] for key in tracker_keys})
    cell_stages = CellStageGroup(manifest, checkpoint.cell_stages)
    frames, stage_outputs = [], []
    for row in rows:
        detected = detection.advance(row)
        if detected is None:
            frames.append(record_gap(row))
            continue
        tracked = linking.advance(detected)
        frame = measure_frame(detected, tracked, manifest.pixel_size_um)
        frames.append(frame)
        if tracked is not None:
            cells = CellFrame(*frame, detected.image, detected.detections, tracked.detection_index)
            stage_outputs += cell_stages.advance(cells)
    tracking = detection.checkpoint | linking.checkpoint
    return FrameBatch(frames, stage_outputs, PositionCheckpoint(tracking, cell_stages.checkpoint))


def compute_snapshot(snapshot: SnapshotInput) -> PlateSnapshot:
    """Run the snapshot stages on the tracks of all positions up to `snapshot.frame`."""

    def analyze_position(position: int) -> DescribedPosition:
        clustered = cluster_position(snapshot, position)
        return describe_position(snapshot, clustered)

    position_count = len(snapshot.annotations.positions)
    positions = snapshot.session.workers.map(analyze_position, range(position_count))
    prediction = predict_plate(snapshot, positions)
    comparison = compare_plate(snapshot, positions)
    return build_plate_snapshot(snapshot, positions, prediction, comparison)
