"""The analysis process of one run: `python -m cellsense_api.analysis_worker RUN_DIRECTORY`."""

import sys
from pathlib import Path

from cellsense_hardware.processes import lower_process_priority
from cellsense_live.core.errors import CellSenseError


def main(run_directory: Path) -> None:
    """Analyse the run in `run_directory` until its results are current, at low priority."""
    # The priority drops before the costly imports, so that they cannot delay acquisition.
    lower_process_priority()
    from cellsense_live.analysis.worker_pool import WorkerPool
    from cellsense_live.pipeline import analyze_run

    try:
        with WorkerPool() as worker_pool:
            analyze_run(run_directory, worker_pool)
    except CellSenseError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("Analysis was interrupted.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
