"""The plate layout: the well and treatment of each imaged position."""

from pydantic import BaseModel, ConfigDict, Field


class Position(BaseModel):
    """One field of view. Labels are strings, even if they look numeric."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: str = Field(min_length=1, max_length=200)
    well: str | None = None
    condition: str | None = None
    control: bool = False
    compound: str | None = None
    dose: float | None = Field(default=None, ge=0)
    dose_unit: str | None = None

    @property
    def well_name(self) -> str:
        """The replicate. Without a `well`, all positions of one condition form one well."""
        return self.well or self.condition or "dish"
