"""The owner's end of the pipes to a driver process. Every wait has a timeout."""

import pickle
import queue
import subprocess
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from cellsense_hardware.devices.configuration import MicroscopeConfiguration
from cellsense_hardware.processes import Stream, launch_module
from cellsense_live.core.errors import CellSenseError

_EXIT_TIMEOUT_S = 10.0


class DeviceError(CellSenseError):
    """A device failed, hung or crashed."""


class DriverConfig(NamedTuple):
    """The first message to a driver process."""

    configuration: MicroscopeConfiguration
    rescue_configuration: MicroscopeConfiguration  # only the shutters
    lock_paths: list[Path]
    core_log_path: Path | None
    is_rescue: bool = False  # launched only to close the shutter; it launches no successor


class DriverRequest(NamedTuple):
    """A call of a method of `DeviceController`."""

    method: str
    arguments: tuple[object, ...]
    timeout_s: float


class DriverReply(NamedTuple):
    """The return value of a request, or the message of its exception."""

    value: Any = None
    error: str | None = None


def launch_driver(log: Stream) -> subprocess.Popen[bytes]:
    """Start a driver process with pipes for requests and replies. `log` is its standard error."""
    return launch_module(
        "cellsense_hardware.devices.driver",
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=log,
        detached=True,
        single_threaded=True,
    )


class DriverClient:
    """Launches a driver process, which accesses no device before `send_config`.

    Attributes
    ----------
    is_unresponsive
        True while a request has no reply. The driver is then unusable, and `close` kills it.
    """

    def __init__(self, log: Stream) -> None:
        self.is_unresponsive = False
        self._process = launch_driver(log)
        self._replies: queue.SimpleQueue[DriverReply | None] = queue.SimpleQueue()
        threading.Thread(target=self._receive_replies, daemon=True).start()

    def send_config(self, config: DriverConfig) -> None:
        """Tell the driver which microscope it drives."""
        self._send_message(config)

    def call(self, request: DriverRequest) -> Any:
        """Return the result of `request`. Raises DeviceError on a failure, hang or crash."""
        self.is_unresponsive = True
        self._send_message(request)
        try:
            reply = self._replies.get(timeout=request.timeout_s)
        except queue.Empty:
            raise DeviceError(
                f"the driver hung for {request.timeout_s:.3g} s in `{request.method}`"
            ) from None
        if reply is None:
            raise DeviceError(f"the driver crashed in `{request.method}`")
        self.is_unresponsive = False
        if reply.error is not None:
            raise DeviceError(reply.error)
        return reply.value

    def close(self) -> None:
        """End the driver. A responsive one first closes the shutter and unloads the devices."""
        assert self._process.stdin is not None
        if self.is_unresponsive:
            self._process.kill()
        with suppress(OSError):
            self._process.stdin.close()
        try:
            self._process.wait(_EXIT_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            self._process.kill()

    def _send_message(self, message: object) -> None:
        assert self._process.stdin is not None
        with suppress(OSError):  # `_receive_replies` reports a dead driver
            pickle.dump(message, self._process.stdin)
            self._process.stdin.flush()

    def _receive_replies(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as pipe, suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                self._replies.put(pickle.load(pipe))
        self._replies.put(None)
