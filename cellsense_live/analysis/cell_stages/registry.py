"""The registered cell stages, and the stage that runs them all."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cellsense_live.analysis.cell_stages.deaths import DeathStage
from cellsense_live.analysis.cell_stages.divisions import DivisionStage
from cellsense_live.analysis.cell_stages.interface import CellFrame, CellStage, Columns
from cellsense_live.analysis.cell_stages.wounds import WoundStage
from cellsense_live.analysis.stage import AnalysisStage
from cellsense_live.core.arrays import Checkpoint
from cellsense_live.core.checkpoints import dump_checkpoint, load_checkpoint
from cellsense_live.core.records import TRACKED, RecordArray, StageOutput
from cellsense_live.store.manifest import Manifest

CELL_STAGES: list[type[CellStage[Any]]] = [
    DivisionStage,
    DeathStage,
    WoundStage,
]


class CellStageGroup(AnalysisStage[CellFrame, dict[str, Checkpoint], list[StageOutput]]):
    """Runs every stage of `CELL_STAGES` on one position.

    Parameters
    ----------
    manifest
        Passed to each stage.
    checkpoints
        The stored checkpoint of each stage by name; empty before the first frame.
    """

    def __init__(self, manifest: Manifest, checkpoints: Mapping[str, Checkpoint]) -> None:
        self._stages = [
            stage_type(
                manifest,
                load_checkpoint(stage_type.checkpoint_type, checkpoints[stage_type.name])
                if checkpoints
                else stage_type.checkpoint_type(),
            )
            for stage_type in CELL_STAGES
        ]

    @property
    def checkpoint(self) -> dict[str, Checkpoint]:
        """The checkpoint of each stage by name, in its stored form."""
        return {stage.name: dump_checkpoint(stage.checkpoint) for stage in self._stages}

    def advance(self, frame: CellFrame, /) -> list[StageOutput]:
        """Return the output of each stage that has rows for `frame`."""
        if frame.metrics.status != TRACKED:
            return []
        outputs = []
        for stage in self._stages:
            columns = stage.advance(frame)
            if any(np.size(values) for values in columns.values()):
                records = _pack_records(columns, frame, with_time=stage.kind == "event")
                outputs.append(StageOutput(stage.name, stage.kind, frame.metrics.frame, records))
        return outputs


def _pack_records(columns: Columns, frame: CellFrame, *, with_time: bool) -> RecordArray:
    defaults: dict[str, Any] = {"frame": np.int64(frame.metrics.frame)}
    if with_time:
        defaults["time_s"] = np.float64(frame.metrics.time_s)
    arrays = {name: np.asarray(values) for name, values in {**defaults, **columns}.items()}
    dtype = [(name, values.dtype) for name, values in arrays.items()]
    records = np.zeros(max(values.size for values in arrays.values()), dtype)
    for name, values in arrays.items():
        records[name] = values
    return records
