"""The death rate and the cell area of one position."""

from cellsense_live.core.field_of_view import FieldOfView
from cellsense_live.core.measures import Measure
from cellsense_live.events.survival import build_risk_sets
from cellsense_live.morphology.area import estimate_mean_area
from cellsense_live.motility.denoised_motion import Estimate

_MIN_DEATH_COUNT = 0.5  # for the Poisson error of a position without deaths


def estimate_death_rate(period: FieldOfView) -> dict[Measure, Estimate]:
    """Estimate the hazard in deaths per cell-day. The result is empty without images."""
    if (risk_sets := build_risk_sets(period)) is None:
        return {}
    death_count, days = int(risk_sets.deaths.sum()), risk_sets.exposure_days
    standard_error = max(death_count, _MIN_DEATH_COUNT) ** 0.5 / days
    return {"death": Estimate(death_count / days, days, standard_error)}


def estimate_area(period: FieldOfView) -> dict[Measure, Estimate]:
    """Estimate the mean area of the live cells in µm². The result is empty without images."""
    if (estimate := estimate_mean_area(period.tracks)) is None:
        return {}
    mean_um2, standard_error_um2 = estimate
    return {"area": Estimate(mean_um2, float(len(period.tracks.frame)), standard_error_um2)}
