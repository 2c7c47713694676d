"""Delivery of alerts to a webhook, in a background thread that never blocks the caller."""

import html
import json
import logging
import queue
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import suppress
from typing import Self

from cellsense_live.core.alerts import Alert

MAX_QUEUED_ALERTS = 1000
GROUPING_WINDOW_S = 1800.0
"""For this long after an alert, those with its kind and message are collected into one post."""

_UNGROUPED_KINDS = ("differs_from_control", "withdrawn", "run_started", "run_ended", "run_failed")
_MAX_LISTED_POSITIONS = 12
_REQUEST_TIMEOUT_S = 10.0
_ATTEMPT_DELAYS_S = (0.0, 2.0, 30.0)

_logger = logging.getLogger(__name__)


class Webhook:
    """A context manager that posts each alert as JSON, with up to three attempts.

    Parameters
    ----------
    url
        The address to post to. With None, alerts are ignored.
    run_name
        Identifies the run in each request.
    """

    def __init__(self, url: str | None, *, run_name: str) -> None:
        self._url = url
        self._run_name = run_name
        self._queue: queue.Queue[Alert | None] = queue.Queue(MAX_QUEUED_ALERTS)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._deliver_alerts, args=(url,), daemon=True)
        if url is not None:
            self._thread.start()

    @property
    def is_enabled(self) -> bool:
        """Whether there is an address to post to."""
        return self._url is not None

    def send(self, alert: Alert) -> None:
        """Queue `alert`. Beyond `MAX_QUEUED_ALERTS` it is not posted, but the run still has it."""
        if self.is_enabled:
            with suppress(queue.Full):
                self._queue.put_nowait(alert)

    def close(self, timeout_s: float = 3.0) -> None:
        """Deliver the queued alerts without retry delays, waiting at most `timeout_s`."""
        self._closing.set()
        if self.is_enabled:
            with suppress(queue.Full):
                self._queue.put_nowait(None)
            self._thread.join(timeout_s)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    def _deliver_alerts(self, url: str) -> None:
        for alert in self._iter_grouped_alerts():
            body = self._encode_alert(alert)
            for delay_s in _ATTEMPT_DELAYS_S:
                self._closing.wait(delay_s)
                if _post_json(url, body):
                    break

    def _iter_grouped_alerts(self) -> Iterator[Alert]:
        """Yield each new alert at once, and a summary of its repeats when its window ends."""
        windows: dict[tuple[str, str], tuple[float, list[Alert]]] = {}  # end time and repeats
        is_closed = False
        while not is_closed:
            end_s = min((end_s for end_s, _ in windows.values()), default=None)
            with suppress(queue.Empty):
                timeout_s = None if end_s is None else max(end_s - time.monotonic(), 0)
                if (alert := self._queue.get(timeout=timeout_s)) is None:
                    is_closed = True
                elif (key := (alert.kind, alert.message)) in windows:
                    windows[key][1].append(alert)
                else:
                    if alert.kind not in _UNGROUPED_KINDS:
                        windows[key] = time.monotonic() + GROUPING_WINDOW_S, []
                    yield alert
            for window_key, (end_s, repeats) in list(windows.items()):
                if is_closed or end_s <= time.monotonic():
                    del windows[window_key]
                    if repeats:
                        yield _summarize_repeats(repeats)

    def _encode_alert(self, alert: Alert) -> bytes:
        source = ", ".join(filter(None, [self._run_name, alert.location]))
        # Chat services display `text`, and interpret &, < and > as markup.
        text = html.escape(f"{source}: {alert.message}", quote=False)
        body = {"text": text, "run": self._run_name, **alert.model_dump(mode="json")}
        return json.dumps(body).encode()


def _summarize_repeats(repeats: list[Alert]) -> Alert:
    if len(repeats) == 1:
        return repeats[0]
    names = list(dict.fromkeys(alert.position for alert in repeats if alert.position))
    listed = ", ".join(names[:_MAX_LISTED_POSITIONS])
    if len(names) > _MAX_LISTED_POSITIONS:
        listed += f" and {len(names) - _MAX_LISTED_POSITIONS} more"
    message = f"{len(repeats)} more times{f' ({listed})' if names else ''}: {repeats[0].message}"
    return repeats[-1].model_copy(update={"message": message, "position": None})


def _post_json(url: str, body: bytes) -> bool:
    try:
        request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
        urllib.request.urlopen(request, timeout=_REQUEST_TIMEOUT_S).close()
    except Exception as error:  # no failure of the server may stop later alerts
        _logger.warning("An alert could not be posted: %s", error)
        if isinstance(error, urllib.error.HTTPError):
            error.close()
        return False
    return True
