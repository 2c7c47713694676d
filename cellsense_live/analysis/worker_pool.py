"""Parallel execution of per-position work, in local threads or on a Dask cluster."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from threading import Event, Semaphore
from typing import Any, ParamSpec, Self, TypeVar

from cellsense_live.core.errors import CellSenseError

FRAMES_PER_LOCAL_TASK = 16
"""Locally, results are committed in batches of this size. On a cluster a position is one task."""

_CONNECT_TIMEOUT_S = 10
_MAX_LOCAL_THREADS = 16
_CLUSTER_THREADS = 256  # each only waits for a remote task

_P = ParamSpec("_P")
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class WorkerPool:
    """A context manager that runs tasks. `stopping` is set on exit and on Ctrl-C.

    Parameters
    ----------
    scheduler
        The address of a Dask scheduler, whose workers must see the same paths; None for threads.
    """

    def __init__(self, scheduler: str | None = None) -> None:
        self._client = _connect_to_scheduler(scheduler) if scheduler else None
        self.stopping = Event()
        core_count = min(os.cpu_count() or 1, _MAX_LOCAL_THREADS)
        self._cpu_slots = Semaphore(core_count)
        self._thread_count = _CLUSTER_THREADS if scheduler else core_count

    def map(self, job: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
        """Call `job` on each item in local threads, and return the results in order.

        A `job` passes its CPU-bound part to `run_task`. If one raises, the others still finish.
        """
        with ThreadPoolExecutor(self._thread_count) as executor:
            try:
                futures = [executor.submit(job, item) for item in items]
                # On Windows, Ctrl-C does not interrupt a wait that has no timeout.
                while wait(futures, timeout=0.2).not_done:
                    pass
            except KeyboardInterrupt:
                self.__exit__()
                executor.shutdown(cancel_futures=True)
                raise
        return [future.result() for future in futures]

    def split_frames(self, frames: Sequence[_Item]) -> Iterator[Sequence[_Item]]:
        """Yield the `frames` of one position in batches of one task each, until `stopping`."""
        batch_size = FRAMES_PER_LOCAL_TASK if self._client is None else max(len(frames), 1)
        for start in range(0, len(frames), batch_size):
            if not self.stopping.is_set():
                yield frames[start : start + batch_size]

    def run_task(self, task: Callable[_P, _Result], *args: _P.args, **kwargs: _P.kwargs) -> _Result:
        """Return `task(*args, **kwargs)`. It must be idempotent: Dask retries a lost task."""
        if self._client is None:
            with self._cpu_slots:
                return task(*args, **kwargs)
        from distributed import KilledWorker  # an optional dependency

        try:
            # The closure keeps Dask from searching the arguments for its task specifications.
            future = self._client.submit(lambda: task(*args, **kwargs), pure=False)
            result: _Result = future.result()
        except KilledWorker as error:
            raise CellSenseError(f"A task crashed several Dask workers: {error}") from error
        return result

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.stopping.set()
        if self._client is not None:
            self._client.close()


def _connect_to_scheduler(address: str) -> Any:
    try:
        from distributed import Client  # an optional dependency

        return Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except ImportError:
        raise CellSenseError(
            "--scheduler needs Dask. Install CellSense Live with its `dask` extra."
        ) from None
    except (OSError, ValueError) as error:
        raise CellSenseError(
            f"No Dask scheduler answers at {address}: {error}. Check the address."
        ) from None
