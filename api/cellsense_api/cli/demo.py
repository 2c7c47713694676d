"""The `demo` command: a simulated experiment through the real controller, store and pipeline."""

import shutil
import tempfile
import webbrowser
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import psutil

from cellsense_api.cli.acquisition import stop_acquisition
from cellsense_api.cli.console import print_message
from cellsense_api.demo.experiment import DEMO_MODEL_PATH, build_demo_plan
from cellsense_api.service.server import create_listener, interrupt_on_termination, run_server
from cellsense_hardware.acquisition import run_control
from cellsense_hardware.plan.schema import Plan

CLOCK_SPEED = 360
"""Maximum simulated seconds per real second: 6 hours take one minute."""

_RUN_NAME = "simulated-demo"
_EXIT_TIMEOUT_S = 10.0


def run_demo(*, port: int, open_browser: bool, data_directory: Path | None) -> None:
    """Acquire the demo's experiment, and serve it until Ctrl-C.

    Parameters
    ----------
    port
        The loopback port to listen on; 0 selects a free one.
    open_browser
        If True, open the dashboard when the service is ready.
    data_directory
        Where to store the run. If None, a temporary directory is used and then deleted.
    """
    with ExitStack() as cleanup:
        listener = cleanup.enter_context(create_listener("127.0.0.1", port))
        if data_directory is None:
            temporary = tempfile.TemporaryDirectory(prefix="cellsense-", ignore_cleanup_errors=True)
            data_directory = Path(cleanup.enter_context(temporary))
        # The acquisition process outlives the service, so termination must run the cleanup too.
        interrupt_on_termination()
        print_message("Starting a simulated experiment: a control and three doses, for 6 hours.")
        run_directory = _find_unused_run_directory(data_directory)
        plan_keys = build_demo_plan(model=str(DEMO_MODEL_PATH), clock_speed=CLOCK_SPEED)
        run_control.create_run(Plan.model_validate(plan_keys), run_directory)
        if not (model_path := data_directory / "models" / DEMO_MODEL_PATH.name).exists():
            model_path.parent.mkdir(exist_ok=True)
            shutil.copyfile(DEMO_MODEL_PATH, model_path)
        cleanup.callback(_stop_demo_runs, data_directory)
        run_control.start_acquisition(run_directory)
        run_server(data_directory, listener, on_ready=webbrowser.open if open_browser else None)


def _find_unused_run_directory(data_directory: Path) -> Path:
    names = (f"{_RUN_NAME}-{number}" if number > 1 else _RUN_NAME for number in count(1))
    return next(data_directory / name for name in names if not (data_directory / name).exists())


def _stop_demo_runs(data_directory: Path) -> None:
    """Stop acquisition, and wait for its processes: Windows cannot delete a log that is open."""
    descendants = psutil.Process().children(recursive=True)
    for run_directory in data_directory.glob(f"{_RUN_NAME}*"):
        stop_acquisition(run_directory)
    psutil.wait_procs(filter(_is_hardware_process, descendants), timeout=_EXIT_TIMEOUT_S)


def _is_hardware_process(process: psutil.Process) -> bool:
    """The browser can be a descendant too, and it keeps running."""
    try:
        return any(argument.startswith("cellsense_hardware.") for argument in process.cmdline())
    except psutil.Error:
        return False
