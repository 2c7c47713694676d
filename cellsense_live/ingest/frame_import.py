"""Import of video frames into a run, through the same store and journal as acquisition."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import count
from pathlib import Path
from threading import Lock

import numpy as np

from cellsense_live.analysis.worker_pool import WorkerPool
from cellsense_live.core.arrays import Image
from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.progress import ProgressCallback
from cellsense_live.detect.masks import cells_from_labels
from cellsense_live.ingest.run_creation import WarningHandler
from cellsense_live.runs.images import open_video_input
from cellsense_live.sources.stack import UnreadableFrameError
from cellsense_live.store.frames import PIXEL_TYPES, FrameHeader, FrameWriter, read_frame_header
from cellsense_live.store.inputs import MASKS_DIRECTORY, RunInputs, read_inputs
from cellsense_live.store.journal import (
    STORED,
    JournalReader,
    JournalRow,
    JournalWriter,
    repair_journal,
)
from cellsense_live.store.manifest import Manifest, read_manifest

MISSING = "missing"
UNREADABLE = "unreadable"

_MAX_CONCURRENT_WRITES = 3  # writes are I/O-bound


def import_frames(
    run_directory: Path, workers: WorkerPool, *, progress: ProgressCallback, warn: WarningHandler
) -> None:
    """Import the frames that the run's journal does not list yet.

    A stored frame is never read or written again: if its row is lost, only the row is rebuilt.

    Parameters
    ----------
    run_directory : Path
        A run made by `create_run_from_files`.
    workers : WorkerPool
        Executes the work of each position.
    progress : callable
        Called with (task name, completed count, total count).
    warn : callable
        Called once for each position with unreadable frames, which are recorded as gaps.
    """
    run_directory = run_directory.resolve()
    manifest, inputs, journal_reader = (
        read_manifest(run_directory),
        read_inputs(run_directory),
        JournalReader(run_directory),
    )
    repair_journal(run_directory)
    if inputs is None or journal_reader.read_state().state == "completed":
        return
    positions = range(len(inputs.videos))
    try:
        frame_counts = workers.map(
            lambda index: len(
                open_video_input(inputs.videos[index], inputs.options, run_directory)
            ),
            positions,
        )
    except CellSenseError:
        recovered = journal_reader.get_pending_recovery()
        if recovered is None or not recovered.has_all_slots:
            raise
        with JournalWriter(run_directory) as journal:  # the run's own files must do
            journal.update_state(state="completed")
        return
    with JournalWriter(run_directory, recover_rows=False) as journal:
        journal.update_state(state="running", reason=None)
        start_frames = {
            position: row.frame + 1 for position, row in journal_reader.read_latest_rows().items()
        }
        journal.update_state(frames_planned=max(frame_counts))
        progress_counter, journal_lock = count(sum(start_frames.values()) + 1), Lock()

        def import_position(position: int) -> None:
            errors: list[str] = []
            for frames in workers.split_frames(
                range(start_frames.get(position, 0), frame_counts[position])
            ):
                rows, batch_errors = workers.run_task(
                    copy_frames, run_directory, manifest, inputs, position, frames
                )
                errors += batch_errors
                with journal_lock:
                    journal.add_rows(rows)
                    progress(
                        "Reading frames",
                        [next(progress_counter) for _ in rows][-1],
                        sum(frame_counts),
                    )
            if errors:
                remainder = f" So are {len(errors) - 1} more frames." if len(errors) > 1 else ""
                warn(f"{errors[0].rstrip('.')}. It is left as a gap.{remainder}")

        workers.map(import_position, positions)
        journal.update_state(state="completed")


def copy_frames(
    run_directory: Path, manifest: Manifest, inputs: RunInputs, position: int, frames: Sequence[int]
) -> tuple[list[JournalRow], list[str]]:
    """Copy frames of one position, and their masks, into the run's stores.

    Parameters
    ----------
    run_directory : Path
        The run.
    manifest : Manifest
        The run's manifest.
    inputs : RunInputs
        The run's videos and masks.
    position : int
        Index into `manifest.positions`.
    frames : Sequence[int]
        Zero-based frame indices.

    Returns
    -------
    rows : list
        One journal row for each frame, for the caller to commit.
    errors : list of str
        One message for each unreadable frame.
    """
    video = open_video_input(inputs.videos[position], inputs.options, run_directory)
    masks = (
        open_video_input(inputs.masks[position], inputs.options, run_directory, is_mask=True)
        if inputs.masks
        else None
    )
    frame_writer, mask_writer = (
        FrameWriter(
            directory,
            manifest.positions[position].name,
            pixel_size_um=manifest.pixel_size_um,
            interval_s=manifest.interval_s,
            frame_count=len(video),
        )
        for directory in (run_directory, run_directory / MASKS_DIRECTORY)
    )
    rows, errors, pending_writes = [], [], list[Future[None]]()
    try:
        with ThreadPoolExecutor(_MAX_CONCURRENT_WRITES) as executor:
            for frame in frames:
                header = FrameHeader(time_s=video.get_time_s(frame))
                if frame_writer.has_frame(frame):
                    frame_writer.clean_up_write(frame)
                    header = read_frame_header(frame_writer.path, frame) or header
                    rows.append(JournalRow(position, frame, header.time_s))
                    continue
                status = MISSING if frame in video.missing_frames else STORED
                try:
                    if status == STORED and not inputs.linked:
                        image = video.read_frame(frame)
                        if masks:
                            mask_writer.write(frame, _prepare_mask(image, masks.read_frame(frame)))
                        pending_writes.append(
                            executor.submit(
                                frame_writer.write, frame, _convert_to_storable_dtype(image), header
                            )
                        )
                        # Wait for the first write, which creates the store, and bound the number of
                        # frames in memory.
                        pending_writes[
                            max(len(pending_writes) - _MAX_CONCURRENT_WRITES, 0)
                        ].result()
                except UnreadableFrameError as error:
                    status = UNREADABLE
                    errors.append(str(error))
                rows.append(JournalRow(position, frame, header.time_s, status))
        for write in pending_writes:
            write.result()
    except OSError as error:
        raise CellSenseError(
            f"Cannot write to {run_directory}: {error.strerror}. "
            "Free disk space, then run `cellsense resume`."
        ) from error
    return rows, errors


def _convert_to_storable_dtype(image: Image) -> Image:
    return image if image.dtype.name in PIXEL_TYPES else image.astype(np.float64)


def _prepare_mask(image: Image, mask: Image) -> Image:
    if mask.shape != image.shape:
        raise CellSenseError(
            f"The masks have the shape {mask.shape} and the frames {image.shape}. They must match."
        )
    return cells_from_labels(mask).labels.astype(np.float32)  # exact up to 2**24 labels
