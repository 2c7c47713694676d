"""The specification of a model's image features. It is stored in the model file."""

from typing import Literal, Self

from pydantic import Field, ValidationError

from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.serialization import StrictRecord
from cellsense_live.phenomics.backbones import BackboneSpec

AppearanceMeasure = Literal["variation", "unsuppressed", "single-time", "shape"]
"""The paper's method, and its three baselines."""


class AppearanceRecipe(StrictRecord):
    """Everything needed to compute the same image features in training and in a live run."""

    version: Literal[1] = 1
    measure: AppearanceMeasure = "variation"
    backbone: BackboneSpec | None  # None for shape
    # One diameter and polarity for all wells, so that estimation error cannot identify a well.
    cell_diameter_um: float = Field(gt=0)
    dark_cells: bool = False
    crops_per_minute: int = Field(gt=0)  # for a whole plate

    @classmethod
    def from_text(cls, text: str) -> Self:
        """Parse the JSON of `text`, or raise `CellSenseError`."""
        try:
            return cls.model_validate_json(text)
        except ValidationError as error:
            raise CellSenseError(
                "The model's image features were made by another version of CellSense Live. "
                "Upgrade, or train the model again."
            ) from error

    @property
    def text(self) -> str:
        """The recipe as JSON. Models compare it as a string, so keys and their order are fixed."""
        return self.model_dump_json()

    def get_max_cell_count(self, *, positions: int, interval_s: float) -> int:
        """Divide the crop budget among the positions of a plate.

        Parameters
        ----------
        positions
            The number of positions.
        interval_s
            Time between the frames that are cropped, in seconds.

        Returns
        -------
        int
            The number of cells sampled per position and frame; at least 1.
        """
        return max(1, int(self.crops_per_minute * max(interval_s, 60) / 60 / positions))
