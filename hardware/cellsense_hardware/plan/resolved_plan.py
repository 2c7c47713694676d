"""`acquisition.json`: a plan that is checked and fully resolved, so that a resume repeats it."""

import json
from pathlib import Path

from pydantic import Field

from cellsense_hardware.devices.settings import (
    DEFAULT_SETTLE_MS,
    DeviceSettings,
    HardwareFocus,
    HardwareRecord,
    Optics,
    StageMotion,
    StagePosition,
)
from cellsense_hardware.plan.schema import Plan
from cellsense_hardware.virtual.rig_state import DishPlacement, ReplaySource, VirtualSample
from cellsense_live.core.atomic_write import write_atomically
from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.layout import Position
from cellsense_live.core.migration import FORMAT_VERSION, migrate_document
from cellsense_live.store.journal_records import RESOLVED_PLAN_FILE

MAX_FRAMES = 100_000
MAX_POSITIONS = 5_000
DISK_MARGIN_BYTES = 64_000_000
"""Left free on the disk, for the journal and the results."""


class ImagingSite(HardwareRecord):
    """A position and its stage coordinates. An alias is a stored key."""

    position: Position
    stage_position: StagePosition = Field(default=StagePosition(), alias="place")
    times_s: tuple[float, ...] | None = None  # a replay's own timestamps
    focus_offset: float | None = None  # of the hardware autofocus


class ResolvedPlan(HardwareRecord):
    """A plan with its sites and timing. `DeviceSettings` describes the fields that it shares."""

    format_version: int = FORMAT_VERSION
    plan: Plan
    preset: tuple[str, str] | None = None
    shutter: str | None = None
    extra_shutters: tuple[str, ...] = ()
    optics: Optics | None = None  # when the run was created
    stage_settle_s: float = 0.0
    exposure_ms: float | None = None
    settle_s: float = DEFAULT_SETTLE_MS / 1000
    hardware_focus: HardwareFocus | None = None
    virtual_clock: bool = False
    interval_s: float = 60.0  # 0 takes each time point as soon as the last is done
    frames: int = 361  # slots for each position
    sites: tuple[ImagingSite, ...] = ()
    frame_bytes: int = 0  # of one raw frame

    @property
    def is_real_time(self) -> bool:
        """Whether slots pass with the wall clock, and so can be missed."""
        return bool(self.interval_s) and not self.virtual_clock

    @property
    def device_settings(self) -> DeviceSettings:
        """What the devices need of this plan."""
        plan = self.plan
        dishes = tuple(
            DishPlacement(
                **site.stage_position.model_dump(exclude_none=True), dose=site.position.dose or 0.0
            )
            for site in self.sites
        )
        return DeviceSettings(
            microscope=plan.microscope,
            timeout_s=plan.device_timeout_s,
            max_light_s=plan.light.max_s,
            preset=self.preset,
            shutter=self.shutter,
            extra_shutters=self.extra_shutters,
            kept_open_shutters=plan.light.keep_open,
            exposure_ms=self.exposure_ms,
            binning=plan.camera.binning,
            roi_px=plan.camera.roi_px,
            expected_optics=self.optics,
            stage=StageMotion(self.stage_settle_s, **plan.stage.model_dump(exclude={"settle_ms"})),
            settle_s=self.settle_s,
            hardware_focus=self.hardware_focus,
            virtual_clock=self.virtual_clock,
            virtual_sample=VirtualSample(
                pixel_size_um=plan.pixel_size_um,
                dosed_at_s=plan.dosed_at_s,
                simulator_keys=plan.simulator,
                dishes=dishes,
                replay=ReplaySource(**plan.replay.model_dump()) if plan.replay else None,
            ),
        )


def write_resolved_plan(run_directory: Path, resolved_plan: ResolvedPlan) -> None:
    """Store `resolved_plan` in a run."""
    text = resolved_plan.model_dump_json(indent=1, by_alias=True)
    write_atomically(run_directory / RESOLVED_PLAN_FILE, [text.encode()])


def read_resolved_plan(run_directory: Path) -> ResolvedPlan:
    """Read the resolved plan of an acquired run, of any released format."""
    path = run_directory / RESOLVED_PLAN_FILE
    try:
        document = migrate_document(json.loads(path.read_bytes()), {}, path)
        return ResolvedPlan.model_validate(document)
    except FileNotFoundError:
        raise CellSenseError(
            f"{run_directory} holds no {RESOLVED_PLAN_FILE}, so no microscope can continue it. "
            "Give a directory made by `cellsense run`."
        ) from None
    except (OSError, ValueError) as error:
        raise CellSenseError(f"{path} is damaged. Restore it from a backup.") from error
