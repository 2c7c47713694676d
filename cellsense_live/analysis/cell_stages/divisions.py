"""Division events, from the parent IDs that the linker assigns."""

from dataclasses import dataclass

import numpy as np

from cellsense_live.analysis.cell_stages.interface import CellFrame, CellStage, Columns
from cellsense_live.core.arrays import Ints
from cellsense_live.core.checkpoints import checkpoint_field
from cellsense_live.core.tracks import NO_PARENT


@dataclass
class DivisionCheckpoint:
    """The tracks whose division has been reported."""

    divided_ids: Ints = checkpoint_field(
        "divided_ids", default_factory=lambda: np.zeros(0, np.int64)
    )


class DivisionStage(CellStage[DivisionCheckpoint]):
    """Reports each parent track once, in the first frame that shows a daughter."""

    name = "division"
    kind = "event"
    checkpoint_type = DivisionCheckpoint

    def advance(self, frame: CellFrame, /) -> Columns:
        """Return the IDs of the tracks that have divided in `frame`."""
        parent_ids = frame.observations["parent_id"]
        parent_ids = parent_ids[parent_ids != NO_PARENT]
        if not len(parent_ids):
            return {}
        new_ids = np.setdiff1d(parent_ids, self.checkpoint.divided_ids)
        self.checkpoint.divided_ids = np.append(self.checkpoint.divided_ids, new_ids)
        return {"track_id": new_ids}
