"""Shared by all benchmarks: the data directory, a timer and table output."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

DATA_DIRECTORY = Path(
    os.environ.get("CELLSENSE_DATA", Path(__file__).parents[2] / "shared" / "data")
)


def measure_min_time(function: Callable[[], object], repeat_count: int = 5) -> float:
    """Return the minimum wall-clock time of `repeat_count` calls of `function`, in seconds."""
    durations_s = []
    for _ in range(repeat_count):
        start = time.perf_counter()
        function()
        durations_s.append(time.perf_counter() - start)
    return min(durations_s)


def print_table(rows: Sequence[Mapping[str, object]]) -> None:
    """Print `rows`, each a mapping from column name to value, as a Markdown table."""
    columns = list(dict.fromkeys(name for row in rows for name in row))
    cells = [[row.get(name, "") for name in columns] for row in rows]
    for line in (columns, ["---"] * len(columns), *cells):
        texts = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in line)
        print(f"| {' | '.join(texts)} |")
    print(flush=True)
