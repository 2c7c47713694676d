"""Settings of crop preprocessing. They are stored in the model file."""

from pydantic import Field

from cellsense_live.core.serialization import StrictRecord


class CropPreprocessing(StrictRecord):
    """Steps beyond the paper's, which remove illumination, defocus and noise from a crop."""

    highlights: float = Field(0, ge=0)  # added to clipped pixels, as a fraction of shadow depth
    blur: float = Field(0, ge=0, le=1)  # SD in cell diameters
    level: bool = False  # whether a linear illumination gradient is removed
    floor: float = Field(0, ge=0, lt=1)  # contrast below this fraction of the peak is zeroed


PAPER_PREPROCESSING = CropPreprocessing()
