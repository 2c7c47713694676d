"""Rebuilds a journal's contents from the other files of a run. It writes nothing.

The sources of a slot's row, best first: the intact journal, the frame's header, the results of
analysis, what is readable of a corrupt journal, the plan's virtual clock, and an estimate.
"""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

from pydantic import BaseModel

from cellsense_live.core.alerts import Alert
from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.records import BLANK, DAMAGED, TRACKED
from cellsense_live.store.database import select_rows
from cellsense_live.store.frame_times import (
    estimate_start_timestamp,
    interpolate_time_s,
    read_estimated_times,
)
from cellsense_live.store.frames import (
    get_shard_path,
    get_store_path,
    list_stored_frames,
    read_frame_header,
)
from cellsense_live.store.journal_inspection import (
    DAMAGED_JOURNAL_DIRECTORY,
    JournalCondition,
    read_time_axis_length,
    salvage_journal,
)
from cellsense_live.store.journal_records import (
    DISK_RESERVE_FILE,
    JOURNAL_FILE,
    NOT_STORED,
    RESOLVED_PLAN_FILE,
    STORED,
    JournalContents,
    JournalRow,
    RunState,
    RunStateName,
    Slot,
)
from cellsense_live.store.manifest import Manifest
from cellsense_live.store.results import RESULTS_FILE

_ANALYSED = (TRACKED, BLANK, DAMAGED)  # the statuses that results give to stored frames
_CAUSES = {"outdated": "out of date", "empty": "empty or missing", "corrupt": "corrupt"}


@dataclass(frozen=True)
class RecoveredJournal:
    """What the journal should hold."""

    contents: JournalContents
    estimated_times_s: dict[Slot, float]  # of stored frames, earlier estimates included
    has_all_slots: bool  # every planned slot has a row


class _PlannedSite(BaseModel):
    times_s: list[float] | None = None


class _PlannedTiming(BaseModel):
    """The keys of `RESOLVED_PLAN_FILE` that say when frames are due."""

    virtual_clock: bool = False
    interval_s: float = 0.0  # 0 if the frames lie on no grid
    frames: int = 0
    sites: list[_PlannedSite] = []


def recover_journal(
    run_directory: Path, manifest: Manifest, condition: JournalCondition
) -> RecoveredJournal | None:
    """Rebuild a journal that `inspect_journal` did not find current.

    Returns
    -------
    RecoveredJournal or None
        None for a new run, whose journal is rightly empty.
    """
    return _Recovery(run_directory, manifest, condition).recover()


class _Recovery:
    def __init__(
        self, run_directory: Path, manifest: Manifest, condition: JournalCondition
    ) -> None:
        self._run_directory, self._manifest, self._condition = run_directory, manifest, condition
        self._store_paths = [get_store_path(run_directory, p.name) for p in manifest.positions]
        self._is_acquired = manifest.origin == "microscope"
        self._timing = _PlannedTiming()
        with suppress(OSError, ValueError):
            text = (run_directory / RESOLVED_PLAN_FILE).read_bytes()
            self._timing = _PlannedTiming.model_validate_json(text)
        self._recorded = salvage_journal(run_directory / JOURNAL_FILE)
        self._started = self._recorded.state and self._recorded.state.started
        self._estimated_times_s = read_estimated_times(run_directory)
        self._rows: dict[Slot, JournalRow] = {}

    def recover(self) -> RecoveredJournal | None:
        analysed_rows = self._read_analysed_rows()
        if self._manifest.origin == "tracks":
            return self._recover_track_table(analysed_rows)
        intact_rows = _index_rows(self._recorded.rows if self._condition == "outdated" else [])
        stored_slots = [
            (position, frame)
            for position, path in enumerate(self._store_paths)
            for frame in list_stored_frames(path)
        ]
        self._rows = analysed_rows | self._select_salvaged_rows(analysed_rows)
        for slot in stored_slots:
            if slot not in intact_rows:
                self._add_row_from_header(slot)
        self._rows |= intact_rows
        if not self._rows and not stored_slots and self._condition == "empty":
            return None
        self._add_untimed_frames(stored_slots)
        unexplained_gap_count = self._add_gaps()

        new_slots = sorted(self._rows.keys() - intact_rows.keys(), key=lambda slot: slot[::-1])
        estimate_count = len(self._estimated_times_s.keys() & set(new_slots))
        planned_counts = self._count_planned_slots()
        has_all_slots = any(planned_counts) and all(
            (position, count - 1) in self._rows
            for position, count in enumerate(planned_counts)
            if count
        )
        state, alerts = self._recorded.state or RunState(), list(self._recorded.alerts)
        # A kill between a frame and its row leaves one such frame; an import writes in batches.
        follows_kill = bool(
            self._condition == "outdated"
            and (state.active or state.state == "failed")
            and (len(new_slots) == 1 or not self._is_acquired)
        )
        if not follows_kill or (estimate_count and self._is_acquired):
            alerts.append(self._describe_recovery(new_slots, estimate_count))
        if not follows_kill:
            needs_source = bool(estimate_count or unexplained_gap_count)
            state = self._infer_state(has_all_slots, needs_source, alerts[-1].message)
        frames_planned = max(state.frames_planned, *planned_counts)
        state = state.model_copy(update={"frames_planned": frames_planned})
        rows = [*intact_rows.values(), *(self._rows[slot] for slot in new_slots)]
        contents = JournalContents(_order_rows(rows), alerts, state)
        return RecoveredJournal(contents, self._estimated_times_s, has_all_slots)

    def _recover_track_table(
        self, analysed_rows: dict[Slot, JournalRow]
    ) -> RecoveredJournal | None:
        """A run from a track table has no rows, only a state."""
        if not analysed_rows and self._condition == "empty":
            return None
        frame_count = max((frame + 1 for _, frame in analysed_rows), default=0)
        state = RunState(state="completed", frames_planned=frame_count)
        return RecoveredJournal(JournalContents(state=state), {}, has_all_slots=True)

    def _read_analysed_rows(self) -> dict[Slot, JournalRow]:
        """Analysis copies the time of each slot, and the cause of each gap, into its results."""
        query = "SELECT position, frame, time_s, status FROM frames"
        try:
            records = select_rows(self._run_directory / RESULTS_FILE, query)
        except CellSenseError:
            return {}
        return _index_rows(
            [
                JournalRow(position, frame, time_s, STORED if status in _ANALYSED else status)
                for position, frame, time_s, status in records
            ]
        )

    def _select_salvaged_rows(self, analysed: dict[Slot, JournalRow]) -> dict[Slot, JournalRow]:
        """Return the rows of corrupt journals that the rest of the run does not contradict."""
        pattern = f"{DAMAGED_JOURNAL_DIRECTORY}/*/{JOURNAL_FILE}"
        journals = [
            *map(salvage_journal, sorted(self._run_directory.glob(pattern))),
            self._recorded,
        ]
        planned_counts = self._count_planned_slots()
        rows = {}
        for journal in journals:
            self._started = self._started or (journal.state and journal.state.started)
            for slot, row in _index_rows(journal.rows).items():
                is_planned = (
                    0 <= row.position < len(planned_counts)
                    and 0 <= row.frame < planned_counts[row.position]
                )
                if is_planned and analysed.get(slot, row)[:4] == row[:4]:
                    rows[slot] = row
        return rows

    def _add_row_from_header(self, slot: Slot) -> None:
        position, frame = slot
        header = read_frame_header(self._store_paths[position], frame)
        if header is not None:
            fields = header.model_dump(exclude={"run_started"})
            self._rows[slot] = JournalRow(position, frame, **fields)
            self._started = header.run_started or self._started
        elif slot in self._rows and self._rows[slot].status != STORED:
            del self._rows[slot]  # the file disproves the gap

    def _add_untimed_frames(self, stored_slots: list[Slot]) -> None:
        """Add the stored frames that no record covers, with estimated times if need be."""
        untimed_slots = [slot for slot in stored_slots if slot not in self._rows]
        if not untimed_slots and self._started:
            return
        interval_s, modified_timestamps, start_timestamp = self._timing.interval_s, {}, None
        if interval_s and not self._timing.virtual_clock:
            for position, frame in stored_slots:
                path = get_shard_path(self._store_paths[position], frame)
                modified_timestamps[position, frame] = path.stat().st_mtime
            times_s = {slot: row.time_s for slot, row in self._rows.items()}
            start_timestamp = estimate_start_timestamp(modified_timestamps, times_s, interval_s)
        if self._is_acquired and not self._started:
            self._started = self._manifest.created  # a run is started as soon as it is created
            if start_timestamp is not None:
                self._started = datetime.fromtimestamp(start_timestamp, UTC)
        for slot, time_s in self._get_nominal_times_s(untimed_slots).items():
            if start_timestamp is not None:
                delay_s = modified_timestamps[slot] - start_timestamp - time_s
                time_s += delay_s if 0 < delay_s < interval_s else 0.0
            if not self._timing.virtual_clock:  # which takes each frame exactly when it is due
                time_s = self._estimated_times_s.setdefault(slot, time_s)
            self._rows[slot] = JournalRow(*slot, time_s)

    def _add_gaps(self) -> int:
        """Give each position a row for every slot up to its last. Returns the number added."""
        ends = dict.fromkeys(range(len(self._store_paths)), 0)
        for position, frame in self._rows:
            ends[position] = max(ends.get(position, 0), frame)
        if self._is_acquired:  # a time point begins only when the previous one has ended
            ends = dict.fromkeys(ends, max(ends.values()))
        gap_slots = [
            (position, frame)
            for position, end in ends.items()
            for frame in range(end)
            if (position, frame) not in self._rows
        ]
        for slot, time_s in self._get_nominal_times_s(gap_slots).items():
            self._rows[slot] = JournalRow(*slot, time_s, NOT_STORED)
        return len(gap_slots)

    def _get_nominal_times_s(self, slots: list[Slot]) -> dict[Slot, float]:
        """Return when each slot was due or, off a grid, a time between its neighbours' times."""
        known_times_s: dict[int, dict[int, float]] = {}
        for (position, frame), row in self._rows.items():
            known_times_s.setdefault(position, {})[frame] = row.time_s
        replay_times_s = {
            index: site.times_s or [] for index, site in enumerate(self._timing.sites)
        }
        times_s = {}
        for position, frame in slots:
            if frame < len(replay_times_s.get(position, [])):
                time_s = replay_times_s[position][frame]
            elif self._timing.interval_s:
                time_s = frame * self._timing.interval_s
            else:
                known = known_times_s.get(position, {})
                time_s = interpolate_time_s(frame, known, self._manifest.interval_s)
            times_s[position, frame] = time_s
        return times_s

    def _count_planned_slots(self) -> list[int]:
        """Return each position's number of slots; 0 if it is unknown."""
        names = [position.name for position in self._manifest.positions]
        counts = [read_time_axis_length(self._run_directory, name) for name in names]
        return [max(*counts, self._timing.frames)] * len(counts) if self._is_acquired else counts

    def _infer_state(self, has_all_slots: bool, needs_source: bool, message: str) -> RunState:
        name: RunStateName
        if not self._is_acquired:  # a resume reads true times and missing frames from the videos
            has_all_stores = all(self._count_planned_slots())
            is_complete = has_all_slots and has_all_stores and not needs_source
            name = "completed" if is_complete else "interrupted"
        elif (self._run_directory / DISK_RESERVE_FILE).exists():
            name = "interrupted"
        else:  # the service must not restart a microscope for a run that had ended
            name = "completed" if has_all_slots else "stopped"
        return RunState(state=name, reason=message, started=self._started)

    def _describe_recovery(self, new_slots: list[Slot], estimate_count: int) -> Alert:
        frame_count = sum(self._rows[slot].status == STORED for slot in new_slots)
        message = (
            f"{JOURNAL_FILE} was {_CAUSES[self._condition]}, so the records of {frame_count} "
            "stored frames were rebuilt. No frame was changed."
        )
        if estimate_count:
            message += f" The times of {estimate_count} of them are estimates."
        return Alert(kind="journal_rebuilt", message=message)


def _index_rows(rows: list[JournalRow]) -> dict[Slot, JournalRow]:
    return {(row.position, row.frame): row for row in rows}


def _order_rows(rows: list[JournalRow]) -> list[JournalRow]:
    """Keep the commit order, unless it puts a position's rows out of slot order."""
    by_position = sorted(rows, key=lambda row: row.position)
    if all(first[:2] < second[:2] for first, second in pairwise(by_position)):
        return rows
    return sorted(rows, key=lambda row: (row.frame, row.position))
