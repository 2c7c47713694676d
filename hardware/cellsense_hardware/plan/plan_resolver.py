"""Resolves a plan against its microscope, and lists every problem on the way."""

from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from cellsense_hardware.devices.configuration import (
    DISH_CAMERA,
    REPLAY_CAMERA,
    MicroscopeConfiguration,
    load_configuration,
)
from cellsense_hardware.devices.device_info import DeviceInfo
from cellsense_hardware.devices.microscope import Microscope
from cellsense_hardware.devices.settings import (
    DEFAULT_SETTLE_MS,
    DEFAULT_STAGE_SETTLE_MS,
    HardwareFocus,
    StagePosition,
)
from cellsense_hardware.plan.messages import describe_validation_error
from cellsense_hardware.plan.positions import (
    describe_assumed_orientation,
    describe_overlaps,
    expand_sites,
)
from cellsense_hardware.plan.resolved_plan import MAX_FRAMES, ImagingSite, ResolvedPlan
from cellsense_hardware.plan.schema import Plan
from cellsense_hardware.plan.sequence import ParsedSequence, parse_sequence
from cellsense_hardware.plan.treatments import assign_treatments
from cellsense_hardware.virtual.simulator_settings import (
    SIMULATOR_PIXEL_SIZE_UM,
    SimulatorSettings,
    parse_simulator_settings,
)
from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.layout import Position


@dataclass
class PlanResolution:
    """A resolved plan, which is valid only if there are no `problems`, and its microscope."""

    resolved_plan: ResolvedPlan
    configuration: MicroscopeConfiguration | None = None  # None if it cannot be read
    device_info: DeviceInfo | None = None  # None if the devices were not opened
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def plan(self) -> Plan:
        """The plan, with the pixel size once that is known."""
        return self.resolved_plan.plan

    @property
    def camera_library(self) -> str | None:
        """The adapter or Python module of the camera."""
        return self.configuration.camera_library if self.configuration else None

    def update_resolved_plan(self, **changes: object) -> None:
        """Replace the fields of `resolved_plan` that `changes` names."""
        self.resolved_plan = self.resolved_plan.model_copy(update=changes)

    def set_pixel_size(self, pixel_size_um: float | None) -> None:
        """Replace the plan's pixel size."""
        self.update_resolved_plan(
            plan=self.plan.model_copy(update={"pixel_size_um": pixel_size_um})
        )


def resolve_plan(plan: Plan, data_directory: Path) -> PlanResolution:
    """Resolve a plan with absolute paths. `data_directory` is the parent directory of its run."""
    resolution = PlanResolution(ResolvedPlan(plan=plan))
    problems = resolution.problems
    sequence = parse_sequence(plan.sequence, problems)
    try:
        resolution.configuration = load_configuration(plan.microscope)
    except CellSenseError as error:
        problems.append(str(error))
    _resolve_imaging(resolution, sequence)
    can_open = _check_virtual_keys(resolution)
    sites = None
    if resolution.camera_library == REPLAY_CAMERA:
        sites = _resolve_replay(resolution, sequence)
    if resolution.configuration and can_open and sites != []:
        _query_devices(resolution, data_directory)
    _resolve_pixel_size(resolution)
    if sites is None:
        height, width = resolution.device_info.shape_px if resolution.device_info else (1000, 1000)
        pixel_size_um = resolution.plan.pixel_size_um or 1.0
        field_size_um = height * pixel_size_um, width * pixel_size_um
        sites = expand_sites(sequence, field_size_um, problems)
        if resolution.configuration and not resolution.configuration.virtual:
            resolution.notes += describe_overlaps(sites, field_size_um)
            resolution.notes += describe_assumed_orientation(sequence)
    sites = assign_treatments(_fill_working_z(resolution, sites), plan, problems)
    resolution.update_resolved_plan(sites=tuple(_drop_needless_move(resolution, sites)))
    return resolution


def _resolve_imaging(resolution: PlanResolution, sequence: ParsedSequence) -> None:
    plan, channel = resolution.plan, sequence.channel
    exposures_ms = {plan.exposure_ms, channel and channel.exposure} - {None}
    if len(exposures_ms) > 1:
        resolution.problems.append(
            "`exposure_ms` and the channel's `exposure` differ. Keep only one."
        )
    settle_ms = plan.light.settle_ms
    if settle_ms is None:
        settle_ms = 0 if plan.light.manual or plan.microscope == "demo" else DEFAULT_SETTLE_MS
    stage_settle_ms = plan.stage.settle_ms
    if stage_settle_ms is None:
        is_virtual = resolution.configuration and resolution.configuration.virtual
        stage_settle_ms = 0 if is_virtual else DEFAULT_STAGE_SETTLE_MS
    interval_s, frame_count = sequence.time_plan.resolve_timing()
    resolution.update_resolved_plan(
        preset=channel
        and (channel.group if "group" in channel.model_fields_set else "", channel.config),
        stage_settle_s=stage_settle_ms / 1000,
        exposure_ms=next(iter(exposures_ms), None),
        settle_s=settle_ms / 1000,
        hardware_focus=sequence.hardware_focus,
        virtual_clock=plan.clock == "fast" or resolution.camera_library == REPLAY_CAMERA,
        interval_s=interval_s,
        frames=frame_count,
    )


def _check_virtual_keys(resolution: PlanResolution) -> bool:
    """Check the keys of virtual microscopes. Returns False if the camera would not start."""
    plan, resolved_plan, problems = resolution.plan, resolution.resolved_plan, resolution.problems
    if plan.clock == "fast" and resolution.configuration and not resolution.configuration.virtual:
        problems.append("`clock: fast` is for virtual microscopes. Real cells keep real time.")
    if plan.clock == "fast" and not resolved_plan.interval_s:
        problems.append("`clock: fast` needs an interval above 0.")
    if plan.clock_speed is not None and not resolved_plan.virtual_clock:
        problems.append("`clock_speed` limits the fast clock. Add `clock: fast`, or remove it.")
    for key, library in (("simulator", DISH_CAMERA), ("replay", REPLAY_CAMERA)):
        if getattr(plan, key) and resolution.camera_library != library:
            problems.append(f"`{key}` needs `microscope: {key}`. Change one, or remove it.")
    try:
        if resolution.camera_library == DISH_CAMERA:
            parse_simulator_settings(resolved_plan.device_settings.virtual_sample)
    except ValidationError as error:
        problems += describe_validation_error(error, "simulator", SimulatorSettings.model_fields)
    except ValueError as error:
        problems.append(f"`simulator`: {error}.")
    else:
        return True
    return False


def _resolve_replay(resolution: PlanResolution, sequence: ParsedSequence) -> list[ImagingSite]:
    """Return a site for each position of the video, with the video's own times."""
    from cellsense_hardware.virtual.recording import open_recording  # imports the image readers

    time_plan, problems = sequence.time_plan, resolution.problems
    if any(resolution.plan.sequence.get(key) for key in ("stage_positions", "grid_plan")):
        problems.append("A replay has the positions of its video. Label them with `wells`.")
    try:
        sample = resolution.resolved_plan.device_settings.virtual_sample
        videos = open_recording(sample, time_plan.interval)
    except CellSenseError as error:
        problems.append(str(error))
        return []
    if videos[0].pixel_size_um is not None:
        resolution.set_pixel_size(videos[0].pixel_size_um)
    if (interval_s := videos[0].interval_s) is None:
        problems.append(
            f"{videos[0].source} states no interval. "
            "Add `sequence: {time_plan: {interval: 600}}`."
        )
        return []
    frame_count = min(max(map(len, videos)), MAX_FRAMES)
    if time_plan.loops is not None or time_plan.duration is not None:
        frame_count = min(frame_count, time_plan.resolve_timing(interval_s)[1])
    resolution.update_resolved_plan(interval_s=interval_s, frames=frame_count)
    return [
        ImagingSite(
            position=Position(name=video.name),
            times_s=[
                video.get_time_s(frame) if frame < len(video) else frame * interval_s
                for frame in range(frame_count)
            ],
        )
        for video in videos
    ]


def _query_devices(resolution: PlanResolution, data_directory: Path) -> None:
    try:
        with Microscope(resolution.resolved_plan.device_settings, data_directory) as microscope:
            resolution.device_info = device_info = microscope.open()
    except CellSenseError as error:
        resolution.problems.append(str(error))
        return
    resolution.problems += device_info.problems
    resolution.notes += device_info.notes
    if device_info.still_lit:
        resolution.problems.append("The light does not go off: a shutter is still open.")
    if device_info.is_holding_focus:
        _resolve_focus_hold(resolution)
    height, width = device_info.shape_px
    resolution.update_resolved_plan(
        preset=device_info.preset,
        shutter=device_info.shutter,
        extra_shutters=device_info.extra_shutters,
        optics=device_info.optics,
        exposure_ms=device_info.exposure_ms,
        frame_bytes=height * width * device_info.bytes_per_pixel,
    )


def _resolve_focus_hold(resolution: PlanResolution) -> None:
    """Record that the hold is on: a crash between two positions would leave it off."""
    hardware_focus = resolution.resolved_plan.hardware_focus
    if resolution.plan.autofocus:
        resolution.notes.append("The software `autofocus` switches the hardware focus hold off.")
        return
    if hardware_focus is None:
        resolution.notes.append("The hardware focus hold is on, so each image waits for its lock.")
    hardware_focus = (hardware_focus or HardwareFocus()).model_copy(update={"is_continuous": True})
    resolution.update_resolved_plan(hardware_focus=hardware_focus)


def _fill_working_z(resolution: PlanResolution, sites: list[ImagingSite]) -> list[ImagingSite]:
    """Give sites without z the current one, to which to return from `stage.travel_z_um`."""
    if resolution.plan.stage.travel_z_um is None or resolution.device_info is None:
        return sites
    if any(site.stage_position.z_um is not None for site in sites):
        return sites
    changes = {"z_um": resolution.device_info.place.z_um}
    return [
        site.model_copy(update={"stage_position": site.stage_position.model_copy(update=changes)})
        for site in sites
    ]


def _resolve_pixel_size(resolution: PlanResolution) -> None:
    planned_um, is_simulator = (
        resolution.plan.pixel_size_um,
        resolution.camera_library == DISH_CAMERA,
    )
    configured_um = resolution.device_info.pixel_size_um if resolution.device_info else None
    configured_um = SIMULATOR_PIXEL_SIZE_UM if is_simulator else configured_um
    if planned_um is None and configured_um is None:
        resolution.problems.append(
            "The pixel size is unknown. Add `pixel_size_um` to the plan, for example 0.33."
        )
    elif planned_um is None:
        resolution.set_pixel_size(configured_um)
    elif configured_um and not is_simulator and abs(configured_um / planned_um - 1) > 0.02:
        resolution.notes.append(
            f"The plan's pixel size, {planned_um:g} µm, is used. The microscope's "
            f"configuration states {configured_um:g} µm: check the objective and the binning."
        )
    elif not configured_um and (resolution.plan.camera.binning or 1) > 1:
        resolution.notes.append(
            f"`pixel_size_um`, {planned_um:g} µm, is taken as the size of a pixel after binning."
        )


def _drop_needless_move(resolution: PlanResolution, sites: list[ImagingSite]) -> list[ImagingSite]:
    """A single site at the origin needs no XY stage."""
    if len(sites) == 1 and resolution.device_info and not resolution.device_info.has_xy:
        target = sites[0].stage_position
        if not (target.x_um or target.y_um):
            return [sites[0].model_copy(update={"stage_position": StagePosition(z_um=target.z_um)})]
    return sites
