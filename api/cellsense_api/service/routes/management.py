"""Renaming and deletion of runs and models, and the trash."""

from contextlib import suppress
from pathlib import Path

from fastapi import APIRouter
from pydantic import BaseModel

from cellsense_api.run_supervisor import has_supervisor
from cellsense_api.service.data_directory import NewResourceName
from cellsense_api.service.dependencies import ServiceDependency
from cellsense_api.service.pagination import Page, PaginatorDependency
from cellsense_api.service.schemas import RequestBody
from cellsense_api.service.state import ServiceState
from cellsense_api.service.trash import TrashEntry
from cellsense_live.core.errors import CellSenseError
from cellsense_live.store.journal import has_writer
from cellsense_live.store.manifest import is_run_directory
from cellsense_live.store.results import ResultsReader

router = APIRouter(tags=["management"])


class RenameRequest(RequestBody):
    name: NewResourceName


class RenameResponse(BaseModel):
    name: str


@router.put("/runs/{run_id}/name")
def rename_run(run_id: str, service: ServiceDependency, body: RenameRequest) -> RenameResponse:
    """Rename an idle run, which changes its ID."""
    run_directory = _resolve_movable_run(service, run_id)
    name = service.data_directory.build_new_run_path(body.name).name
    run_directory.rename(run_directory.with_name(name))
    return RenameResponse(name=name)


@router.post("/runs/{run_id}/trash")
def trash_run(run_id: str, service: ServiceDependency) -> TrashEntry:
    """Move an idle run to the trash. It may be unreadable."""
    return service.trash.add_entry(_resolve_movable_run(service, run_id), "run")


@router.put("/models/{name}/name")
def rename_model(name: str, service: ServiceDependency, body: RenameRequest) -> RenameResponse:
    """Rename a model file."""
    new_path = service.data_directory.build_new_model_path(body.name)
    service.data_directory.resolve_model(name).rename(new_path)
    return RenameResponse(name=new_path.name)


@router.post("/models/{name}/trash")
def trash_model(name: str, service: ServiceDependency) -> TrashEntry:
    """Move a model file to the trash. Runs keep their own copies of it."""
    return service.trash.add_entry(service.data_directory.resolve_model(name), "model")


@router.get("/trash")
def list_trash(service: ServiceDependency, paginator: PaginatorDependency) -> Page[TrashEntry]:
    """List the deleted runs and models, newest first."""
    return paginator.paginate(service.trash.list_entries())


@router.post("/trash/{entry_id}/restore", status_code=204)
def restore_trash_entry(entry_id: str, service: ServiceDependency) -> None:
    """Move a run or a model back. An incomplete analysis continues."""
    path = service.trash.restore_entry(entry_id)
    for directory in filter(is_run_directory, (path, path.parent)):  # a run, or a run's model
        service.supervisors.supervise_run(directory)


@router.delete("/trash/{entry_id}", status_code=204)
def delete_trash_entry(entry_id: str, service: ServiceDependency) -> None:
    """Delete a run or a model permanently."""
    service.trash.delete_entry(entry_id)


def _resolve_movable_run(service: ServiceState, run_id: str) -> Path:
    """Return the directory of `run_id`, unless a process or another run depends on its path."""
    run_directory = service.data_directory.resolve_run(run_id)
    if run_directory == service.data_directory.path:
        raise CellSenseError(f"{run_id} is the data directory. Pass its parent to --data.")
    is_in_use = service.jobs.has_unfinished_job(run_id)
    with suppress(OSError):
        is_in_use |= has_writer(run_directory) or has_supervisor(run_directory)
        is_in_use |= ResultsReader(run_directory).has_writer()
    if is_in_use:
        raise CellSenseError(
            f"{run_id} is being recorded, analysed or exported. Stop that, or let it finish."
        )
    if dependent_runs := service.data_directory.list_dependent_runs(run_directory):
        raise CellSenseError(
            f"{run_id} is the control of {', '.join(dependent_runs)}, whose comparison needs it "
            "under this name."
        )
    return run_directory
