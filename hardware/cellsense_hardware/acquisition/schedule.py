"""Slots on a fixed grid, and which of them remain to be taken."""

import math
from collections.abc import Iterable

from cellsense_hardware.plan.resolved_plan import ResolvedPlan
from cellsense_live.store.journal import JournalRow

JITTER_TOLERANCE_S = 1.0
"""A delay that any busy PC has. It costs no slot, however short the interval."""


class Schedule:
    """Yields each position's slots once, in order. All times are run times in seconds.

    Parameters
    ----------
    resolved_plan
        The interval and the sites.
    frame_count
        The number of slots of each position.
    next_frames
        For each position, the first slot that has no row.
    """

    def __init__(
        self, resolved_plan: ResolvedPlan, frame_count: int, next_frames: list[int]
    ) -> None:
        self.frame_count = frame_count
        self.is_real_time = resolved_plan.is_real_time
        self._sites, self._interval_s = resolved_plan.sites, resolved_plan.interval_s
        self._next_frames = list(next_frames)
        self._position_order = list(range(len(next_frames)))
        self._time_point_started_s = -math.inf

    @property
    def frame(self) -> int:
        """The first slot for which some position has no row."""
        return min(self._next_frames)

    @property
    def is_done(self) -> bool:
        """Whether every slot has been yielded."""
        return self.frame >= self.frame_count

    @property
    def start_s(self) -> float:
        """When to begin `frame`: on the grid, but at least half an interval after the last."""
        return max(self.frame * self._interval_s, self._time_point_started_s + self._interval_s / 2)

    @property
    def deadline_s(self) -> float:
        """The time after which an image would belong to a later slot than `frame`."""
        if not self.is_real_time:
            return math.inf
        return (self.frame + 1) * self._interval_s + JITTER_TOLERANCE_S

    def begin_time_point(self, now_s: float) -> list[int]:
        """Return the indices of the positions to capture for `frame`, in order."""
        self._time_point_started_s = now_s if self.is_real_time else -math.inf
        return self._get_pending_positions()

    def pop_slot(self, position: int, now_s: float) -> JournalRow:
        """Return the row of the position's next slot, with the time at which it is due."""
        frame = self._next_frames[position]
        self._next_frames[position] += 1
        replay_times_s = self._sites[position].times_s
        due_s = frame * self._interval_s if self._interval_s else now_s
        return JournalRow(
            position, frame, due_s if replay_times_s is None else replay_times_s[frame]
        )

    def skip_positions(self, positions: list[int], status: str, now_s: float) -> list[JournalRow]:
        """Return gaps for the rest of a time point.

        These `positions` go first from now on, so that none is starved.
        """
        index = self._position_order.index(positions[0])
        self._position_order = self._position_order[index:] + self._position_order[:index]
        return self._pop_gaps(positions, status, now_s)

    def skip_past_slots(
        self, now_s: float, status: str, *, tolerance_s: float = JITTER_TOLERANCE_S
    ) -> list[JournalRow]:
        """Return gaps for the slots that are late by over half an interval and `tolerance_s`."""
        rows: list[JournalRow] = []
        if self.is_real_time and now_s > self.frame * self._interval_s + tolerance_s:
            first_reachable = min(math.ceil(now_s / self._interval_s - 0.5), self.frame_count)
            while self.frame < first_reachable:
                rows += self._pop_gaps(self._get_pending_positions(), status, now_s)
        return rows

    def _get_pending_positions(self) -> list[int]:
        frame = self.frame
        return [index for index in self._position_order if self._next_frames[index] == frame]

    def _pop_gaps(self, positions: Iterable[int], status: str, now_s: float) -> list[JournalRow]:
        return [self.pop_slot(position, now_s)._replace(status=status) for position in positions]
