"""Run time: seconds since a run's first slot was due."""

import sys
import time
from datetime import UTC, datetime, timedelta
from typing import Protocol


def get_monotonic_s() -> float:
    """Return seconds on a clock that all processes share, that counts sleep and cannot be set."""
    if sys.platform == "win32":
        return time.perf_counter()
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


class RunClock(Protocol):
    """The source of run time, which acquisition is given."""

    def get_time_s(self, monotonic_s: float | None = None) -> float:
        """Return the run time at `monotonic_s`, a value of `get_monotonic_s`; by default, now."""

    def advance_towards(self, time_s: float) -> float:
        """Advance to the run time `time_s` if possible. Returns the real seconds left to wait."""

    def get_datetime(self, time_s: float) -> datetime | None:
        """Return the wall-clock time of the run time `time_s`, or None if it has none."""


class RealClock:
    """Runs in real time from the run time `elapsed_s`, whatever is done to the wall clock."""

    def __init__(self, elapsed_s: float) -> None:
        self._origin_s = get_monotonic_s() - elapsed_s

    def get_time_s(self, monotonic_s: float | None = None) -> float:
        return (get_monotonic_s() if monotonic_s is None else monotonic_s) - self._origin_s

    def advance_towards(self, time_s: float) -> float:
        return time_s - self.get_time_s()

    def get_datetime(self, time_s: float) -> datetime | None:
        return datetime.now(UTC) + timedelta(seconds=self.advance_towards(time_s))


class VirtualClock:
    """Is constant while frames are taken, so that a slow PC drops none, and then jumps.

    `max_speed` limits the run seconds that pass in one real second.
    """

    def __init__(self, elapsed_s: float, max_speed: float | None = None) -> None:
        self._time_s = elapsed_s
        self._max_speed = max_speed or float("inf")
        self._last_jump_s = get_monotonic_s()

    def get_time_s(self, monotonic_s: float | None = None) -> float:
        return self._time_s

    def advance_towards(self, time_s: float) -> float:
        wait_s = self._last_jump_s + (time_s - self._time_s) / self._max_speed - get_monotonic_s()
        if wait_s <= 0 and time_s > self._time_s:
            self._time_s, self._last_jump_s = time_s, get_monotonic_s()
        return wait_s

    def get_datetime(self, time_s: float) -> datetime | None:
        return None
