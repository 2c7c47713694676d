"""Runs: their status, their creation from a plan, and the control of their acquisition."""

import time
from contextlib import nullcontext
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from cellsense_api.service.data_directory import NewResourceName
from cellsense_api.service.dependencies import RunDependency, ServiceDependency, get_service
from cellsense_api.service.job_queue import Job, JobCommand
from cellsense_api.service.layout_warnings import list_layout_warnings
from cellsense_api.service.pagination import Page, PaginatorDependency
from cellsense_api.service.schemas import (
    PositionStatus,
    RequestBody,
    RunChanges,
    RunStatus,
    RunSummary,
)
from cellsense_api.service.state import RunContext, ServiceState
from cellsense_hardware.acquisition import run_control
from cellsense_hardware.acquisition.run_commands import RequestedState
from cellsense_hardware.plan.resolved_plan import MAX_FRAMES
from cellsense_hardware.plan.schema import Plan
from cellsense_hardware.plan.validation import PlanReport
from cellsense_live.core.alerts import Alert
from cellsense_live.core.errors import CellSenseError

router = APIRouter(tags=["runs"])

_STATE_CHANGE_TIMEOUT_S = 2.0
_STATE_POLL_INTERVAL_S = 0.05
_RESULTING_STATES: dict[RequestedState, str] = {
    "pause": "paused",
    "resume": "running",
    "stop": "stopped",
}


class NewRunRequest(RequestBody):
    """The plan names its microscope, model, control runs and files as the service lists them."""

    name: NewResourceName
    plan: Plan


class ExtensionRequest(RequestBody):
    frames: int = Field(ge=1, le=MAX_FRAMES, description="The number of time points to add.")
    resume: bool = Field(False, description="Also resume a stopped or failed run.")


class PlanCheckResponse(PlanReport):
    layout_warnings: list[str] = Field(description="Labels that would spoil the comparison.")


# For latency, the two polled endpoints are matched first and use no FastAPI dependency.
@router.get("/runs/{run_id}/changes", response_model=RunChanges)
async def get_changes(
    run_id: str, request: Request, since: Annotated[str, Query(max_length=40)] = ""
) -> Response:
    """Return what has changed since the poll that gave the cursor `since`, or else everything."""
    reading = await get_service(request).get_status_reading(run_id)
    return Response(reading.serialize_changes(since), media_type="application/json")


@router.get("/runs/{run_id}")
async def get_run(run_id: str, request: Request) -> RunStatus:
    """Return the run's state and progress."""
    return (await get_service(request).get_status_reading(run_id)).status


@router.get("/runs")
def list_runs(service: ServiceDependency, paginator: PaginatorDependency) -> Page[RunSummary]:
    """List the runs, newest first. A run whose files cannot be read has the state `unreadable`."""
    summaries = service.run_summaries.list_summaries(service.data_directory.list_runs())
    summaries.sort(key=lambda summary: -summary.created.timestamp() if summary.created else 0)
    return paginator.paginate(summaries)


@router.get("/runs/{run_id}/positions")
def list_positions(run: RunDependency, paginator: PaginatorDependency) -> Page[PositionStatus]:
    """List the positions, each with its progress and its well's prediction."""
    return paginator.paginate([position for _, position in run.monitor.refresh().positions])


@router.get("/runs/{run_id}/alerts")
def list_alerts(run: RunDependency, paginator: PaginatorDependency) -> Page[Alert]:
    """List the alerts of acquisition and of analysis, oldest first."""
    return paginator.paginate([alert for _, alert in run.monitor.refresh().alerts])


@router.post("/checks")
def check_plan(service: ServiceDependency, body: NewRunRequest) -> PlanCheckResponse:
    """Return all problems of a plan, and the time, light and disk space that it needs."""
    run_directory = service.data_directory.build_new_run_path(body.name)
    report = service.microscope_session.check_plan(body.plan, run_directory)
    warnings = list_layout_warnings(report.positions, has_control_run=bool(body.plan.control_runs))
    return PlanCheckResponse(**dict(report), layout_warnings=warnings)


@router.post("/runs", status_code=201)
def start_run(service: ServiceDependency, body: NewRunRequest) -> RunStatus:
    """Check a plan and start its acquisition, which continues if the service stops."""
    run_directory = service.data_directory.build_new_run_path(body.name)
    service.microscope_session.start_run(body.plan, run_directory)
    return service.notify_run_changed(service.open_run(run_directory.name))


@router.post("/runs/{run_id}/pause")
def pause_run(run: RunDependency, service: ServiceDependency) -> RunStatus:
    """Pause acquisition. Time slots that pass during the pause are recorded as gaps."""
    return _request_state(run, service, "pause")


@router.post("/runs/{run_id}/resume")
def resume_run(run: RunDependency, service: ServiceDependency) -> RunStatus:
    """Resume acquisition after a pause, a stop or a failure, or resume an interrupted import."""
    is_imported = run.reader.manifest.origin != "microscope"
    if is_imported and run.reader.journal.read_state().state == "interrupted":
        job = Job(kind="analyze", title=f"Analyse {run.id}", runs=[run.id])
        service.jobs.submit_job(job, JobCommand(lambda _: ["resume", run.directory]))
        return run.monitor.refresh().status
    has_ended = run.reader.journal.read_state().state in ("stopped", "failed")
    if has_ended and run_control.has_planned_end_passed(run.directory):
        raise CellSenseError(
            f"The planned end of {run.id} has passed, so it would take no image. Extend it first."
        )
    return _request_state(run, service, "resume")


@router.post("/runs/{run_id}/stop")
def stop_run(run: RunDependency, service: ServiceDependency) -> RunStatus:
    """Stop acquisition. The run can be resumed."""
    return _request_state(run, service, "stop")


@router.post("/runs/{run_id}/extend")
def extend_run(run: RunDependency, service: ServiceDependency, body: ExtensionRequest) -> RunStatus:
    """Add time points. A completed run restarts; if it cannot, none are added."""
    added_count = run_control.extend_run(run.directory, frame_count=body.frames)
    if body.resume or run.reader.journal.read_state().state == "completed":
        try:
            return _request_state(run, service, "resume")
        except CellSenseError:
            run_control.change_planned_frames(run.directory, -added_count)
            raise
    return service.notify_run_changed(run)


def _request_state(
    run: RunContext, service: ServiceState, requested_state: RequestedState
) -> RunStatus:
    """Send `requested_state`, and wait up to `_STATE_CHANGE_TIMEOUT_S` for it to take effect."""
    journal = run.reader.journal
    is_active = journal.read_state().active
    with nullcontext() if is_active else service.microscope_session.suspend_previews():
        run_control.request_state(run.directory, requested_state)
    deadline_s = time.monotonic() + _STATE_CHANGE_TIMEOUT_S
    while time.monotonic() < deadline_s:
        run_state = journal.read_state()
        if not run_state.active or run_state.state == _RESULTING_STATES[requested_state]:
            break
        time.sleep(_STATE_POLL_INTERVAL_S)
    return service.notify_run_changed(run)
