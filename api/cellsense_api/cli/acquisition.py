"""The `check`, `run` and `resume` commands."""

import signal
import time
from pathlib import Path
from threading import Event

from cellsense_api.cli.console import (
    format_duration,
    print_message,
    print_table,
    print_warning,
    show_progress,
)
from cellsense_api.cli.summary import print_run_summary
from cellsense_api.run_supervisor import RunSupervisor
from cellsense_hardware.acquisition import run_control
from cellsense_hardware.plan.messages import make_problem_error
from cellsense_hardware.plan.schema import read_plan
from cellsense_hardware.plan.validation import PlanReport, check_plan_file, resolve_and_check_plan
from cellsense_live.core.errors import CellSenseError
from cellsense_live.store.journal import JournalReader, repair_journal
from cellsense_live.store.manifest import read_manifest
from cellsense_live.webhook import GROUPING_WINDOW_S

_POLL_INTERVAL_S = 0.2
_STOP_POLL_INTERVAL_S = 0.05


def check_plan(
    plan_path: Path, run_directory: Path | None, dry_run_directory: Path | None = None
) -> None:
    """Validate the plan at `plan_path` for a run in `run_directory`, and print its estimates.

    With `dry_run_directory`, also take one time point, and write its pictures there.

    Raises
    ------
    CellSenseError
        Listing every problem, if the plan cannot be run.
    """
    report = check_plan_file(plan_path, run_directory)
    if not report.ok:
        raise CellSenseError("\n- ".join([f"{plan_path.name} cannot be run:", *report.problems]))
    _print_plan_report(report)
    if dry_run_directory is not None:
        _print_dry_run(plan_path, run_directory, dry_run_directory)
    print_message("The plan is ready to run.")


def run_plan(plan_path: Path, run_directory: Path) -> None:
    """Create a run in `run_directory` from the plan at `plan_path`, then acquire and analyse it."""
    _print_plan_report(run_control.create_run(read_plan(plan_path), run_directory))
    _acquire_and_analyze(run_directory)


def resume_run(run_directory: Path) -> None:
    """Complete the acquisition or import of the run in `run_directory`, and its analysis."""
    if read_manifest(run_directory).origin == "microscope":
        repair_journal(run_directory)
        _acquire_and_analyze(run_directory)
        return
    # Deferred: `check` and `run` need no analysis library in this process.
    from cellsense_live.analysis.worker_pool import WorkerPool
    from cellsense_live.ingest.analyze import finish_analysis

    with WorkerPool() as worker_pool, show_progress() as progress:
        finish_analysis(run_directory, worker_pool, progress=progress, warn=print_warning)
    print_run_summary(run_directory)


def stop_acquisition(run_directory: Path) -> None:
    """Stop the acquisition of `run_directory` if it is active, and wait until it has ended."""
    journal = JournalReader(run_directory)
    if journal.read_state().active:
        run_control.request_state(run_directory, "stop")
    while journal.read_state().active:
        time.sleep(_STOP_POLL_INTERVAL_S)


def _print_dry_run(plan_path: Path, run_directory: Path | None, output_directory: Path) -> None:
    from cellsense_hardware.acquisition.dry_run import perform_dry_run  # imports the detector

    if run_directory and output_directory.resolve().is_relative_to(run_directory.resolve()):
        raise CellSenseError("--dry-run is inside --out, which must stay empty. Choose another.")
    plan_report, resolved_plan = resolve_and_check_plan(read_plan(plan_path), run_directory)
    if resolved_plan is None:
        raise make_problem_error(plan_path.name, list(plan_report.problems))
    data_directory = run_directory.resolve().parent if run_directory else Path.cwd()
    report = perform_dry_run(resolved_plan, output_directory, data_directory)
    print_table(["position", "cells"], report.cell_counts.items())
    print_message(f"One time point took {report.cycle_s:.3g} s. Pictures: {output_directory}")
    for note in report.notes:
        print_warning(note)
    if report.problems:
        raise make_problem_error("The dry run", report.problems)


def _print_plan_report(report: PlanReport) -> None:
    print_message(
        f"{report.frames} frames at {len(report.positions)} position(s) over "
        f"{format_duration(report.duration_s)}, with {format_duration(report.light_s)} of light "
        f"on each position and about {report.disk_bytes / 1e9:.2g} GB of disk."
    )
    for note in report.notes:
        print_warning(note)


def _acquire_and_analyze(run_directory: Path) -> None:
    """Supervise a run to its end. SIGINT and SIGTERM stop acquisition in a resumable state."""
    journal, supervisor = JournalReader(run_directory), RunSupervisor(run_directory)
    interrupted = Event()
    previous_handlers = {
        signal_number: signal.signal(signal_number, lambda *_: interrupted.set())
        for signal_number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        if journal.read_state().state != "completed":
            run_control.request_state(run_directory, "resume")
        _poll_until_finished(supervisor, interrupted)
        if interrupted.is_set() and journal.read_state().active:
            print_warning("Stopping the microscope.")
            stop_acquisition(run_directory)
    finally:
        supervisor.close(terminate_analysis=interrupted.is_set())
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
    run_state = journal.read_state()
    resume_hint = f'Resume with: cellsense resume "{run_directory}"'
    if interrupted.is_set():
        print_warning(f"Stopped. Every frame so far is stored. {resume_hint}")
        raise KeyboardInterrupt
    if supervisor.error_message or run_state.state not in ("completed", "stopped"):
        raise CellSenseError(f"{supervisor.error_message or run_state.reason} {resume_hint}")
    if run_state.reason:
        print_warning(run_state.reason)
    print_run_summary(run_directory)


def _poll_until_finished(supervisor: RunSupervisor, interrupted: Event) -> None:
    """Poll `supervisor`, and print progress and new alerts, until no work remains."""
    journal, results = supervisor.reader.journal, supervisor.reader.results
    position_count = len(supervisor.reader.position_names)
    alert_readers = (journal.read_alerts, results.read_alerts)
    printed_counts = [len(read_alerts()) for read_alerts in alert_readers]
    last_printed_s: dict[str, float] = {}
    has_work = True
    with show_progress() as progress:
        while has_work and not interrupted.is_set():
            has_work = supervisor.poll()
            planned_count = journal.read_state().frames_planned * position_count
            progress("Acquiring frames", sum(journal.count_statuses().values()), planned_count)
            analysed_count = sum(frame + 1 for frame in results.read_last_frames().values())
            progress("Analysing", analysed_count, planned_count)
            for index, read_alerts in enumerate(alert_readers):
                for alert in read_alerts(after=printed_counts[index]):
                    printed_counts[index] += 1
                    age_s = time.monotonic() - last_printed_s.get(alert.message, float("-inf"))
                    if age_s > GROUPING_WINDOW_S:  # repeats would scroll a finding out of view
                        last_printed_s[alert.message] = time.monotonic()
                        prefix = f"{alert.location}: " if alert.location else ""
                        print_warning(prefix + alert.message)
            if has_work:
                time.sleep(_POLL_INTERVAL_S)
