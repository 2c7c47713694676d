"""The wound's area and width, in a scratch assay."""

from cellsense_live.analysis.cell_stages.interface import CellFrame, CellStage, Columns
from cellsense_live.morphology.wound import WoundCheckpoint, measure_wound
from cellsense_live.runs.wounds import WOUND_STAGE


class WoundStage(CellStage[WoundCheckpoint]):
    """Measures each frame from the first that shows a scratch."""

    name = WOUND_STAGE
    kind = "field"
    checkpoint_type = WoundCheckpoint

    def advance(self, frame: CellFrame, /) -> Columns:
        """Return one row for `frame`, or none if the run is no scratch assay."""
        pixel_size_um, diameter_um = self.manifest.pixel_size_um, frame.metrics.cell_diameter_um
        if self.manifest.analysis.assay != "scratch" or frame.image is None or not diameter_um:
            return {}
        if wound := measure_wound(frame.image, diameter_um / pixel_size_um, self.checkpoint):
            return {
                "wound_area_um2": [wound.area_px * pixel_size_um**2],
                "wound_width_um": [wound.width_px * pixel_size_um],
            }
        return {}
