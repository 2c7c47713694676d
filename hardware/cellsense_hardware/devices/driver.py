"""The process that holds the devices. It serves requests, and exits with the shutter closed.

It is a separate process because only a kill recovers from a device adapter that hangs or crashes.
"""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
import traceback
from contextlib import ExitStack, suppress
from typing import BinaryIO

from filelock import FileLock

from cellsense_hardware.devices.controller import DeviceController
from cellsense_hardware.devices.driver_client import (
    DriverConfig,
    DriverReply,
    DriverRequest,
    launch_driver,
)
from cellsense_hardware.devices.ownership import LOCK_FILE_MODE
from cellsense_hardware.devices.system_shutdown import register_shutdown_handler
from cellsense_hardware.processes import detach_stdin, detach_stdout, raise_process_priority

_CLOSE_SHUTTER_TIMEOUT_S = 1.0
_UNLOAD_TIMEOUT_S = 20.0
_RESCUE_TIMEOUT_S = 60.0
_DEVICE_LOCK_TIMEOUT_S = 120.0


class DriverServer:
    """Executes the requests of one owner, until the owner closes its pipe or dies."""

    def __init__(self, config: DriverConfig) -> None:
        self._config = config
        self._requests: queue.SimpleQueue[DriverRequest | None] = queue.SimpleQueue()
        self._deadline_s = 0.0
        self._shutter_closed = threading.Event()

    def serve(
        self, controller: DeviceController, request_pipe: BinaryIO, reply_pipe: BinaryIO
    ) -> None:
        """Answer each request. At the end of `request_pipe`, close the shutter and unload."""
        threading.Thread(target=self._receive_requests, args=(request_pipe,), daemon=True).start()
        # A shutdown signals every process. The owner handles it, and this one exits after it.
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, signal.SIG_IGN)
        while request := self._requests.get():
            try:
                reply = DriverReply(getattr(controller, request.method)(*request.arguments))
            except Exception as error:
                traceback.print_exc()
                reply = DriverReply(error=str(error) or repr(error))
            with suppress(OSError):
                pickle.dump(reply, reply_pipe, pickle.HIGHEST_PROTOCOL)
                reply_pipe.flush()
        try:
            controller.close_shutter()
            self._shutter_closed.set()
            controller.close()
        except Exception:
            self._launch_rescue_driver()

    def _receive_requests(self, request_pipe: BinaryIO) -> None:
        with suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                request: DriverRequest = pickle.load(request_pipe)
                self._deadline_s = time.monotonic() + request.timeout_s
                self._requests.put(request)
        self._requests.put(None)
        # The owner is gone, so this thread is the watchdog. A working driver exits before it wakes.
        time.sleep(max(self._deadline_s - time.monotonic(), _CLOSE_SHUTTER_TIMEOUT_S))
        if self._shutter_closed.is_set():
            time.sleep(_UNLOAD_TIMEOUT_S)
        else:
            self._launch_rescue_driver()
        os._exit(1)

    def _launch_rescue_driver(self) -> None:
        """Launch a process that closes the shutter once this one has released the devices."""
        if self._config.is_rescue:
            return
        request = DriverRequest(
            "rescue_shutter", (self._config.rescue_configuration,), _RESCUE_TIMEOUT_S
        )
        request_pipe = launch_driver(subprocess.DEVNULL).stdin
        assert request_pipe is not None
        with request_pipe:
            pickle.dump(self._config._replace(is_rescue=True), request_pipe)
            pickle.dump(request, request_pipe)


def main() -> None:
    request_pipe, reply_pipe = detach_stdin(), detach_stdout()
    raise_process_priority()
    try:
        config: DriverConfig = pickle.load(request_pipe)
    except EOFError:  # a standby driver that was never needed
        return
    # The driver of a killed owner may still be closing its shutter.
    with ExitStack() as locks:
        for path in config.lock_paths:
            lock = FileLock(f"{path}.devices", timeout=_DEVICE_LOCK_TIMEOUT_S, mode=LOCK_FILE_MODE)
            locks.enter_context(lock)
        controller = DeviceController(config.configuration, config.core_log_path)
        register_shutdown_handler(controller.disable_light)
        DriverServer(config).serve(controller, request_pipe, reply_pipe)
        sys.stderr.flush()
        os._exit(0)  # the core's threads can abort an ordinary exit


if __name__ == "__main__":
    main()
