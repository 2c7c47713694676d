"""The journal's records and tables."""

import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from cellsense_live.core.alerts import Alert

JOURNAL_FILE = "journal.sqlite"
RESOLVED_PLAN_FILE = "acquisition.json"
DISK_RESERVE_FILE = "ballast.bin"
"""Reserves disk space for the journal's last records. Acquisition deletes it when it ends."""

STORED = "stored"
NOT_STORED = "not_stored"
"""The status of a gap whose cause was lost with the journal."""

JOURNAL_SCHEMA = """
CREATE TABLE IF NOT EXISTS frames (
    position INTEGER NOT NULL, frame INTEGER NOT NULL, time_s REAL NOT NULL, status TEXT NOT NULL,
    x_um REAL, y_um REAL, z_um REAL, light_s REAL NOT NULL, seq INTEGER PRIMARY KEY,
    UNIQUE (position, frame)
);
CREATE TABLE IF NOT EXISTS alerts (seq INTEGER PRIMARY KEY, alert TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS run (only INTEGER PRIMARY KEY CHECK (only = 1), state TEXT NOT NULL)
"""
ROW_COLUMNS = "position, frame, time_s, status, x_um, y_um, z_um, light_s, seq"

Slot = tuple[int, int]
"""A position index and a frame index."""

RunStateName = Literal[
    "created", "starting", "running", "paused", "completed", "stopped", "failed", "interrupted"
]


class JournalRow(NamedTuple):
    """One slot at one position."""

    position: int  # index into the manifest's positions
    frame: int
    time_s: float  # since the start; for a gap, when the frame was due
    status: str = STORED  # or the cause of the gap
    x_um: float | None = None
    y_um: float | None = None
    z_um: float | None = None
    light_s: float = 0.0  # total illumination in this slot, with retries and autofocus
    seq: int = 0  # commit order, from 1; the journal assigns it


class RunState(BaseModel):
    """The state of acquisition.

    created -> starting -> running <-> paused -> completed, stopped (by the user) or failed (with a
    reason). A run whose writer has died reads as interrupted. All but completed can be resumed.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    state: RunStateName = "created"
    reason: str | None = None
    frames_planned: int = 0  # slots for each position
    earlier_frame_counts: tuple[int, ...] = ()  # at which it had completed, and was then extended
    started: datetime | None = None  # when slot 0 was due
    next_slot: datetime | None = None  # None unless a real clock is running

    @property
    def active(self) -> bool:
        """Whether more rows can be added without a resume."""
        return self.state in ("starting", "running", "paused")


@dataclass
class JournalContents:
    """A whole journal in memory. `state` is None if none is recorded."""

    rows: list[JournalRow] = field(default_factory=list)
    alerts: list[Alert] = field(default_factory=list)
    state: RunState | None = None


def insert_rows(connection: sqlite3.Connection, rows: Iterable[JournalRow]) -> None:
    """Append `rows` in the caller's transaction. Their `seq` is assigned anew."""
    connection.executemany(
        f"INSERT INTO frames ({ROW_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL)",
        (row[:-1] for row in rows),
    )


def insert_alert(connection: sqlite3.Connection, alert: Alert) -> None:
    """Append `alert` in the caller's transaction."""
    connection.execute("INSERT INTO alerts (alert) VALUES (?)", (alert.model_dump_json(),))


def replace_state(connection: sqlite3.Connection, state: RunState) -> None:
    """Record `state` in the caller's transaction."""
    connection.execute("REPLACE INTO run (only, state) VALUES (1, ?)", (state.model_dump_json(),))


def replace_contents(connection: sqlite3.Connection, contents: JournalContents) -> None:
    """Replace all of a journal with `contents`, in one transaction."""
    with connection:
        for table in ("frames", "alerts", "run"):
            connection.execute(f"DELETE FROM {table}")
        insert_rows(connection, contents.rows)
        for alert in contents.alerts:
            insert_alert(connection, alert)
        if contents.state is not None:
            replace_state(connection, contents.state)
