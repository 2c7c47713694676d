"""Console output: messages, tables and progress bars. No text is interpreted as Rich markup."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from threading import Lock

from rich import box
from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TaskID,
    TextColumn,
    TimeRemainingColumn,
)
from rich.table import Table

from cellsense_api.job_output import WARNING_PREFIX
from cellsense_live.core.progress import ProgressCallback

_stdout = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
_stderr = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def print_message(text: str) -> None:
    """Print `text` to standard output."""
    _stdout.print(text)


def print_warning(text: str) -> None:
    """Print `text` to standard error: in yellow, or as one prefixed line if it is redirected."""
    if _stderr.is_terminal:
        _stderr.print(text, style="yellow")
    else:
        _stderr.print(WARNING_PREFIX + " ".join(text.splitlines()))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print `rows` under the column names `header`. None is printed as an empty cell."""
    table = Table(*header, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*("" if value is None else str(value) for value in row))
    _stdout.print(table, soft_wrap=False)


@contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    """Show progress bars on standard error.

    Yields
    ------
    ProgressCallback
        A thread-safe callback that draws one bar for each task name.
    """
    display = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        console=_stderr,
        redirect_stdout=False,
        speed_estimate_period=600,
        refresh_per_second=4,
    )
    task_ids: dict[str, TaskID] = {}
    lock = Lock()

    def update_progress(task_name: str, completed_count: int, total_count: int) -> None:
        with lock:
            if task_name not in task_ids:
                display.start()
                task_ids[task_name] = display.add_task(task_name, completed=completed_count)
            display.update(task_ids[task_name], completed=completed_count, total=total_count)

    try:
        yield update_progress
    finally:
        if task_ids:
            display.stop()


def format_duration(duration_s: float) -> str:
    """Format `duration_s` in seconds below 2 minutes, in minutes below 2 hours, else in hours."""
    if duration_s < 120:
        return f"{duration_s:.3g} s"
    return f"{duration_s / 60:.3g} min" if duration_s < 7200 else f"{duration_s / 3600:.3g} h"
