"""FastAPI dependencies and query parameters that several routes share."""

from typing import Annotated

from fastapi import Depends, Query, Request

from cellsense_api.service.schemas import FrameIndex
from cellsense_api.service.state import RunContext, ServiceState


def get_service(request: Request) -> ServiceState:
    """Return the state of the service that received `request`."""
    service: ServiceState = request.app.state.service
    return service


async def _inject_service(request: Request) -> ServiceState:
    """As a coroutine, this dependency does not go through the thread pool."""
    return get_service(request)


def _inject_run(run_id: str, request: Request) -> RunContext:
    return get_service(request).open_run(run_id)


ServiceDependency = Annotated[ServiceState, Depends(_inject_service)]
RunDependency = Annotated[RunContext, Depends(_inject_run)]
PositionQuery = Annotated[str | None, Query(max_length=200, description="A position's name.")]
SnapshotFrameQuery = Annotated[
    FrameIndex | None, Query(description="Use the last snapshot at or before this frame.")
]
FileNameQuery = Annotated[str, Query(min_length=1, max_length=1000)]
