"""The microscopes, and their previews before a run."""

from typing import Annotated

import numpy as np
from fastapi import APIRouter
from pydantic import BaseModel, Field

from cellsense_api.service.dependencies import ServiceDependency
from cellsense_api.service.frame_rendering import encode_data_url
from cellsense_api.service.pagination import Page, PaginatorDependency
from cellsense_api.service.schemas import RequestBody
from cellsense_hardware.devices.configuration import load_configuration
from cellsense_hardware.devices.device_info import DeviceInfo
from cellsense_hardware.devices.settings import StagePosition

router = APIRouter(prefix="/microscopes", tags=["microscopes"])

_MAX_SNAP_SIDE_PX = 2048

StageCoordinate = Annotated[float | None, Field(ge=-1e6, le=1e6)]


class MicroscopeResponse(BaseModel):
    name: str
    virtual: bool = Field(description="Its camera exists only in software.")
    simulated: bool = Field(description="Its images show no real cells.")


class MoveRequest(RequestBody):
    """Stage coordinates. An omitted axis does not move."""

    x_um: StageCoordinate = None
    y_um: StageCoordinate = None
    z_um: StageCoordinate = None


class SnapRequest(RequestBody):
    exposure_ms: float | None = Field(None, gt=0, le=10_000)
    settle_ms: float = Field(100, ge=0, le=10_000)
    cell_diameter_px: float | None = Field(None, gt=0, description="Estimated if omitted.")


class SnapResponse(BaseModel):
    image: str = Field(description="A JPEG, as a data URL.")
    microscope: DeviceInfo
    cells_px: list[tuple[float, float, float]] = Field(description="x, y and diameter of each.")
    cell_diameter_px: float | None
    saturated_share: float


@router.get("")
def list_microscopes(
    service: ServiceDependency, paginator: PaginatorDependency
) -> Page[MicroscopeResponse]:
    """List the `.cfg` files in the data directory's `microscopes`, then the built-in ones."""
    items = []
    for name, microscope in service.data_directory.list_microscopes().items():
        config = load_configuration(microscope)
        items.append(
            MicroscopeResponse(name=name, virtual=config.virtual, simulated=config.simulated)
        )
    return paginator.paginate(items)


@router.post("/{name}/snap", name="snap")
def snap_image(name: str, service: ServiceDependency, body: SnapRequest) -> SnapResponse:
    """Acquire one image and detect its cells. The microscope stays open until released or idle."""
    from cellsense_live.detect.methods import detect_cells  # deferred: it imports ONNX Runtime

    with service.microscope_session.open_preview(name) as preview:
        image = preview.snap_image(body.exposure_ms, settle_ms=body.settle_ms)
        device_info = preview.get_device_info().model_copy(update={"place": preview.get_position()})
    detections = detect_cells(image, diameter_px=body.cell_diameter_px)
    max_value = int(image.max())
    is_full_scale = max_value >= 255 and not max_value & (max_value + 1)  # all bits are set
    return SnapResponse(
        image=encode_data_url(image, _MAX_SNAP_SIDE_PX),
        microscope=device_info,
        cells_px=np.column_stack([detections.yx[:, ::-1], detections.size_px]).round(1).tolist(),
        cell_diameter_px=detections.diameter_px,
        saturated_share=float(np.mean(image == max_value)) if is_full_scale else 0,
    )


@router.post("/{name}/move")
def move_stage(name: str, service: ServiceDependency, body: MoveRequest) -> StagePosition:
    """Move the stage, and return the coordinates that it reached."""
    with service.microscope_session.open_preview(name) as preview:
        return preview.move_stage(**body.model_dump())


@router.post("/{name}/release", status_code=204)
def release_microscope(name: str, service: ServiceDependency) -> None:
    """Close the microscope, so that other programs can open it."""
    service.data_directory.resolve_microscope(name)
    service.microscope_session.close_preview()
