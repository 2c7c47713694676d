"""The user's annotations of a run. They are an append-only log: a later one can revert another."""

from typing import Annotated, Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field

from cellsense_api.service.data_directory import ResourceName
from cellsense_api.service.dependencies import PositionQuery, RunDependency, ServiceDependency
from cellsense_api.service.errors import NotFoundError
from cellsense_api.service.pagination import Page, PaginatorDependency
from cellsense_api.service.schemas import RequestBody, RunStatus
from cellsense_api.service.state import RunContext, ServiceState
from cellsense_api.service.track_queries import TrackIdParameter, read_track
from cellsense_hardware.acquisition.session_record import get_run_time_s
from cellsense_hardware.plan.resolved_plan import MAX_POSITIONS, read_resolved_plan
from cellsense_hardware.plan.schema import LabelText, Treatment
from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.layout import Position
from cellsense_live.core.treatments import find_treatment_conflicts, get_treatment
from cellsense_live.runs.fields import find_excluded_tracks
from cellsense_live.store.annotations import (
    Annotation,
    DosingAnnotation,
    LayoutAnnotation,
    TrackExclusion,
    WellExclusion,
    add_annotation,
)
from cellsense_live.store.manifest import MODEL_FILE

router = APIRouter(prefix="/runs/{run_id}", tags=["annotations"])


class DosingRequest(RequestBody):
    time_s: Annotated[float, Field(ge=0)] | Literal["now"] | None = Field(
        description="The time since the start of the run. Null clears the dosing time."
    )


class ExclusionRequest(RequestBody):
    excluded: bool


class WellExclusionRequest(ExclusionRequest):
    well: LabelText = Field(description="A position's `replicate`.")


class PositionLabelRequest(Treatment):
    name: str = Field(min_length=1, max_length=200, description="The position's name.")
    well: LabelText | None = None


class LayoutRequest(RequestBody):
    positions: list[PositionLabelRequest] = Field(min_length=1, max_length=MAX_POSITIONS)


class ModelRequest(RequestBody):
    model: ResourceName


class ExcludedTrackResponse(BaseModel):
    position: str
    track_id: int


class HistoryEntry(BaseModel):
    """An annotation, with the values that it replaced."""

    annotation: Annotation
    previous_dosed_at_s: float | None = Field(None, description="For a dosing time.")
    previous_positions: list[Position] = Field([], description="For labels, in the same order.")


@router.get("/history")
def list_history(run: RunDependency, paginator: PaginatorDependency) -> Page[HistoryEntry]:
    """List every annotation of the run with the values before it, oldest first."""
    manifest, entries = run.reader.manifest, []
    positions = {position.name: position for position in manifest.positions}
    dosed_at_s = manifest.dosed_at_s
    for annotation in run.reader.read_annotations().log:
        entry = HistoryEntry(annotation=annotation)
        if isinstance(annotation, DosingAnnotation):
            entry.previous_dosed_at_s, dosed_at_s = dosed_at_s, annotation.time_s
        elif isinstance(annotation, LayoutAnnotation):
            entry.previous_positions = [positions[new.name] for new in annotation.positions]
            positions |= {position.name: position for position in annotation.positions}
        entries.append(entry)
    return paginator.paginate(entries)


@router.get("/marks", name="list_marks")
def list_annotations(run: RunDependency, paginator: PaginatorDependency) -> Page[Annotation]:
    """List every annotation of the run, oldest first, including reverted ones."""
    return paginator.paginate(run.reader.read_annotations().log)


@router.get("/excluded-tracks")
def list_excluded_tracks(
    run: RunDependency, paginator: PaginatorDependency
) -> Page[ExcludedTrackResponse]:
    """List the tracks that are excluded individually."""
    reader, annotations = run.reader, run.reader.read_annotations()
    return paginator.paginate(
        [
            ExcludedTrackResponse(position=position_name, track_id=track_id)
            for position_index, position_name in enumerate(reader.position_names)
            for track_id in find_excluded_tracks(reader, position_index, annotations).tolist()
        ]
    )


@router.put("/dosing", name="mark_dosing")
def set_dosing_time(
    run: RunDependency, service: ServiceDependency, body: DosingRequest
) -> RunStatus:
    """Set the time at which the treatment was added. Effects and predictions count from it."""
    status, time_s = run.monitor.refresh().status, body.time_s
    if time_s == "now":
        time_s = _get_elapsed_time_s(run, status)
    elif time_s is not None:
        end_s = max(status.time_s, status.frames_planned * run.reader.manifest.interval_s)
        if time_s > end_s:
            raise CellSenseError(
                f"The run ends at {end_s / 60:g} min, before the dosing time of {time_s / 60:g} "
                "min. Give the time since its first frame."
            )
    return _apply_annotation(run, service, DosingAnnotation(time_s=time_s))


@router.put("/well-exclusion")
def exclude_well(
    run: RunDependency, service: ServiceDependency, body: WellExclusionRequest
) -> RunStatus:
    """Exclude a well from all results, or include it again."""
    positions = run.reader.read_annotations().positions
    names = tuple(position.name for position in positions if position.well_name == body.well)
    if not names:
        raise NotFoundError(f"{run.id} has no well {body.well!r}.")
    return _apply_annotation(run, service, WellExclusion(positions=names, excluded=body.excluded))


@router.put("/tracks/{track_id}/exclusion")
def exclude_track(
    run: RunDependency,
    service: ServiceDependency,
    track_id: TrackIdParameter,
    body: ExclusionRequest,
    position: PositionQuery = None,
) -> RunStatus:
    """Exclude a track from all results, or include it again."""
    if position is None and len(run.reader.position_names) > 1:
        raise CellSenseError("Track IDs are unique only within a position. Add ?position=NAME.")
    position_index = run.get_position_index(position)
    track = read_track(run.reader, position_index, track_id)
    # The annotation stores a location, because reanalysis can change the track's ID.
    middle_index = len(track.frame) // 2
    annotation = TrackExclusion(
        position=run.reader.position_names[position_index],
        frame=int(track.frame[middle_index]),
        y_um=float(track.yx_um[middle_index, 0]),
        x_um=float(track.yx_um[middle_index, 1]),
        excluded=body.excluded,
    )
    return _apply_annotation(run, service, annotation)


@router.put("/layout")
def label_positions(
    run: RunDependency, service: ServiceDependency, body: LayoutRequest
) -> RunStatus:
    """Set the well and the treatment of the given positions. The others are unchanged."""
    positions = list(run.reader.read_annotations().positions)
    updated_positions = tuple(Position(**label.model_dump()) for label in body.positions)
    for position in updated_positions:
        positions[run.get_position_index(position.name)] = position
    treatments = ((position.well_name, get_treatment(position)) for position in positions)
    if conflicts := find_treatment_conflicts(treatments):
        raise CellSenseError(
            f"The positions in well {positions[conflicts[0].first_index].well_name} differ in "
            "condition, dose or control. Give them the same treatment, or separate wells."
        )
    return _apply_annotation(run, service, LayoutAnnotation(positions=updated_positions))


@router.put("/model")
def apply_model(run: RunDependency, service: ServiceDependency, body: ModelRequest) -> RunStatus:
    """Predict with the given model, which replaces the run's copy of any other."""
    # Deferred: these import the readers of all input formats.
    from cellsense_live.ingest.options import AnalysisOptions
    from cellsense_live.ingest.reanalysis import reopen_run

    options = AnalysisOptions(model=service.data_directory.resolve_model(body.model))
    reopen_run(run.directory, run.directory, options)
    return service.notify_run_changed(run)


@router.delete("/model")
def remove_model(run: RunDependency, service: ServiceDependency) -> RunStatus:
    """Remove the run's model and predictions. Its copy of the model goes to the trash."""
    if run.reader.journal.read_state().active or run.reader.results.has_writer():
        raise CellSenseError(f"{run.id} is being recorded or analysed. Let that finish first.")
    if run.reader.model_path:
        service.trash.add_entry(run.directory / MODEL_FILE, "model")
    return service.notify_run_changed(run)


def _apply_annotation(run: RunContext, service: ServiceState, annotation: Annotation) -> RunStatus:
    add_annotation(run.directory, annotation)
    return service.notify_run_changed(run)


def _get_elapsed_time_s(run: RunContext, status: RunStatus) -> float:
    """Return the present time on the clock of an active acquisition."""
    if status.state not in ("running", "paused") or status.origin != "microscope":
        raise CellSenseError(f"{run.id} is not being recorded. Give the time of dosing instead.")
    if status.started is None or read_resolved_plan(run.directory).virtual_clock:
        return status.time_s
    return max(get_run_time_s(run.directory, status.started), status.time_s)
