"""Background jobs: exports, reports, analysis of input files, training and evaluation."""

from collections.abc import Callable
from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import FileResponse
from pydantic import Field, PositiveFloat

from cellsense_api.service.analysis_jobs import submit_analysis
from cellsense_api.service.data_directory import NewResourceName, ResourceName
from cellsense_api.service.dependencies import RunDependency, ServiceDependency
from cellsense_api.service.errors import NotFoundError, StaleResultError
from cellsense_api.service.job_queue import OUTPUT_DIRECTORY, STDOUT_FILE, Job, JobCommand
from cellsense_api.service.model_sources import record_training_sources
from cellsense_api.service.pagination import Page, PaginatorDependency
from cellsense_api.service.schemas import RequestBody
from cellsense_api.service.state import ServiceState
from cellsense_api.service.studies import Study, StudyRequest
from cellsense_hardware.plan.schema import LabelText
from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.evaluation import Evaluation
from cellsense_live.core.methods import DetectorName
from cellsense_live.learn.methods import get_method

router = APIRouter(tags=["jobs"])

MAX_INPUT_FILES = 200


class ExportRequest(RequestBody):
    format: ResourceName = "csv"


class AnalysisRequest(RequestBody):
    """The options of `cellsense analyze`, with files named as the service lists them."""

    name: NewResourceName
    files: list[ResourceName] = Field(min_length=1, max_length=MAX_INPUT_FILES)
    model: ResourceName | None = None
    plate: ResourceName | None = None
    pixel_size_um: PositiveFloat | None = None
    interval_s: PositiveFloat | None = None
    cell_diameter_um: PositiveFloat | None = None
    dosed_at_s: float | None = Field(None, ge=0)
    detector: DetectorName | None = None
    channel: LabelText | None = None
    z: int | None = Field(None, ge=1, le=100_000)
    time_axis: LabelText | None = None
    columns: LabelText | None = None


class TrainingRequest(StudyRequest):
    name: NewResourceName = Field(description="The name of the new model.")


@router.get("/jobs")
def list_jobs(service: ServiceDependency, paginator: PaginatorDependency) -> Page[Job]:
    """List the jobs, newest first."""
    return paginator.paginate(service.jobs.list_jobs())


@router.get("/jobs/{job_id}")
def get_job(job_id: str, service: ServiceDependency) -> Job:
    """Return a job's state."""
    return service.jobs.get_job(job_id)


@router.delete("/jobs/{job_id}", status_code=204)
def remove_job(job_id: str, service: ServiceDependency) -> None:
    """Cancel a job and delete its download. The run of a cancelled analysis goes to the trash."""
    service.jobs.remove_job(service.jobs.get_job(job_id))


@router.get("/jobs/{job_id}/download", response_class=FileResponse)
def download_result(job_id: str, service: ServiceDependency) -> FileResponse:
    """Return the file that a job created. A stale one gives status 409."""
    job = _get_job_unless_stale(service, job_id)
    output_directory = service.jobs.get_directory(job) / OUTPUT_DIRECTORY
    if job.download and (path := next(output_directory.glob("*"), None)):
        return FileResponse(path, filename=job.download, media_type="application/octet-stream")
    raise NotFoundError(f"The job is {job.state}, and has no file to download.")


@router.get("/jobs/{job_id}/evaluation")
def get_job_evaluation(job_id: str, service: ServiceDependency) -> Evaluation:
    """Return the result of an evaluation job. A stale one gives status 409."""
    job = _get_job_unless_stale(service, job_id)
    if (job.kind, job.state) != ("evaluate", "done"):
        raise NotFoundError("Only an evaluation job in the state `done` has this result.")
    stdout_path = service.jobs.get_directory(job) / STDOUT_FILE
    return Evaluation.model_validate_json(stdout_path.read_bytes())


@router.post("/runs/{run_id}/exports", status_code=202)
def start_export(run: RunDependency, service: ServiceDependency, body: ExportRequest) -> Job:
    """Export a run to one zip file. `GET /about` lists the formats."""
    from cellsense_live.export.formats import FORMATS  # deferred: it imports pandas

    if body.format not in FORMATS:
        raise CellSenseError(f"There is no format {body.format!r}. Use: {', '.join(FORMATS)}.")

    def build_arguments(job_directory: Path) -> list[object]:
        output_directory = job_directory / OUTPUT_DIRECTORY
        return ["export", run.directory, f"--out={output_directory}", f"--format={body.format}"]

    job = Job(kind="export", title=FORMATS[body.format].description, runs=[run.id])
    command = JobCommand(build_arguments, {run.id: run.directory}, f"{run.id}-{body.format}.zip")
    return service.jobs.submit_job(job, command)


@router.post("/runs/{run_id}/reports", status_code=202)
def start_report(run: RunDependency, service: ServiceDependency) -> Job:
    """Create one HTML page of a run's figures and methods."""

    def build_arguments(job_directory: Path) -> list[object]:
        output_path = job_directory / OUTPUT_DIRECTORY / f"{run.id}-report.html"
        return ["report", run.directory, f"--out={output_path}"]

    job = Job(kind="report", title="Report", runs=[run.id])
    return service.jobs.submit_job(job, JobCommand(build_arguments, {run.id: run.directory}))


@router.post("/analyses", status_code=202)
def start_analysis(service: ServiceDependency, body: AnalysisRequest) -> Job:
    """Create a run from videos or track tables in the data directory."""
    data_directory = service.data_directory
    options = body.model_dump(exclude={"name", "files"}, exclude_none=True)
    run_directory = data_directory.build_new_run_path(body.name)
    if body.model:
        options["model"] = data_directory.resolve_model(body.model)
    if body.plate:
        options["plate"] = data_directory.resolve_file(body.plate)
    input_paths = data_directory.resolve_files(body.files)
    return submit_analysis(service, run_directory, input_paths, options)


@router.post("/trainings", status_code=202)
def start_training(service: ServiceDependency, body: TrainingRequest) -> Job:
    """Train a model, test it on held-out wells, and add it to the data directory."""
    model_path = service.data_directory.build_new_model_path(body.name)
    job = Job(kind="train", title=f"Train {model_path.stem}", runs=[], model=model_path.name)
    return _submit_study_job(service, body, job, lambda *_: [f"--out={model_path}"], model_path)


@router.post("/evaluations", status_code=202)
def start_evaluation(service: ServiceDependency, body: StudyRequest) -> Job:
    """Measure a method's accuracy with whole experiments held out."""
    job = Job(kind="evaluate", title=f"Evaluate {body.method}", runs=[])
    return _submit_study_job(service, body, job, lambda *_: ["--json"])


@router.post("/study-reports", status_code=202)
def start_study_report(service: ServiceDependency, body: StudyRequest) -> Job:
    """Create one HTML page of figures and methods for several runs together."""

    def build_options(study: Study, job_directory: Path) -> list[str]:
        output_path = job_directory / OUTPUT_DIRECTORY / "study-report.html"
        return [f"--out={output_path}", f"--title=Study of {study.title}"]

    job = Job(kind="report", title="Study report", runs=[])
    return _submit_study_job(service, body, job, build_options)


def _get_job_unless_stale(service: ServiceState, job_id: str) -> Job:
    job = service.jobs.get_job(job_id)
    if job.stale:
        raise StaleResultError(job.error)
    return job


def _submit_study_job(
    service: ServiceState,
    request: StudyRequest,
    job: Job,
    build_options: Callable[[Study, Path], list[str]],
    model_path: Path | None = None,
) -> Job:
    """Queue the command `job.kind` on a study. `model_path` is the model that it creates."""
    get_method(request.method)
    study = Study(request, service.data_directory)
    job.runs = list(study.run_directories)

    def build_arguments(job_directory: Path) -> list[object]:
        options = [f"--method={request.method}", *build_options(study, job_directory)]
        return [job.kind, study.prepare_sheet(job_directory), *options]

    def record_sources() -> None:
        if model_path:
            record_training_sources(model_path, study.sources)

    command = JobCommand(build_arguments, study.run_directories, on_success=record_sources)
    return service.jobs.submit_job(job, command)
