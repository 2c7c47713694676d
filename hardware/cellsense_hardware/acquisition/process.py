"""The acquisition process: it locks a run and its microscope, records, and stores the outcome."""

import logging
import signal
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

from cellsense_hardware.acquisition.frame_writer import BackgroundWriter
from cellsense_hardware.acquisition.recorder import Recorder
from cellsense_hardware.acquisition.run_commands import read_run_commands, update_run_commands
from cellsense_hardware.acquisition.run_control import STARTED_MESSAGE
from cellsense_hardware.devices.driver_client import DeviceError
from cellsense_hardware.devices.microscope import SHUTTER_STUCK_MESSAGE, Microscope
from cellsense_hardware.plan.resolved_plan import read_resolved_plan
from cellsense_hardware.processes import detach_stdout, raise_process_priority
from cellsense_live.core.errors import CellSenseError
from cellsense_live.store.journal import STORED, JournalReader, JournalWriter, RunState
from cellsense_live.store.manifest import read_manifest

CORE_LOG = "micro-manager.log"

_logger = logging.getLogger(__name__)


def acquire_run(run_directory: Path, parent_pipe: BinaryIO) -> None:
    """Record a run. `parent_pipe` gets `STARTED_MESSAGE` once run and microscope are locked."""
    resolved_plan, manifest = read_resolved_plan(run_directory), read_manifest(run_directory)
    previous_state = JournalReader(run_directory).read_state()
    with ExitStack() as resources:
        journal = resources.enter_context(JournalWriter(run_directory))
        microscope = resources.enter_context(
            Microscope(
                resolved_plan.device_settings,
                run_directory.parent,
                sys.stderr.buffer,
                core_log_path=run_directory / CORE_LOG,
                require_settings=True,
            )
        )
        microscope.light_may_be_on = previous_state.state in ("interrupted", "failed")
        if previous_state.state != "interrupted":  # a crash does not undo a pause or stop
            update_run_commands(run_directory, "resume")
        writer = BackgroundWriter(run_directory, journal, manifest, resolved_plan.frame_bytes)
        recorder = Recorder(run_directory, resolved_plan, microscope, writer)
        signal.signal(signal.SIGINT, lambda *_: recorder.request_end("stopped"))
        signal.signal(signal.SIGTERM, lambda *_: recorder.request_end("interrupted"))
        frame_count = resolved_plan.frames + read_run_commands(run_directory).extra_frames
        journal.update_state(state="starting", reason=None, frames_planned=frame_count)
        with suppress(OSError), parent_pipe:
            parent_pipe.write(STARTED_MESSAGE)
        if not microscope.configuration.virtual:
            from wakepy import keep  # slow to import, and a virtual run may let the PC sleep

            resources.enter_context(keep.running(on_fail="warn"))
        state, reason = _record_run(run_directory, recorder, previous_state)
        if state != "interrupted":  # an unattended resume needs the devices as they are
            try:
                microscope.apply_shutdown_preset()
            except DeviceError as error:
                reason = f"{reason or ''} The Shutdown preset failed: {error}".strip()
        microscope.close()
        if microscope.light_may_be_on:
            state, reason = "failed", f"{reason or ''} {SHUTTER_STUCK_MESSAGE}".strip()
        _logger.info("The run is %s. %s", state, reason or "")
        writer.close(state, reason)


def _record_run(
    run_directory: Path, recorder: Recorder, previous_state: RunState
) -> tuple[str, str | None]:
    """Return the final state and its reason."""
    try:
        state = recorder.record(previous_state)
    except CellSenseError as error:
        return "failed", str(error)
    except Exception as error:
        _logger.exception("Acquisition failed.")
        return "failed", f"Acquisition failed: {error}. Resume the run to continue."
    if state != "completed":
        return state, "The system ended the recording." if state == "interrupted" else None
    gap_counts = JournalReader(run_directory).count_statuses()
    stored_count = gap_counts.pop(STORED, 0)
    if not gap_counts:
        return state, None
    causes = ", ".join(f"{count} {status}" for status, count in gap_counts.items())
    gap_count = sum(gap_counts.values())
    reason = f"{gap_count} of {gap_count + stored_count} frames are missing: {causes}."
    return state if stored_count else "failed", reason


def main() -> None:
    parent_pipe = detach_stdout()
    raise_process_priority()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    try:
        acquire_run(Path(sys.argv[1]), parent_pipe)
    except CellSenseError as error:
        if parent_pipe.closed:
            raise
        with parent_pipe:
            parent_pipe.write(str(error).encode())
        sys.exit(1)


if __name__ == "__main__":
    main()
