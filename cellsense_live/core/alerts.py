"""Alerts: the faults and findings that a run reports to the user."""

from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

AlertKind = Literal[
    "device_fault",
    "light_not_off",
    "light_changed",
    "saturated",
    "lost_focus",
    "missed_slots",
    "low_disk",
    "run_started",
    "run_ended",
    "run_failed",
    "journal_rebuilt",
    "drift",
    "no_cells",
    "unexplained_texture",
    "damaged_frame",
    "analysis_behind",
    "analysis_failed",
    "differs_from_control",
    "withdrawn",
]


class Alert(BaseModel):
    """One alert. `position` is a position name, or None if it concerns the whole run."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: AlertKind
    message: str
    position: str | None = None
    frame: int | None = None
    time_s: float | None = None
    raised: datetime = Field(default_factory=lambda: datetime.now(UTC))

    @property
    def location(self) -> str:
        """The position and frame as text, such as "A1, frame 3"; empty for the whole run."""
        if self.position is None or self.frame is None:
            return self.position or ""
        return f"{self.position}, frame {self.frame}"
