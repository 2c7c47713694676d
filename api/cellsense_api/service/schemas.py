"""Request and response models that several routes share. Their field names are the REST API."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from cellsense_hardware.plan.resolved_plan import MAX_FRAMES
from cellsense_live.core.alerts import Alert
from cellsense_live.core.evaluation import ModelCard, ValidationSummary
from cellsense_live.core.layout import Position
from cellsense_live.core.predictions import GroupPrediction
from cellsense_live.store.journal import RunStateName

ANALYSIS_PENDING_REASON = "No prediction yet: these frames are still being analysed."

FrameIndex = Annotated[int, Field(ge=0, le=100 * MAX_FRAMES)]


class RequestBody(BaseModel):
    """The base of all request bodies. Unknown keys and non-finite numbers are rejected."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class PredictionResponse(BaseModel):
    label: str
    probabilities: dict[str, float]
    votes: dict[str, int] = Field({}, description="The number of a group's tracks with each label.")
    validation: ValidationSummary | None = Field(description="The model's held-out accuracy.")


class PredictionFields(BaseModel):
    prediction: PredictionResponse | None
    reason: str | None = Field(description="Why there is no prediction.")


def build_prediction_fields(
    prediction: GroupPrediction | None, validation: ValidationSummary | None
) -> PredictionFields:
    """Convert a stored prediction to its response fields.

    Parameters
    ----------
    prediction
        The stored prediction or abstention, or None if analysis has not reached it.
    validation
        The model's held-out accuracy at the time of the prediction.
    """
    if prediction is None:
        return PredictionFields(prediction=None, reason=ANALYSIS_PENDING_REASON)
    if prediction.label is None or prediction.probabilities is None:
        return PredictionFields(prediction=None, reason=prediction.reason)
    response = PredictionResponse(
        label=prediction.label,
        probabilities=prediction.probabilities,
        votes=prediction.votes,
        validation=validation and validation.select_label(prediction.label),
    )
    return PredictionFields(prediction=response, reason=None)


class RunSummary(BaseModel):
    id: str
    state: RunStateName | Literal["unreadable"]
    reason: str | None = Field(None, description="Why the run ended, or cannot be read.")
    problem: str | None = Field(None, description="Why its processes cannot be restarted.")
    simulated: bool = False
    origin: Literal["microscope", "video", "tracks"] | None = None
    source: str | None = None
    created: datetime | None = None
    positions: int = 0
    conditions: list[str] = []
    interval_s: float | None = None
    frames_planned: int = 0
    frames_analysed: int = Field(
        0, description="The minimum over positions; for a run from files, the maximum."
    )
    images_stored: int = Field(0, description="Over all positions.")
    images_missing: int = Field(0, description="The slots so far, of all positions, with no image.")
    ends: datetime | None = Field(None, description="When the last slot is due on a real clock.")
    has_model: bool = False


class RunStatus(RunSummary):
    pixel_size_um: float
    started: datetime | None
    next_slot: datetime | None = Field(description="Null unless a real clock is running.")
    frames_taken: int = Field(description="The number of time slots so far, gaps included.")
    images: dict[str, int] = Field(description="The number of slots by status, over all positions.")
    time_s: float = Field(description="The time of the latest frame since the start.")
    dosed_at_s: float | None
    dosing_confirmed: bool = Field(description="False while `dosed_at_s` is only the plan's.")
    layout_warnings: list[str] = Field(description="Labels that would spoil the comparison.")
    analysing: bool = Field(description="Whether the results are still being updated.")
    results_outdated: bool = Field(description="The latest snapshot predates a changed input.")
    analysis: str = Field(description="Changes when the tracks, and their IDs, are recomputed.")
    detector_weights: str | None = Field(
        description="SHA-256 of the weights behind the results. Null if unknown or unused."
    )
    detector_weights_current: bool = Field(
        description="False if the next analysis will redo the results with other weights."
    )
    snapshot_frame: int | None = Field(description="Clusters and predictions are as of this frame.")
    snapshot_revision: int = Field(description="Increases when clusters or predictions change.")
    marks: int = Field(description="The number of annotations.")
    alerts: int
    model: ModelCard | None


class PositionStatus(Position, PredictionFields):
    """The prediction is that of the position's whole well."""

    replicate: str = Field(description="The well's name, or a default if the layout gives none.")
    excluded: bool
    status: str | None = Field(description="Of the latest slot: `stored`, or the cause of its gap.")
    last_frame: int | None
    stored_frame: int | None
    analysed_frame: int | None
    withheld: str | None = Field(description="Why its counts and predictions are withheld.")
    cells: int | None


class RunChanges(BaseModel):
    cursor: str = Field(description="Pass it as `since` in the next poll.")
    reset: bool = Field(description="The response is complete: discard earlier responses.")
    run: RunStatus | None = Field(description="Null if unchanged.")
    positions: list[PositionStatus]
    alerts: list[Alert]
