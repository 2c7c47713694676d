"""The parameters of a simulated dish."""

import math
from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt

Morphology = Literal["compact", "flat"]
DeathMode = Literal["rounding", "blebbing", "swelling", "detaching", "rocking"]


class DishSettings(BaseModel):
    """Parameters of one field of view. Equal settings give identical cells and images."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    seed: int = Field(0, ge=0)
    shape_px: tuple[PositiveInt, PositiveInt] = (3030, 3636)
    pixel_size_um: PositiveFloat = 0.33

    cells: int = Field(300, ge=0, le=100_000)
    cell_diameter_um: PositiveFloat = 16.0
    morphology: Morphology = "compact"  # "flat": low-contrast cells in sheets, near focus
    cluster_size: PositiveInt = 25  # cells seeded together; 1 gives a sparse culture
    loose_share: float = Field(0.1, ge=0, le=1)  # fraction of cells seeded outside any cluster
    spreading: float = Field(0.6, ge=0, le=2)  # 0 is round, 1 is lobed and elongated
    speed_um_per_min: NonNegativeFloat = 0.8
    flow_um_per_min: tuple[float, float] = (0.0, 0.0)  # (y, x) velocity common to all live cells
    cycle_h: PositiveFloat | None = 26.0  # None disables divisions
    deaths_per_day: NonNegativeFloat = 0.04  # hazard rate per cell
    death_modes: tuple[DeathMode, ...] = Field(get_args(DeathMode), min_length=1)

    dose: NonNegativeFloat = 0.0
    dosed_at_s: float = 0.0
    ec50: PositiveFloat = 1.0  # in the unit of `dose`
    onset_s: PositiveFloat = 900.0
    motility_effect: float = Field(0.6, ge=-2, le=1)  # fraction of speed lost at full response
    shape_effect: float = Field(0.6, ge=-2, le=1)  # likewise for shape change rate and amplitude
    lethal_effect_per_day: NonNegativeFloat = 0.0  # hazard rate added at full response

    variation: NonNegativeFloat = 0.08  # between-dish SD of log speed and log shape change rate
    experiment: int = Field(0, ge=0)  # dishes of one experiment share a random effect
    experiment_variation: NonNegativeFloat = 0.0

    drift_um_per_h: NonNegativeFloat = 1.0
    jitter_um: NonNegativeFloat = 0.0  # SD of the stage's positioning error in each frame
    dosing_jump_um: tuple[float, float] = (0.0, 0.0)  # (y, x) offset of the dish after dosing
    debris_per_mm2: NonNegativeFloat = 120.0
    photons: PositiveFloat = 5000.0  # per background pixel; determines the shot noise

    @property
    def size_um(self) -> tuple[float, float]:
        """Height and width of the field of view."""
        return self.shape_px[0] * self.pixel_size_um, self.shape_px[1] * self.pixel_size_um

    def get_drug_response(self, time_s: float) -> float:
        """Return the fraction of the drug's maximum effect at a time.

        Parameters
        ----------
        time_s : float
            Time since seeding, in seconds.

        Returns
        -------
        float
            From 0 to 1: the Hill equation (coefficient 1) times an exponential onset.
        """
        exposure_s = max(time_s - self.dosed_at_s, 0.0)
        return self.dose / (self.dose + self.ec50) * -math.expm1(-exposure_s / self.onset_s)
