"""The loop of a run: wait for a slot, capture each position, and apply commands in between."""

import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cellsense_hardware.acquisition.frame_writer import BackgroundWriter
from cellsense_hardware.acquisition.heartbeat import Heartbeat
from cellsense_hardware.acquisition.position_capture import PositionCapturer
from cellsense_hardware.acquisition.resume_check import verify_sample
from cellsense_hardware.acquisition.run_commands import read_run_commands
from cellsense_hardware.acquisition.schedule import Schedule
from cellsense_hardware.acquisition.session_record import SESSION_FILE, build_session_record
from cellsense_hardware.clock import RealClock, RunClock, VirtualClock
from cellsense_hardware.devices.driver_client import DeviceError
from cellsense_hardware.devices.microscope import Microscope
from cellsense_hardware.plan.resolved_plan import ResolvedPlan
from cellsense_live.store.journal import STORED, JournalReader, JournalRow, RunState

_POLL_INTERVAL_S = 0.1
_START_DELAY_S = 0.05
_GAP_CAUSES = {
    "missed": "the PC or a device was too slow",
    "interrupted": "the run was interrupted",
}


class Recorder:
    """Records a run, from the first slot that has no row in its journal."""

    def __init__(
        self,
        run_directory: Path,
        resolved_plan: ResolvedPlan,
        microscope: Microscope,
        writer: BackgroundWriter,
    ) -> None:
        self._run_directory, self._resolved_plan = run_directory, resolved_plan
        self._microscope, self._writer = microscope, writer
        self._commands = read_run_commands(run_directory)
        self._end_state: str | None = None
        self._heartbeat = Heartbeat(resolved_plan.plan.alerts.heartbeat)
        self._needs_verification = False

    def request_end(self, state: str) -> None:
        """End the run in `state` after the current image. Safe in a signal handler."""
        self._end_state = state

    def record(self, previous_state: RunState) -> str:
        """Record until the run ends, and return the name of its final state.

        `previous_state` is the run's state before this process started.
        """
        latest_rows = JournalReader(self._run_directory).read_latest_rows()
        next_frames = [
            latest_rows[position].frame + 1 if position in latest_rows else 0
            for position in range(len(self._resolved_plan.sites))
        ]
        self._schedule = Schedule(self._resolved_plan, self._count_planned_frames(), next_frames)
        self._record_session(clock_origin_s=None)
        is_interrupted = bool(latest_rows) and previous_state.state == "interrupted"
        self._needs_verification = is_interrupted and not self._microscope.configuration.virtual
        self._writer.open_stores(self._schedule.frame_count, next_frames)
        try:
            self._open_devices()
        except DeviceError:
            # After a power cut the PC may be back before the camera, and nobody is there to retry.
            if not (is_interrupted and self._schedule.is_real_time):
                raise
        self._writer.flush()
        self._clock = self._start_clock(previous_state, list(latest_rows.values()))
        self._capturer = PositionCapturer(
            self._run_directory, self._resolved_plan, self._microscope, self._writer, self._clock
        )
        self._writer.send_message(
            "run_started",
            f"The run has {'resumed' if latest_rows else 'started'}, with "
            f"{self._schedule.frame_count - self._schedule.frame} time points to take.",
        )
        had_ended = previous_state.state in ("stopped", "completed")
        self._skip_past_slots("stopped" if had_ended else "interrupted")
        while self._wait_for_slot():
            self._capture_time_point()
        self._writer.flush()
        return self._end_state or "completed"

    def _start_clock(self, previous_state: RunState, latest_rows: list[JournalRow]) -> RunClock:
        resolved_plan, now = self._resolved_plan, datetime.now(UTC)
        started = now + timedelta(seconds=_START_DELAY_S)
        if latest_rows and previous_state.started:
            started = previous_state.started
        clock: RunClock
        if resolved_plan.virtual_clock:
            frame = max((row.frame for row in latest_rows), default=0)
            clock = VirtualClock(frame * resolved_plan.interval_s, resolved_plan.plan.clock_speed)
        else:
            # Run time never decreases, even if the wall clock was set back since the last frame.
            elapsed_s = max([(now - started).total_seconds(), *(r.time_s for r in latest_rows)])
            clock = RealClock(elapsed_s)
            self._record_session(clock_origin_s=-clock.get_time_s(monotonic_s=0))
        self._writer.update_state(state="running", started=started)
        return clock

    def _record_session(self, clock_origin_s: float | None) -> None:
        record = build_session_record(self._run_directory, clock_origin_s)
        self._writer.write_file(
            self._run_directory / SESSION_FILE, record.model_dump_json().encode()
        )

    def _wait_for_slot(self) -> bool:
        """Wait until a slot is due. Returns False if the run has ended."""
        published_start_s = None
        while True:
            self._apply_commands()
            if self._end_state is None:
                self._skip_past_slots("missed")
            if self._end_state is not None or self._schedule.is_done:
                return False
            start_s = self._schedule.start_s
            wait_s = self._clock.advance_towards(start_s)
            if wait_s <= 0:
                return True
            is_real_wait = wait_s > _POLL_INTERVAL_S and not self._resolved_plan.virtual_clock
            if is_real_wait and published_start_s != start_s:
                published_start_s = start_s
                self._writer.update_state(next_slot=self._clock.get_datetime(start_s))
            self._writer.poll()
            time.sleep(min(wait_s, _POLL_INTERVAL_S))

    def _capture_time_point(self) -> None:
        schedule, get_time_s = self._schedule, self._clock.get_time_s
        frame = schedule.frame
        self._writer.check_disk_space(
            JournalRow(0, frame, get_time_s()), schedule.frame_count - frame
        )
        pending_positions, deadline_s = schedule.begin_time_point(get_time_s()), schedule.deadline_s
        if self._needs_verification and not self._verify_sample():
            self._record_gaps(
                schedule.skip_positions(pending_positions, "device_lost", get_time_s())
            )
            self._recover_devices(has_stored_frame=False)
            return
        statuses: list[str] = []
        while pending_positions and not self._poll_for_pause_or_end():
            if statuses and (statuses[-1] == "device_lost" or get_time_s() > deadline_s):
                status = "device_lost" if statuses[-1] == "device_lost" else "missed"
                self._record_gaps(schedule.skip_positions(pending_positions, status, get_time_s()))
                break
            row = schedule.pop_slot(pending_positions.pop(0), get_time_s())
            statuses.append(self._capturer.capture_slot(row, deadline_s))
        if statuses and not schedule.is_done and self._resolved_plan.plan.replay is None:
            self._recover_devices(has_stored_frame=STORED in statuses)

    def _verify_sample(self) -> bool:
        """Return False if a device fault defers the check. A changed sample ends the run."""
        now_s = self._clock.get_time_s()
        try:
            verify_sample(self._run_directory, self._resolved_plan, self._microscope, now_s)
        except DeviceError as error:
            row = JournalRow(0, self._schedule.frame, now_s)
            message = f"The sample could not be checked: {str(error).rstrip('.')}."
            self._writer.raise_alert("device_fault", message, row, whole_run=True)
            return False
        self._needs_verification = False
        return True

    def _recover_devices(self, *, has_stored_frame: bool) -> None:
        """Reload between time points: a stuck shutter or a failing camera then often works."""
        if self._microscope.is_open and (not has_stored_frame or self._microscope.light_may_be_on):
            self._microscope.reset_driver()
        with suppress(DeviceError):  # the next capture tries again, and reports the error
            self._open_devices()

    def _open_devices(self) -> None:
        if not self._microscope.configuration.virtual:
            self._microscope.launch_standby_driver()
        self._microscope.open()

    def _poll_for_pause_or_end(self) -> bool:
        """Read the commands, and return True if no further image is to be taken now."""
        self._heartbeat.send_if_due()
        self._commands = read_run_commands(self._run_directory, self._commands)
        if self._commands.requested_state == "stop":
            self._end_state = self._end_state or "stopped"
        return self._end_state is not None or self._commands.requested_state == "pause"

    def _apply_commands(self) -> None:
        """Apply an extension, and block for as long as the run is paused."""
        schedule, is_paused = self._schedule, False
        while True:
            is_halted = self._poll_for_pause_or_end()
            if self._count_planned_frames() > schedule.frame_count:
                schedule.frame_count = self._count_planned_frames()
                self._writer.extend_time_axes(schedule.frame_count)
            if is_paused:
                now_s = self._clock.get_time_s()
                self._writer.add_gaps(schedule.skip_past_slots(now_s, "paused", tolerance_s=0))
            if not is_halted or self._end_state is not None or schedule.is_done:
                break
            if not is_paused:
                is_paused = True
                self._writer.update_state(state="paused", next_slot=None)
            time.sleep(_POLL_INTERVAL_S)
        if is_paused and not is_halted:
            self._writer.update_state(state="running")

    def _skip_past_slots(self, status: str) -> None:
        self._record_gaps(self._schedule.skip_past_slots(self._clock.get_time_s(), status))

    def _record_gaps(self, rows: list[JournalRow]) -> None:
        self._writer.add_gaps(rows)
        if rows and rows[0].status in _GAP_CAUSES:
            message = f"{len(rows)} frames were not taken, as {_GAP_CAUSES[rows[0].status]}."
            self._writer.raise_alert("missed_slots", message, rows[0], whole_run=True)

    def _count_planned_frames(self) -> int:
        return self._resolved_plan.frames + self._commands.extra_frames
