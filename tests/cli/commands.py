"""Runs `cellsense` in a subprocess, as a user does."""

import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

CELLSENSE_COMMAND = [sys.executable, "-m", "cellsense_api"]

# Windows cannot send a signal to one process, so there the command raises it on request.
_SIGNAL_RELAY_SOURCE = """
import pathlib, runpy, signal, sys, threading, time

def relay_signal(path):
    while not (text := path.read_text()):
        time.sleep(0.05)
    signal.raise_signal(int(text))

threading.Thread(target=relay_signal, args=[pathlib.Path(sys.argv.pop(1))], daemon=True).start()
runpy.run_module("cellsense_api", run_name="__main__")
"""


def run_command(*arguments, cwd=None):
    """Assert that the command succeeds, and return its standard output."""
    result = _run_subprocess(arguments, cwd)
    assert result.returncode == 0, result.stderr
    return result.stdout


def run_failing_command(*arguments, cwd=None):
    """Assert that the command fails with one error message, and return its standard error."""
    result = _run_subprocess(arguments, cwd)
    assert result.returncode != 0, result.stdout
    assert "Traceback" not in result.stderr, result.stderr
    assert result.stderr.count("Error: ") == 1, result.stderr
    return result.stderr


@contextmanager
def start_command(*arguments, **options):
    """Yield the command's process and a function that sends it one signal. Wait for it on exit."""
    if sys.platform != "win32":
        with subprocess.Popen([*CELLSENSE_COMMAND, *arguments], **options) as process:
            yield process, process.send_signal
        return
    with tempfile.TemporaryDirectory() as directory:
        request_path = Path(directory, "signal")
        request_path.touch()
        command = [sys.executable, "-c", _SIGNAL_RELAY_SOURCE, request_path, *arguments]
        with subprocess.Popen(command, **options) as process:
            yield process, lambda number: request_path.write_text(str(int(number)))


def _run_subprocess(arguments, cwd):
    command = [*CELLSENSE_COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, timeout=300)
