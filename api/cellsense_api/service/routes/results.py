"""A run's well-level results: the comparison with the control, and time series."""

from fastapi import APIRouter
from pydantic import BaseModel

from cellsense_api.service.dependencies import PositionQuery, RunDependency
from cellsense_api.service.errors import NotFoundError
from cellsense_api.service.snapshot_history import MeasureCurves, PredictionHistory
from cellsense_live.comparison.proliferation import Proliferation, summarise_proliferation
from cellsense_live.core.comparison import Comparison, Effect
from cellsense_live.core.effect_text import EffectText, format_effect, list_caveats
from cellsense_live.core.measures import Measure
from cellsense_live.core.response_text import summarise_response

router = APIRouter(prefix="/runs/{run_id}", tags=["results"])


class DisplayedEffect(Effect):
    """An effect, with the wording and rounding that the terminal and the report use too."""

    text: EffectText


class DisplayedComparison(Comparison):
    effects: list[DisplayedEffect]  # type: ignore[assignment]
    caveats: list[str]


class ResponseSummary(BaseModel):
    simulated: bool
    sentences: list[str]


@router.get("/summary")
def get_summary(run: RunDependency) -> ResponseSummary:
    """Return a sentence for each condition that changes death, growth, speed or area."""
    snapshot = run.reader.results.read_snapshot()
    sentences = summarise_response(snapshot.comparison) if snapshot else []
    return ResponseSummary(simulated=run.reader.manifest.simulated, sentences=sentences)


@router.get("/comparison")
def get_comparison(run: RunDependency) -> DisplayedComparison:
    """Return each condition's comparison with the control, at the latest snapshot."""
    if snapshot := run.reader.results.read_snapshot():
        comparison = snapshot.comparison
        effects = [DisplayedEffect(**dict(e), text=format_effect(e)) for e in comparison.effects]
        fields = dict(comparison) | {"effects": effects}
        return DisplayedComparison(**fields, caveats=list_caveats(comparison))
    raise NotFoundError("There is no comparison until the first frames have been analysed.")


@router.get("/proliferation")
def get_proliferation(run: RunDependency) -> Proliferation:
    """Return each condition's doubling time and GR value, and each compound's GR50 and GRmax."""
    snapshot = run.reader.results.read_snapshot()
    return summarise_proliferation(snapshot.comparison if snapshot else None)


@router.get("/curves")
def get_curves(run: RunDependency, measure: Measure = "speed") -> MeasureCurves:
    """Return `measure` for each condition over time, with its effect against the control."""
    return run.history.get_curves(measure)


@router.get("/predictions")
def get_predictions(run: RunDependency, position: PositionQuery = None) -> PredictionHistory:
    """Return the prediction for the well of `position` over time."""
    return run.history.get_predictions(run.get_position_index(position))
