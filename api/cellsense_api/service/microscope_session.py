"""The service's use of a microscope before a run: previews, plan checks and starting a run."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from cellsense_api.service.data_directory import DataDirectory
from cellsense_hardware.acquisition import run_control
from cellsense_hardware.devices.configuration import load_configuration
from cellsense_hardware.devices.settings import StagePosition
from cellsense_hardware.plan.schema import Plan
from cellsense_hardware.plan.validation import PlanReport, check_plan
from cellsense_live.core.errors import CellSenseError

if TYPE_CHECKING:
    from cellsense_hardware.acquisition.preview import MicroscopePreview

_LOCK_TIMEOUT_S = 20.0


class MicroscopeSession:
    """Serialises the requests that use a microscope, which only one process can open at a time.

    Parameters
    ----------
    data_directory
        Resolves the names of microscopes, and those in a plan.
    """

    def __init__(self, data_directory: DataDirectory) -> None:
        self._data_directory = data_directory
        self._lock = threading.RLock()
        self._previews: dict[str, MicroscopePreview] = {}
        self._virtual_stage_positions: dict[str, StagePosition] = {}

    @contextmanager
    def open_preview(self, microscope_name: str) -> Iterator["MicroscopePreview"]:
        """Yield a preview of `microscope_name` for exclusive use. It stays open afterwards."""
        from cellsense_hardware.acquisition.preview import MicroscopePreview  # slow to import

        microscope = self._data_directory.resolve_microscope(microscope_name)
        with self._acquire_lock():
            if microscope not in self._previews:
                self.close_preview()  # two configurations may describe the same devices
                self._previews[microscope] = MicroscopePreview(
                    microscope, data_directory=self._data_directory.path
                )
            preview = self._previews[microscope]
            # A virtual stage returns to its origin whenever it is opened. A real one is not moved.
            if stage_position := self._virtual_stage_positions.get(microscope):
                preview.move_stage(**stage_position.model_dump())
            yield preview
            if load_configuration(microscope).virtual:
                self._virtual_stage_positions[microscope] = preview.get_position()

    def close_preview(self) -> None:
        """Close the open preview, if any, so that other processes can open its microscope."""
        with self._lock:
            while self._previews:
                self._previews.popitem()[1].close()

    @contextmanager
    def suspend_previews(self) -> Iterator[None]:
        """Close the preview, and block other requests while another process opens the devices."""
        with self._acquire_lock():
            self.close_preview()
            yield

    def check_plan(self, plan: Plan, run_directory: Path) -> PlanReport:
        """Validate `plan`, whose files are listed names, for a run in `run_directory`."""
        plan = self._resolve_names(plan)
        with self.suspend_previews():
            return check_plan(plan, run_directory)

    def start_run(self, plan: Plan, run_directory: Path) -> None:
        """Create a run of `plan`, whose files are listed names, and start its acquisition."""
        plan = self._resolve_names(plan)
        with self.suspend_previews():
            run_control.create_run(plan, run_directory)
            run_control.start_acquisition(run_directory)

    def _resolve_names(self, plan: Plan) -> Plan:
        """Return `plan` with each listed name replaced by its path in the data directory."""
        data_directory = self._data_directory
        paths = {name: data_directory.resolve_run(name) for name in plan.control_runs}
        if plan.model:
            paths[plan.model] = data_directory.resolve_model(plan.model)
        for name in (plan.plate_map, plan.replay and plan.replay.video):
            if name:
                paths[name] = data_directory.resolve_file(name)
        microscope = data_directory.resolve_microscope(plan.microscope)
        plan = plan.map_paths(lambda name: str(paths[name]))
        return plan.model_copy(update={"microscope": microscope})

    @contextmanager
    def _acquire_lock(self) -> Iterator[None]:
        if not self._lock.acquire(timeout=_LOCK_TIMEOUT_S):
            raise CellSenseError(
                f"Another request held the microscope for over {_LOCK_TIMEOUT_S:g} s. Try again."
            )
        try:
            yield
        finally:
            self._lock.release()
