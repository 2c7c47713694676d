"""The record of how a run's tracks were made, as stored with its results."""

import json
from collections.abc import Iterable
from typing import NamedTuple, Self

from cellsense_live.store.manifest import AnalysisSettings

_CELL_STAGES_KEY = "cell_stages"


class TrackingSettings(NamedTuple):
    """Results are dropped and redone when this record, or the detector's weights, change."""

    analysis: AnalysisSettings
    cell_stages: Iterable[str] | None  # the names of those that ran; None in format 1

    def to_json(self) -> str:
        """Serialise the record for `ResultsWriter`."""
        cell_stages = {_CELL_STAGES_KEY: sorted(self.cell_stages or ())}
        return json.dumps(self.analysis.model_dump(mode="json") | cell_stages)

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Parse `ResultsVersion.settings`."""
        fields = json.loads(text)
        cell_stages = fields.pop(_CELL_STAGES_KEY, None)
        return cls(AnalysisSettings.model_validate(fields), cell_stages)
