"""A position's live and dead cells over time, their survival and their events."""

from typing import Literal, TypeVar

import pandas as pd
from fastapi import APIRouter
from pydantic import BaseModel, Field

from cellsense_api.service.dependencies import PositionQuery, RunDependency
from cellsense_api.service.pagination import Page, Paginator, PaginatorDependency
from cellsense_live.runs import track_tables

router = APIRouter(prefix="/runs/{run_id}", tags=["census"])

_Row = TypeVar("_Row", bound=BaseModel)


class CensusResponse(BaseModel):
    """One frame. A value that is withheld or not measured is null."""

    position: str
    frame: int
    time_s: float
    count: int | None
    live_count: int | None
    dead_count: int | None = Field(description="The cells in view that are known to be dead.")
    area_um2: float | None = Field(description="The mean area of the live cells.")
    wound_area_um2: float | None
    wound_width_um: float | None


class SurvivalResponse(BaseModel):
    """One step of the Kaplan-Meier curve since dosing."""

    position: str
    time_s: float
    at_risk: int
    deaths: int
    survival: float


class EventResponse(BaseModel):
    """A division, or a death, which is dated to when the cell began to round."""

    position: str
    track_id: int
    event: Literal["division", "death"]
    frame: int
    time_s: float


@router.get("/census")
def list_census(
    run: RunDependency, paginator: PaginatorDependency, position: PositionQuery = None
) -> Page[CensusResponse]:
    """List the counts of one position, by default the first."""
    table = track_tables.build_census_table(run.reader, run.get_position_index(position))
    return _paginate_table(table, CensusResponse, paginator)


@router.get("/survival")
def list_survival(
    run: RunDependency, paginator: PaginatorDependency, position: PositionQuery = None
) -> Page[SurvivalResponse]:
    """List the survival curve of one position, by default the first."""
    table = track_tables.build_survival_table(run.reader, run.get_position_index(position))
    return _paginate_table(table, SurvivalResponse, paginator)


@router.get("/events")
def list_events(
    run: RunDependency, paginator: PaginatorDependency, position: PositionQuery = None
) -> Page[EventResponse]:
    """List the divisions and deaths of one position, by default the first."""
    table = track_tables.build_event_table(run.reader, run.get_position_index(position))
    return _paginate_table(table, EventResponse, paginator)


def _paginate_table(table: pd.DataFrame, row_type: type[_Row], paginator: Paginator) -> Page[_Row]:
    rows = (
        table.reindex(columns=list(row_type.model_fields))
        .iloc[paginator.offset :]
        .head(paginator.limit)
    )
    records = rows.astype(object).mask(rows.isna(), None).to_dict("records")
    return paginator.build_page([row_type.model_validate(row) for row in records], len(table))
