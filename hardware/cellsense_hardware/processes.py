"""Launch of child processes, and the set-up of their standard streams and priority."""

import os
import subprocess
import sys
import threading
from contextlib import suppress
from typing import IO, Any, BinaryIO

import psutil

Stream = IO[bytes] | int
"""An open binary file, `subprocess.PIPE` or `subprocess.DEVNULL`."""

_SINGLE_THREAD_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
}


def launch_module(
    module: str,
    *arguments: object,
    stdin: Stream = subprocess.DEVNULL,
    stdout: Stream,
    stderr: Stream,
    detached: bool = False,
    single_threaded: bool = False,
) -> subprocess.Popen[bytes]:
    """Run `python -m module` in a new interpreter, in UTF-8 mode.

    Parameters
    ----------
    module
        The dotted name of the module.
    *arguments
        Its command-line arguments, each converted with `str`.
    stdin, stdout, stderr
        The child's standard streams.
    detached
        If True, the child outlives this process, and receives neither the terminal's Ctrl-C nor
        its hang-up.
    single_threaded
        If True, the child's numerical libraries use one thread each.

    Returns
    -------
    subprocess.Popen
        The running child.
    """
    interpreter, environment = sys.executable, os.environ | {"PYTHONUTF8": "1"}
    if sys.platform == "win32" and sys.prefix != sys.base_prefix:
        # A virtual environment's python.exe is a launcher that stays between parent and child. It
        # would hold the child's pipes open, and receive the kill and the priority in its stead.
        # multiprocessing bypasses it in the same way.
        interpreter = vars(sys)["_base_executable"]
        environment["__PYVENV_LAUNCHER__"] = sys.executable
    # -P keeps a file in the working directory, such as a numpy.py, from shadowing a module.
    command = [interpreter, "-P", "-X", "faulthandler", "-m", module, *map(str, arguments)]
    if single_threaded:
        environment |= _SINGLE_THREAD_ENVIRONMENT
    options: dict[str, Any] = {
        "stdin": stdin,
        "stdout": stdout,
        "stderr": stderr,
        "env": environment,
    }
    if not detached:
        return subprocess.Popen(command, **options)
    if sys.platform == "win32":
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
        try:
            breakaway_flags = flags | subprocess.CREATE_BREAKAWAY_FROM_JOB
            process = subprocess.Popen(command, creationflags=breakaway_flags, **options)
        except PermissionError:  # the parent's job object forbids breakaway
            process = subprocess.Popen(command, creationflags=flags, **options)
    else:
        process = subprocess.Popen(command, start_new_session=True, **options)
    threading.Thread(target=process.wait, daemon=True).start()  # reaps the child
    return process


def detach_stdin() -> BinaryIO:
    """Return a private duplicate of standard input, and point descriptor 0 at the null device.

    On Windows, loading a DLL such as OpenBLAS queries standard input, and deadlocks while another
    thread is blocked in a read of that pipe.
    """
    pipe = os.fdopen(os.dup(0), "rb")
    null_descriptor = os.open(os.devnull, os.O_RDONLY)
    os.dup2(null_descriptor, 0)
    os.close(null_descriptor)
    return pipe


def detach_stdout() -> BinaryIO:
    """Return a private duplicate of standard output, and point descriptor 1 at standard error.

    What a device adapter prints then goes to the log, and cannot corrupt the pipe to the parent.
    """
    pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    return pipe


def raise_process_priority() -> None:
    """Schedule this process ahead of analysis and the service, where the system permits it."""
    with suppress(psutil.Error):
        psutil.Process().nice(getattr(psutil, "HIGH_PRIORITY_CLASS", -10))


def lower_process_priority(process_id: int | None = None) -> None:
    """Schedule the process `process_id`, by default this one, behind acquisition."""
    with suppress(psutil.Error):
        psutil.Process(process_id).nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 10))
