"""How a run was set up, and the correction of its calibration."""

import filecmp
from pathlib import Path, PureWindowsPath

from fastapi import APIRouter
from pydantic import BaseModel, Field, PositiveFloat

from cellsense_api.service.analysis_jobs import submit_analysis
from cellsense_api.service.data_directory import DataDirectory, NewResourceName
from cellsense_api.service.dependencies import RunDependency, ServiceDependency
from cellsense_api.service.job_queue import Job
from cellsense_api.service.schemas import RequestBody
from cellsense_hardware.devices.settings import StagePosition
from cellsense_hardware.plan.resolved_plan import read_resolved_plan
from cellsense_hardware.plan.schema import Plan
from cellsense_live.core.errors import CellSenseError
from cellsense_live.runs.reader import RunReader
from cellsense_live.store.annotations import (
    DosingAnnotation,
    LayoutAnnotation,
    WellExclusion,
    add_annotation,
)
from cellsense_live.store.frames import FrameReader
from cellsense_live.store.journal_records import RESOLVED_PLAN_FILE
from cellsense_live.store.manifest import AnalysisSettings

router = APIRouter(prefix="/runs/{run_id}", tags=["runs"])


class AcquisitionSetup(BaseModel):
    plan: Plan = Field(description="With the names that the service lists, instead of paths.")
    frames: int = Field(description="As first planned.")
    stage_positions: list[StagePosition] = Field(description="In the order of the positions.")


class RunSetupResponse(BaseModel):
    analysis: AnalysisSettings
    model_name: str | None = Field(description="The listed model that equals the run's own copy.")
    control_runs: list[str]
    acquisition: AcquisitionSetup | None = Field(description="Null for a run from files.")


class CalibrationRequest(RequestBody):
    name: NewResourceName = Field(description="The name of the corrected run.")
    pixel_size_um: PositiveFloat
    interval_s: PositiveFloat


@router.get("/setup")
def get_run_setup(run: RunDependency, service: ServiceDependency) -> RunSetupResponse:
    """Return the run's plan, its analysis settings, and the names of its model and controls."""
    manifest, model_path = run.reader.manifest, run.reader.model_path
    model_names = (
        name
        for name, path in service.data_directory.list_models().items()
        if model_path and filecmp.cmp(path, model_path, shallow=False)
    )
    has_plan = (run.directory / RESOLVED_PLAN_FILE).exists()
    return RunSetupResponse(
        analysis=manifest.analysis,
        model_name=next(model_names, None),
        control_runs=[_get_file_name(path) for path in manifest.controls],
        acquisition=_read_acquisition(run.directory, service.data_directory) if has_plan else None,
    )


@router.post("/recalibrations", status_code=202)
def start_recalibration(
    run: RunDependency, service: ServiceDependency, body: CalibrationRequest
) -> Job:
    """Analyse the run's images again as a new run, with another pixel size or interval."""
    reader, manifest = run.reader, run.reader.manifest
    if manifest.origin == "tracks" or manifest.analysis.detector == "masks":
        raise CellSenseError(f"Analyse the files of {run.id} again, with the correct values.")
    if manifest.simulated:
        raise CellSenseError(f"{run.id} is simulated, so its calibration is exact.")
    if reader.journal.read_state().active:
        raise CellSenseError(f"{run.id} is being recorded. Correct it when it has ended.")
    options = manifest.analysis.model_dump(
        include={"cell_diameter_um", "detector", "linker", "assay"}, exclude_none=True
    )
    options["pixel_size_um"] = body.pixel_size_um
    if body.interval_s != manifest.interval_s:  # otherwise the frames keep their timestamps
        if manifest.origin == "microscope":
            raise CellSenseError(f"The times of {run.id} were measured, and cannot be changed.")
        options["interval_s"] = body.interval_s
    run_directory = service.data_directory.build_new_run_path(body.name)

    def copy_annotations() -> None:
        _copy_annotations(reader, run_directory, body.interval_s / manifest.interval_s)
        service.supervisors.supervise_run(run_directory)

    image_paths = [FrameReader(reader.directory, name).path for name in reader.position_names]
    return submit_analysis(
        service,
        run_directory,
        image_paths,
        options,
        input_runs={run.id: run.directory},
        on_success=copy_annotations,
    )


def _copy_annotations(source: RunReader, run_directory: Path, time_scale: float) -> None:
    """Copy the layout, excluded wells and dosing time. Positions correspond by their order."""
    annotations, new_names = source.read_annotations(), RunReader(run_directory).position_names
    if len(new_names) != len(source.position_names):
        raise CellSenseError(f"{run_directory.name} lacks positions, so no label was copied.")
    names = dict(zip(source.position_names, new_names, strict=True))
    positions = tuple(
        position.model_copy(update={"name": names[position.name]})
        for position in annotations.positions
    )
    add_annotation(run_directory, LayoutAnnotation(positions=positions))
    if excluded_names := tuple(names[name] for name in sorted(annotations.excluded_positions)):
        add_annotation(run_directory, WellExclusion(positions=excluded_names))
    if annotations.dosed_at_s is not None:
        add_annotation(run_directory, DosingAnnotation(time_s=annotations.dosed_at_s * time_scale))


def _read_acquisition(run_directory: Path, data_directory: DataDirectory) -> AcquisitionSetup:
    resolved_plan = read_resolved_plan(run_directory)
    file_names = {str(path): name for name, path in data_directory.list_files().items()}
    plan = resolved_plan.plan.map_paths(lambda path: file_names.get(path, _get_file_name(path)))
    return AcquisitionSetup(
        plan=plan.model_copy(update={"microscope": _get_file_name(plan.microscope)}),
        frames=resolved_plan.frames,
        stage_positions=[site.stage_position for site in resolved_plan.sites],
    )


def _get_file_name(path: str) -> str:
    """Return the last component of `path`, which any operating system may have written."""
    return PureWindowsPath(path).name
