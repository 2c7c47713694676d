"""The model files of the data directory."""

from fastapi import APIRouter
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field

from cellsense_api.service.dependencies import ServiceDependency
from cellsense_api.service.model_sources import TrainingSource, read_training_sources
from cellsense_api.service.pagination import Page, PaginatorDependency
from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.evaluation import Evaluation, ModelCard
from cellsense_live.learn.model import load_model

router = APIRouter(prefix="/models", tags=["models"])


class ModelFileResponse(BaseModel):
    name: str
    card: ModelCard | None = None
    sources: list[TrainingSource] = Field([], description="Empty if it was trained elsewhere.")
    problem: str | None = Field(None, description="Why the file cannot be loaded.")


@router.get("")
def list_models(
    service: ServiceDependency, paginator: PaginatorDependency
) -> Page[ModelFileResponse]:
    """List the model files, each with its card or the reason why it cannot be loaded."""
    model_paths, items = service.data_directory.list_models(), []
    for name in paginator.slice_items(list(model_paths)):
        try:
            card, sources = (
                load_model(model_paths[name]).card,
                read_training_sources(model_paths[name]),
            )
            items.append(ModelFileResponse(name=name, card=card, sources=sources))
        except CellSenseError as error:
            items.append(ModelFileResponse(name=name, problem=str(error)))
    return paginator.build_page(items, len(model_paths))


@router.get("/{name}/evaluation")
def get_model_evaluation(name: str, service: ServiceDependency) -> Evaluation:
    """Return the model's evaluation on held-out wells, as stored by its training."""
    return load_model(service.data_directory.resolve_model(name)).evaluation


@router.get("/{name}/download", response_class=FileResponse)
def download_model(name: str, service: ServiceDependency) -> FileResponse:
    """Return the model file."""
    path = service.data_directory.resolve_model(name)
    return FileResponse(path, filename=path.name, media_type="application/octet-stream")
