"""One position in one slot: move, focus and expose, with retries, within the light limit."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from pydantic import TypeAdapter

from cellsense_hardware.acquisition.autofocus import FocusState, measure_contrast, search_focus
from cellsense_hardware.clock import RunClock, get_monotonic_s
from cellsense_hardware.devices.driver_client import DeviceError
from cellsense_hardware.devices.microscope import SHUTTER_STUCK_MESSAGE, Microscope
from cellsense_hardware.devices.settings import StagePosition
from cellsense_hardware.plan.resolved_plan import ResolvedPlan
from cellsense_hardware.plan.schema import AutofocusSettings
from cellsense_hardware.virtual.rig_state import CaptureContext
from cellsense_live.core.alerts import AlertKind
from cellsense_live.core.arrays import Image
from cellsense_live.store.journal import STORED, JournalRow

MAX_CAPTURE_ATTEMPTS = 3

_MAX_Z_ERROR_UM = 2.0  # a larger error, up to the tolerance of a move, raises an alert
_FOCUS_FILE = "focus.json"
_FOCUS_STATES = TypeAdapter(dict[str, FocusState])


class CaptureSink(Protocol):
    """Receives what a capture produces. `BackgroundWriter` documents the methods."""

    def store_frame(self, row: JournalRow, image: Image) -> None: ...

    def add_gaps(self, rows: list[JournalRow]) -> None: ...

    def write_file(self, path: Path, content: bytes) -> None: ...

    def raise_alert(
        self, kind: AlertKind, message: str, row: JournalRow, *, whole_run: bool = False
    ) -> None: ...


@dataclass
class _SlotProgress:
    """What the attempts at one slot have done so far."""

    row: JournalRow  # as scheduled
    failure_status: str = "device_lost"  # the row's status if the current step fails
    light_s: float = 0.0
    time_s: float = 0.0  # of the last exposure
    has_searched_focus: bool = False


class PositionCapturer:
    """Takes the frames that the schedule asks for, and keeps each position's focus state."""

    def __init__(
        self,
        run_directory: Path,
        resolved_plan: ResolvedPlan,
        microscope: Microscope,
        writer: CaptureSink,
        clock: RunClock,
    ) -> None:
        self._plan, self._sites = resolved_plan.plan, resolved_plan.sites
        self._microscope, self._settings = microscope, microscope.settings
        self._writer, self._clock = writer, clock
        self._focus_path = run_directory / _FOCUS_FILE
        self._focus_states: dict[str, FocusState] = {}
        self._is_focus_locked = False
        if self._focus_path.is_file():
            self._focus_states = _FOCUS_STATES.validate_json(self._focus_path.read_bytes())

    def capture_slot(self, row: JournalRow, deadline_s: float) -> str:
        """Store one frame, or record why there is none.

        Parameters
        ----------
        row
            The slot, with the run time at which it is due.
        deadline_s
            A run time. No retry is made that, failing as slowly again, would end after it.

        Returns
        -------
        str
            The status of the slot's row.
        """
        progress = _SlotProgress(row)
        for _ in range(MAX_CAPTURE_ATTEMPTS):
            attempt_started_s = get_monotonic_s()
            try:
                stage_position, image = self._attempt_capture(progress)
            except DeviceError as error:
                self._report_failure(progress, error)
                attempt_s = get_monotonic_s() - attempt_started_s
                if (
                    self._clock.get_time_s() + attempt_s > deadline_s
                    or progress.failure_status == "device_lost"
                    or not self._has_light_for_retry(progress)
                ):
                    break
            else:
                row = row._replace(time_s=progress.time_s, light_s=progress.light_s)
                self._writer.store_frame(row._replace(**stage_position.model_dump()), image)
                return STORED
        gap = row._replace(status=progress.failure_status, light_s=progress.light_s)
        self._writer.add_gaps([gap])
        return gap.status

    def _attempt_capture(self, progress: _SlotProgress) -> tuple[StagePosition, Image]:
        site = self._sites[progress.row.position]
        progress.failure_status = "device_lost"
        self._microscope.open()
        progress.failure_status = "move_failed"
        target, focus = site.stage_position, self._focus_states.get(site.position.name)
        if focus:
            target = target.model_copy(update={"z_um": focus.z_um})
        if self._settings.hardware_focus is not None:
            stage_position = self._move_with_hardware_focus(progress.row, target)
        else:
            stage_position = self._microscope.move_stage(target)
            self._check_z_error(progress.row, target, stage_position)
        autofocus = self._plan.autofocus
        if autofocus and not progress.has_searched_focus:
            # Positions are staggered, so that no time point is much longer than the others.
            is_due = (progress.row.frame + progress.row.position) % autofocus.every == 0
            if is_due or focus is None:
                progress.has_searched_focus = True  # a failed search must not cost the frame too
                focus = focus or FocusState(z_um=stage_position.z_um or 0.0)
                stage_position = self._run_software_focus(progress, focus, autofocus)
        progress.failure_status = "snap_failed"
        return stage_position, self._snap_image(progress)

    def _snap_image(self, progress: _SlotProgress) -> Image:
        row = progress.row
        context = CaptureContext(row.position, row.frame, self._clock.get_time_s())
        result = self._microscope.snap_image(context, self._settings.max_light_s - progress.light_s)
        progress.light_s += result.light_s
        if self._sites[row.position].times_s is None:
            progress.time_s = self._clock.get_time_s(result.started_monotonic_s)
        else:  # a replay keeps its video's timestamps
            progress.time_s = row.time_s
        if result.image is None:
            raise DeviceError(result.error)
        self._check_shutter(row)
        return result.image

    def _has_light_for_retry(self, progress: _SlotProgress) -> bool:
        settings = self._settings
        remaining_s = settings.max_light_s - settings.rescue_reserve_s - progress.light_s
        return not progress.light_s or settings.light_s <= remaining_s

    def _check_z_error(self, row: JournalRow, target: StagePosition, actual: StagePosition) -> None:
        if target.z_um is None or actual.z_um is None:
            return
        if (error_um := abs(actual.z_um - target.z_um)) > _MAX_Z_ERROR_UM:
            message = f"The focus drive stopped {error_um:.1f} µm from its target."
            self._writer.raise_alert("lost_focus", message, row)

    def _move_with_hardware_focus(self, row: JournalRow, target: StagePosition) -> StagePosition:
        """Move and focus. The next visit starts from the z that is found, not the plan's."""
        site, microscope = self._sites[row.position], self._microscope
        hardware_focus = self._settings.hardware_focus
        assert hardware_focus is not None
        # At a single position, a move in z would only undo the correction of the hold.
        keeps_z = self._is_focus_locked and hardware_focus.is_continuous and len(self._sites) == 1
        self._is_focus_locked = False
        moved = microscope.move_stage(
            target.model_copy(update={"z_um": None}) if keeps_z else target
        )
        try:
            offset = hardware_focus.offset if site.focus_offset is None else site.focus_offset
            error_message = microscope.run_hardware_focus(offset)
            position = microscope.get_position()
        except DeviceError as error:
            error_message, position = str(error), microscope.move_stage(moved)
        if error_message is not None:
            message = f"The autofocus failed: {error_message.rstrip('.')}."
            self._writer.raise_alert("lost_focus", message, row)
            return position
        self._is_focus_locked = True
        if target.z_um is not None and position.z_um is not None:
            self._store_focus(site.position.name, FocusState(z_um=position.z_um))
        return position

    def _store_focus(self, position_name: str, focus: FocusState) -> None:
        if self._focus_states.get(position_name) != focus or not self._focus_path.exists():
            self._focus_states[position_name] = focus
            self._writer.write_file(self._focus_path, _FOCUS_STATES.dump_json(self._focus_states))

    def _run_software_focus(
        self, progress: _SlotProgress, previous: FocusState, autofocus: AutofocusSettings
    ) -> StagePosition:
        def measure_plane(z_um: float) -> float:
            # Light must remain for this image and for the frame itself.
            if progress.light_s + 2 * self._settings.light_s > self._settings.max_light_s:
                raise DeviceError("the autofocus has reached `light.max_s`")
            self._microscope.move_stage(StagePosition(z_um=z_um))
            return measure_contrast(self._snap_image(progress), self._plan.pixel_size_um or 1.0)

        position_name = self._sites[progress.row.position].position.name
        self._focus_states[position_name] = previous
        focus = search_focus(previous, autofocus, measure_plane)
        if focus.misses:
            message = "The autofocus found no focus within its range and z limits, so z is kept."
            self._writer.raise_alert("lost_focus", message, progress.row)
        self._store_focus(position_name, focus)
        return self._microscope.move_stage(StagePosition(z_um=focus.z_um))

    def _report_failure(self, progress: _SlotProgress, error: DeviceError) -> None:
        is_lost = progress.failure_status == "device_lost"
        step = "A stage move" if progress.failure_status == "move_failed" else "An image"
        message = str(error) if is_lost else f"{step} failed: {str(error).rstrip('.')}."
        self._writer.raise_alert("device_fault", message, progress.row, whole_run=is_lost)
        self._check_shutter(progress.row)

    def _check_shutter(self, row: JournalRow) -> None:
        if self._microscope.light_may_be_on:
            self._writer.raise_alert("light_not_off", SHUTTER_STUCK_MESSAGE, row, whole_run=True)
