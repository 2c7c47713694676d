"""Periodic requests to a monitoring service, which notifies the user when they stop."""

import logging
import threading
import time
import urllib.request

HEARTBEAT_INTERVAL_S = 60.0

_REQUEST_TIMEOUT_S = 10.0

_logger = logging.getLogger(__name__)


class Heartbeat:
    """Sends GET requests to `url`, or none if that is None.

    The recording loop drives it, so the requests also stop if that loop hangs.
    """

    def __init__(self, url: str | None) -> None:
        self._url = url
        self._next_due_s = float("-inf")

    def send_if_due(self) -> None:
        """Start a request in the background, at most once in `HEARTBEAT_INTERVAL_S`."""
        if self._url is not None and time.monotonic() >= self._next_due_s:
            self._next_due_s = time.monotonic() + HEARTBEAT_INTERVAL_S
            threading.Thread(target=_send_request, args=(self._url,), daemon=True).start()


def _send_request(url: str) -> None:
    try:
        urllib.request.urlopen(url, timeout=_REQUEST_TIMEOUT_S).close()
    except Exception as error:  # no failure of the server may affect the run
        _logger.warning("The heartbeat could not be sent: %s", error)
