"""The rows of a study sheet, and the recordings loaded from them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict, NonNegativeFloat, PositiveFloat

from cellsense_live.core.arrays import Floats
from cellsense_live.core.deaths import Deaths
from cellsense_live.core.field_of_view import AppearanceFeatures
from cellsense_live.core.layout import Position
from cellsense_live.core.tracks import Tracks


class StudyRow(BaseModel):
    """One row of a study sheet."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    path: Path  # absolute; validated to exist
    condition: str
    experiment: str
    position: str | None = None  # None selects every position of `path`
    well: str | None = None
    control: bool = False
    cell_line: str | None = None
    compound: str | None = None
    dose: NonNegativeFloat | None = None
    dose_unit: str | None = None
    pixel_size_um: PositiveFloat | None = None
    interval_s: PositiveFloat | None = None
    cell_diameter_um: PositiveFloat | None = None
    dosed_at_s: NonNegativeFloat | None = None

    def build_position(self, name: str, well_in_run: str | None = None) -> Position:
        """Return the position record that this row assigns to one position of its path.

        Parameters
        ----------
        name
            The position's name.
        well_in_run
            The well that the run itself names, if any.

        Returns
        -------
        Position
            If neither the sheet nor the run names a well, one path and condition is one well.
        """
        default_well = f"{self.path} ({well_in_run or self.condition})"
        return Position(
            name=name,
            well=self.well or default_well,
            condition=self.condition,
            control=self.control,
            compound=self.compound,
            dose=self.dose,
            dose_unit=self.dose_unit,
        )


@dataclass(frozen=True)
class Recording:
    """All the tracks of one position of a study. Its class is `position.condition`."""

    position: Position
    experiment: str
    tracks: Tracks
    interval_s: float
    cell_diameter_um: float
    dosed_at_s: float | None = None
    simulated: bool = False
    appearance_at: Callable[[float], AppearanceFeatures] | None = (
        None  # argument: seconds since the start
    )
    imaging: Mapping[str, float] = field(default_factory=dict)  # these two as in `FieldOfView`
    excluded_time_s: Floats = field(default_factory=lambda: np.zeros(0))
    deaths: Deaths | None = None  # `tracks` shows live cells only
