"""Death events, from the images of the tracked cells."""

import numpy as np

from cellsense_live.analysis.cell_stages.interface import CellFrame, CellStage, Columns
from cellsense_live.events.death import DeathCheckpoint, DeathDetector
from cellsense_live.events.death_log import DEATH_STAGE, LOG_DTYPE
from cellsense_live.events.patches import PatchSampler


class DeathStage(CellStage[DeathCheckpoint]):
    """Stores the log of `DeathDetector`. A death can be revoked, so readers replay the log."""

    name = DEATH_STAGE
    kind = "event"
    checkpoint_type = DeathCheckpoint

    def advance(self, frame: CellFrame, /) -> Columns:
        """Return the log entries of `frame`; none for imported tracks."""
        metrics, manifest = frame.metrics, self.manifest
        if frame.image is None or not len(frame.observations) or not metrics.cell_diameter_um:
            return {}
        drift_um = np.array([metrics.drift_y_um, metrics.drift_x_um])
        sampler = PatchSampler(
            frame.image, manifest.pixel_size_um, metrics.cell_diameter_um, drift_um
        )
        detector = DeathDetector(metrics, frame.observations, sampler, manifest.interval_s)
        log = detector.update_checkpoint(self.checkpoint)
        return {name: log[name] for name in LOG_DTYPE.names or ()}
