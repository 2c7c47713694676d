"""Progress reporting of long jobs."""

from collections.abc import Callable

ProgressCallback = Callable[[str, int, int], None]
"""Called with the task name, the number of completed steps and the total number of steps."""


def ignore_progress(task: str, done: int, total: int) -> None:
    """Discard a progress report; the default `ProgressCallback`."""
