"""Creating, starting, pausing, stopping and extending runs. The journal holds their state."""

import math
import shutil
import subprocess
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import yaml

from cellsense_hardware.acquisition.run_commands import (
    RequestedState,
    read_run_commands,
    update_run_commands,
)
from cellsense_hardware.acquisition.session_record import find_original_location
from cellsense_hardware.devices.configuration import load_configuration
from cellsense_hardware.devices.microscope import Microscope
from cellsense_hardware.plan.messages import make_problem_error
from cellsense_hardware.plan.resolved_plan import (
    MAX_FRAMES,
    ResolvedPlan,
    read_resolved_plan,
    write_resolved_plan,
)
from cellsense_hardware.plan.schema import Plan
from cellsense_hardware.plan.validation import PlanReport, build_manifest, resolve_and_check_plan
from cellsense_hardware.processes import launch_module
from cellsense_live.core.atomic_write import write_atomically
from cellsense_live.core.errors import CellSenseError
from cellsense_live.store.journal import JournalReader, JournalWriter
from cellsense_live.store.manifest import MODEL_FILE, create_run_directory, read_manifest

ACQUISITION_LOG = "acquisition.log"
STARTED_MESSAGE = b"started"
"""What the acquisition process sends to its parent instead of an error message."""


def create_run(plan: Plan, run_directory: Path) -> PlanReport:
    """Check a plan and create its run. A plan with problems raises, and leaves no files."""
    report, resolved_plan = resolve_and_check_plan(plan, run_directory)
    if resolved_plan is None:
        raise make_problem_error("The plan", list(report.problems))
    manifest = build_manifest(resolved_plan, report)
    if control_runs := resolved_plan.plan.control_runs:
        from cellsense_live.ingest.options import AnalysisOptions  # slow to import

        manifest = AnalysisOptions(controls=control_runs).apply_to_manifest(manifest, run_directory)
    create_run_directory(run_directory, manifest)
    try:
        _write_plan_files(run_directory, resolved_plan)
    except OSError as error:
        shutil.rmtree(run_directory, ignore_errors=True)
        raise CellSenseError(f"Cannot write to {run_directory}: {error.strerror}.") from None
    return report


def start_acquisition(run_directory: Path) -> subprocess.Popen[bytes]:
    """Start or resume acquisition, and return its process, which outlives this one.

    A run that was interrupted while paused stays paused; `request_state` overrides that.
    """
    read_manifest(run_directory)
    frame_count = _count_planned_frames(run_directory)
    state = JournalReader(run_directory).read_state()
    if state.state == "completed" and state.frames_planned >= frame_count:
        raise CellSenseError(f"{run_directory} is complete. Extend it to take more frames.")
    log_path = run_directory / ACQUISITION_LOG
    try:
        with log_path.open("ab") as log:
            process = launch_module(
                "cellsense_hardware.acquisition.process",
                run_directory.resolve(),
                stdout=subprocess.PIPE,
                stderr=log,
                detached=True,
                single_threaded=True,  # more threads would compete with the one that keeps time
            )
    except OSError as error:
        raise CellSenseError(
            f"Cannot start the run in {run_directory}: {error.strerror}."
        ) from None
    assert process.stdout is not None
    with process.stdout:
        try:
            # Success must not wait for the end of the file: a console host may hold the pipe open.
            reply = process.stdout.read(len(STARTED_MESSAGE))
            if reply != STARTED_MESSAGE:
                reply += process.stdout.read()
        except KeyboardInterrupt:  # it has no frame yet, and nobody would know that it runs
            process.kill()
            raise
    if reply != STARTED_MESSAGE:
        process.wait()
        raise CellSenseError(reply.decode() or f"Acquisition did not start. See {log_path}.")
    return process


def restart_acquisition(run_directory: Path) -> None:
    """Resume an interrupted run that no user asked for. A copy of a run is refused."""
    if original_location := find_original_location(run_directory):
        raise CellSenseError(
            f"{run_directory} is a copy of {original_location}, so it does not start the "
            "microscope by itself. Resume it to continue the run here, or stop it."
        )
    start_acquisition(run_directory)


def request_state(run_directory: Path, requested_state: RequestedState) -> None:
    """Pause, resume or stop a run. The current image is finished first."""
    read_resolved_plan(run_directory)
    state = JournalReader(run_directory).read_state()
    if state.active or state.state == "interrupted":
        update_run_commands(run_directory, requested_state)
    elif requested_state == "pause":
        raise CellSenseError(
            f"{run_directory.name} is {state.state}. Only a running run can be paused."
        )
    if requested_state == "resume" and not state.active:
        start_acquisition(run_directory)
    elif requested_state == "stop" and state.state in ("created", "interrupted"):
        _stop_inactive_run(run_directory)


def extend_run(run_directory: Path, *, frame_count: int) -> int:
    """Add `frame_count` time points on the same grid. An ended run must then be started.

    Returns
    -------
    int
        The number of slots added, which includes those that have passed since the planned end.
    """
    resolved_plan = read_resolved_plan(run_directory)
    max_added_count = MAX_FRAMES - _count_planned_frames(run_directory)
    if resolved_plan.plan.replay is not None:
        raise CellSenseError("A replay ends with its video, and cannot be extended.")
    if not 1 <= frame_count <= max_added_count:
        raise CellSenseError(
            f"A run can be extended by 1 to {max_added_count:,} frames, not {frame_count}."
        )
    added_count = frame_count + _count_slots_since_end(run_directory, resolved_plan)
    added_count = min(added_count, max_added_count)
    change_planned_frames(run_directory, added_count)
    return added_count


def change_planned_frames(run_directory: Path, added_count: int) -> None:
    """Add `added_count` slots to the plan. A negative count reverts `extend_run`."""
    update_run_commands(run_directory, added_frame_count=added_count)
    if JournalReader(run_directory).read_state().state in ("stopped", "failed"):
        # A process that still holds the journal is exiting; the next one records the count.
        with suppress(CellSenseError), JournalWriter(run_directory) as journal:
            journal.update_state(frames_planned=_count_planned_frames(run_directory))


def has_planned_end_passed(run_directory: Path) -> bool:
    """Return True if a resumed run could reach none of its planned slots."""
    resolved_plan = read_resolved_plan(run_directory)
    started = JournalReader(run_directory).read_state().started
    if started is None or not resolved_plan.is_real_time:
        return False
    elapsed_s = (datetime.now(UTC) - started).total_seconds()
    return elapsed_s > (_count_planned_frames(run_directory) - 0.5) * resolved_plan.interval_s


def _count_planned_frames(run_directory: Path) -> int:
    return read_resolved_plan(run_directory).frames + read_run_commands(run_directory).extra_frames


def _count_slots_since_end(run_directory: Path, resolved_plan: ResolvedPlan) -> int:
    """Return how many slots of the grid have passed since the last planned one."""
    state = JournalReader(run_directory).read_state()
    if state.active or state.started is None or not resolved_plan.is_real_time:
        return 0
    elapsed_s = (datetime.now(UTC) - state.started).total_seconds()
    elapsed_slot_count = math.ceil(elapsed_s / resolved_plan.interval_s)
    return max(elapsed_slot_count - _count_planned_frames(run_directory), 0)


def _stop_inactive_run(run_directory: Path) -> None:
    """Stop a run that has no process, so that nothing resumes it, and close its shutter."""
    with JournalWriter(run_directory) as journal:
        if journal.state.state != "created":
            # The microscope may be gone, or have a new owner that has closed the shutter.
            with suppress(CellSenseError):
                settings = read_resolved_plan(run_directory).device_settings
                with Microscope(settings, run_directory.parent) as microscope:
                    microscope.light_may_be_on = True
        journal.update_state(state="stopped", reason=None, next_slot=None)


def _write_plan_files(run_directory: Path, resolved_plan: ResolvedPlan) -> None:
    plan = resolved_plan.plan
    if plan.model is not None:
        write_atomically(run_directory / MODEL_FILE, [Path(plan.model).read_bytes()])
    keys = plan.model_dump(mode="json", exclude_defaults=True)
    plan_text = yaml.safe_dump(keys, sort_keys=False, allow_unicode=True)
    write_atomically(run_directory / "plan.yaml", [plan_text.encode()])
    configuration_text = load_configuration(plan.microscope).text  # a record; never loaded
    write_atomically(run_directory / "microscope.cfg.txt", [configuration_text.encode()])
    write_resolved_plan(run_directory, resolved_plan)
