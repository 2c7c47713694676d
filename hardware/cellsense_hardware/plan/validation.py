"""Checks a plan before its run starts, and lists all problems at once."""

import math
import os
import shutil
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from cellsense_hardware.devices.configuration import DISH_CAMERA, REPLAY_CAMERA
from cellsense_hardware.devices.settings import HardwareRecord, StagePosition
from cellsense_hardware.plan.resolved_plan import DISK_MARGIN_BYTES, ResolvedPlan
from cellsense_hardware.plan.schema import Plan, parse_valid_keys, read_plan_keys
from cellsense_hardware.virtual.simulator_settings import MAX_SIMULATOR_PIXELS
from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.layout import Position
from cellsense_live.store.database import is_on_network_share
from cellsense_live.store.manifest import AnalysisSettings, Manifest

if TYPE_CHECKING:
    from cellsense_hardware.plan.plan_resolver import PlanResolution

_CALL_OVERHEAD_S = 0.005  # for one image
_WRITE_BYTES_PER_S = 150e6


class PlanReport(HardwareRecord):
    """A run starts only with no `problems`. `notes` are warnings."""

    problems: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    simulated: bool = False
    positions: tuple[Position, ...] = ()
    frames: int = 0  # for each position
    interval_s: float = 0.0
    round_s: float = 0.0  # the estimated duration of one time point
    duration_s: float = 0.0
    light_s: float = 0.0  # on each position, over the whole run
    disk_bytes: int = 0

    @property
    def ok(self) -> bool:
        """Whether a run can start."""
        return not self.problems


def check_plan(plan: Plan, run_directory: Path | None = None) -> PlanReport:
    """Check a plan. The devices are opened, but no stage moves and the shutter stays closed.

    Parameters
    ----------
    plan
        Its relative paths start from the working directory.
    run_directory
        Where the run would be stored. None checks the disk of the working directory.

    Returns
    -------
    PlanReport
        The problems, and the run's estimated time, illumination and disk space.
    """
    return resolve_and_check_plan(plan, run_directory)[0]


def check_plan_file(path: Path, run_directory: Path | None = None) -> PlanReport:
    """Check a plan file, as `check_plan` does. Invalid keys hide no other problem."""
    plan, problems = parse_valid_keys(read_plan_keys(path))
    report = (
        PlanReport() if plan is None else check_plan(plan.resolve_paths(path.parent), run_directory)
    )
    return report.model_copy(update={"problems": (*problems, *report.problems)})


def resolve_and_check_plan(
    plan: Plan, run_directory: Path | None
) -> tuple[PlanReport, ResolvedPlan | None]:
    """Return the report and, if it lists no problem, the resolved plan."""
    from cellsense_hardware.plan.plan_resolver import (
        resolve_plan,  # imports useq, which only a check needs
    )

    working_directory = Path.cwd()
    resolution = resolve_plan(
        plan.resolve_paths(working_directory),
        working_directory if run_directory is None else run_directory.resolve().parent,
    )
    resolved_plan = resolution.resolved_plan
    cycle_s = _estimate_cycle_s(resolution)
    report = PlanReport(
        simulated=bool(resolution.configuration and resolution.configuration.simulated),
        positions=tuple(site.position for site in resolved_plan.sites),
        frames=resolved_plan.frames,
        interval_s=resolved_plan.interval_s,
        round_s=cycle_s,
        duration_s=(resolved_plan.frames - 1) * (resolved_plan.interval_s or cycle_s) + cycle_s,
        light_s=resolved_plan.frames
        * resolved_plan.device_settings.light_s
        * _count_images_per_frame(resolved_plan.plan),
        # Lossless compression saves about as much as the pyramid adds.
        disk_bytes=resolved_plan.frames * len(resolved_plan.sites) * resolved_plan.frame_bytes,
    )
    problems = [
        *resolution.problems,
        *_check_light(resolution),
        *_check_stages(resolution),
        *_check_travel(resolution),
        *_check_focus(resolution),
        *_check_focus_offsets(resolution),
        *_check_timing(resolution, report),
        *_check_run_directory(run_directory),
        *_check_disk_space(run_directory or working_directory, report),
        *_check_analysis_options(resolution, report, run_directory or working_directory),
    ]
    messages = {"problems": tuple(dict.fromkeys(problems)), "notes": tuple(resolution.notes)}
    return report.model_copy(update=messages), None if problems else resolved_plan


def build_manifest(resolved_plan: ResolvedPlan, report: PlanReport) -> Manifest:
    """Return the manifest, without control runs. An invalid plan gets placeholder values."""
    plan = resolved_plan.plan
    return Manifest(
        origin="microscope",
        source=Path(plan.microscope).name,
        simulated=report.simulated,
        pixel_size_um=plan.pixel_size_um or 1.0,
        interval_s=report.interval_s or report.round_s or 1.0,
        positions=report.positions or (Position(name="P1"),),
        analysis=AnalysisSettings(
            cell_diameter_um=plan.cell_diameter_um, detector=plan.detector, assay=plan.assay
        ),
        dosed_at_s=plan.dosed_at_s,
        webhook=plan.alerts.webhook,
    )


def _count_images_per_frame(plan: Plan) -> float:
    return 1 + (plan.autofocus.steps / plan.autofocus.every if plan.autofocus else 0)


def _estimate_cycle_s(resolution: "PlanResolution") -> float:
    resolved_plan = resolution.resolved_plan
    image_s = (
        resolved_plan.device_settings.light_s
        + _CALL_OVERHEAD_S
        + resolved_plan.frame_bytes / _WRITE_BYTES_PER_S
    )
    cycle_s = len(resolved_plan.sites) * image_s * _count_images_per_frame(resolved_plan.plan)
    if (
        len(resolved_plan.sites) > 1
        and resolution.configuration
        and not resolution.configuration.virtual
    ):
        xy_um = [
            (site.stage_position.x_um or 0, site.stage_position.y_um or 0)
            for site in resolved_plan.sites
        ]
        travel_um = sum(map(math.dist, xy_um, [*xy_um[1:], xy_um[0]]))
        cycle_s += (
            len(xy_um) * resolved_plan.stage_settle_s
            + travel_um / 1000 / resolved_plan.plan.stage_mm_per_s
        )
    return min(cycle_s, 1e9)


def _check_light(resolution: "PlanResolution") -> Iterator[str]:
    resolved_plan, light = resolution.resolved_plan, resolution.plan.light
    if resolution.device_info and resolution.device_info.shutter is None:
        if light.manual:
            resolution.notes.append("The light is not controlled: it stays on for the whole run.")
        else:
            yield (
                "The microscope has no shutter, so the light cannot be switched off between "
                "frames. Set a default shutter in its .cfg, or accept that with "
                "`light: {manual: true}`."
            )
    elif resolution.device_info and light.manual:
        yield "`light.manual` is for a microscope with no shutter, and this one has one. Remove it."
    image_count = 1 + (resolved_plan.plan.autofocus.steps if resolved_plan.plan.autofocus else 0)
    if image_count * resolved_plan.device_settings.light_s > light.max_s:
        yield (
            f"A frame needs {image_count * resolved_plan.device_settings.light_s:.3g} s of light"
            f"{', with autofocus' if image_count > 1 else ''}, and the limit is {light.max_s:g} s. "
            "Shorten `light.settle_ms` or the exposure, or raise `light.max_s`."
        )


def _check_stages(resolution: "PlanResolution") -> Iterator[str]:
    sites, device_info = resolution.resolved_plan.sites, resolution.device_info
    if resolution.camera_library == REPLAY_CAMERA:
        return
    for site in sites:
        axis_count = (site.stage_position.x_um is not None) + (site.stage_position.y_um is not None)
        if axis_count == 1 or (axis_count == 0 and len(sites) > 1):
            yield f"Position {site.position.name} needs both x and y."
    names = {
        site.stage_position: site.position.name
        for site in sites
        if site.stage_position.x_um is not None
    }
    for target, count in Counter(site.stage_position for site in sites).items():
        if count > 1 and target in names:
            yield f"Position {names[target]} has the same coordinates as another. Correct them."
    z_is_given = {site.stage_position.z_um is not None for site in sites}
    if len(z_is_given) > 1:
        yield "Some positions have a z and some have none. Give it for all, or for none."
    if device_info and not device_info.has_xy and names:
        yield "The positions have x and y, but the microscope has no XY stage. Remove them."
    if device_info and not device_info.has_z and (True in z_is_given or resolution.plan.autofocus):
        yield "The plan has z or autofocus, but the microscope has no focus drive. Remove it."
    if device_info and resolution.camera_library == DISH_CAMERA:
        pixel_count = len(sites) * math.prod(device_info.shape_px)
        if pixel_count > MAX_SIMULATOR_PIXELS:
            yield f"The simulator holds {MAX_SIMULATOR_PIXELS:,} pixels, not {pixel_count:,}."


def _check_travel(resolution: "PlanResolution") -> Iterator[str]:
    plan, motion = resolution.plan, resolution.resolved_plan.device_settings.stage
    targets = {
        f"Position {site.position.name}": site.stage_position
        for site in resolution.resolved_plan.sites
    }
    targets["`stage.travel_z_um`"] = StagePosition(z_um=motion.travel_z_um)
    if plan.autofocus:
        for name, z_um in zip(("first", "second"), plan.autofocus.z_limits_um, strict=True):
            targets[f"The {name} of `autofocus.z_limits_um`"] = StagePosition(z_um=z_um)
    for name, target in targets.items():
        if violation := motion.describe_violation(target):
            yield f"{name}: {violation}."
    device_info = resolution.device_info
    if motion.travel_z_um is not None and device_info and not device_info.has_z:
        yield "`stage.travel_z_um` needs a focus drive, and the microscope has none. Remove it."


def _check_focus_offsets(resolution: "PlanResolution") -> Iterator[str]:
    if len({site.focus_offset is None for site in resolution.resolved_plan.sites}) > 1:
        yield (
            "Some positions have an `autofocus_motor_offset` and some have none. Give it for all, "
            "or give a default in `sequence.autofocus_plan`."
        )


def _check_focus(resolution: "PlanResolution") -> Iterator[str]:
    settings = resolution.plan.autofocus
    if settings is None:
        return
    if resolution.resolved_plan.hardware_focus is not None:
        yield "The plan has both `autofocus` and `sequence.autofocus_plan`. Keep only one."
    low_um, high_um = sorted(settings.z_limits_um)
    if low_um == high_um:
        yield "`autofocus.z_limits_um` must be two different heights, as in [-50, 50]."
    current_z_um = resolution.device_info.place.z_um if resolution.device_info else None
    for site in resolution.resolved_plan.sites:
        z_um = current_z_um if site.stage_position.z_um is None else site.stage_position.z_um
        if z_um is not None and not low_um <= z_um <= high_um:
            yield f"A position is at z = {z_um:g} µm, outside `autofocus.z_limits_um`."


def _check_timing(resolution: "PlanResolution", report: PlanReport) -> Iterator[str]:
    if resolution.resolved_plan.virtual_clock or not report.interval_s or report.frames == 1:
        return
    summary = (
        f"One time point of {len(report.positions)} position(s) takes about "
        f"{report.round_s:.3g} s, and the interval is {report.interval_s:g} s."
    )
    if report.round_s > report.interval_s:
        yield f"{summary} Lengthen the interval, or use fewer positions or less light."
    elif report.round_s > 0.8 * report.interval_s:
        resolution.notes.append(f"{summary} A slow stage or a retry will cost frames.")


def _check_run_directory(run_directory: Path | None) -> Iterator[str]:
    if run_directory is None:
        return
    try:
        ancestor = _find_existing_ancestor(run_directory)
        if run_directory.exists() and (not run_directory.is_dir() or any(run_directory.iterdir())):
            yield (
                f"{run_directory} is already in use, and was not changed. "
                "Choose a new or empty directory."
            )
        elif not ancestor.is_dir() or not os.access(ancestor, os.W_OK):
            yield f"Cannot write to {ancestor}. Choose another directory."
        elif is_on_network_share(run_directory):
            yield (
                f"{run_directory} is on a network share, where a lost connection would lose "
                "frames. Record to a local disk, and copy the run when it has ended."
            )
    except OSError as error:
        yield f"Cannot use {run_directory}: {error.strerror}. Choose another directory."


def _check_disk_space(directory: Path, report: PlanReport) -> Iterator[str]:
    directory = _find_existing_ancestor(directory)
    free_bytes = shutil.disk_usage(directory).free
    required_bytes = report.disk_bytes + DISK_MARGIN_BYTES
    if required_bytes > free_bytes:
        yield (
            f"The run needs about {required_bytes / 1e9:,.2f} GB of disk space, "
            f"and {directory} has {free_bytes / 1e9:,.2f} GB free. Free some, or use another disk."
        )


def _find_existing_ancestor(directory: Path) -> Path:
    directory = directory.resolve()
    return next(filter(os.path.exists, (directory, *directory.parents)), Path.cwd())


def _check_analysis_options(
    resolution: "PlanResolution", report: PlanReport, run_directory: Path
) -> Iterator[str]:
    plan = resolution.plan
    if plan.dosed_at_s is not None and plan.dosed_at_s > report.duration_s:
        resolution.notes.append(f"Dosing at {plan.dosed_at_s:g} s lies after the end of the run.")
    if plan.model is None and not plan.control_runs:
        return
    from cellsense_live.ingest.options import AnalysisOptions  # imports the models, which is slow

    for options in (
        AnalysisOptions(model=plan.model),
        *(AnalysisOptions(controls=[r]) for r in plan.control_runs),
    ):
        try:
            manifest = options.apply_to_manifest(
                build_manifest(resolution.resolved_plan, report), run_directory
            )
            resolution.notes.extend(filter(None, [options.get_sampling_rule(manifest)]))
        except CellSenseError as error:
            yield str(error)
