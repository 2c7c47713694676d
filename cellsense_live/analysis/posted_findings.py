"""The record of the findings that a run's webhook has received.

It is a file of its own because it must outlast the results, which a new analysis drops.
"""

import logging
from collections.abc import Sequence
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from cellsense_live.core.alerts import Alert
from cellsense_live.core.atomic_write import write_atomically
from cellsense_live.runs.alerts import get_withdrawn_message, make_withdrawal, read_current_alerts
from cellsense_live.runs.reader import RunReader

POSTED_FINDINGS_FILE = "posted_findings.json"

_FILE_CONTENT = TypeAdapter(dict[str, bool])  # by message: True unless it was withdrawn since

_logger = logging.getLogger(__name__)


def record_posted_findings(run_directory: Path, alerts: Sequence[Alert]) -> None:
    """Record the findings and withdrawals among `alerts`, which were sent to the webhook."""
    if not any(alert.kind in ("differs_from_control", "withdrawn") for alert in alerts):
        return
    posted = _read_posted_findings(run_directory)
    for alert in alerts:
        if alert.kind == "differs_from_control":
            posted[alert.message] = True
        elif alert.kind == "withdrawn" and get_withdrawn_message(alert) in posted:
            posted[get_withdrawn_message(alert)] = False
    write_atomically(run_directory / POSTED_FINDINGS_FILE, [_FILE_CONTENT.dump_json(posted)])


def find_corrections(run: RunReader) -> list[Alert]:
    """Return a withdrawal for each posted finding that has ceased to hold, and the reverse."""
    posted = _read_posted_findings(run.directory)
    if not posted or not (snapshot := run.results.read_snapshot()):
        return []
    current = {alert.message: alert for alert in read_current_alerts(run)}
    return [
        make_withdrawal(message, frame=snapshot.frame, time_s=snapshot.time_s)
        if is_standing
        else current[message]
        for message, is_standing in posted.items()
        if is_standing != (message in current)
    ]


def _read_posted_findings(run_directory: Path) -> dict[str, bool]:
    try:
        return _FILE_CONTENT.validate_json((run_directory / POSTED_FINDINGS_FILE).read_bytes())
    except FileNotFoundError:
        return {}
    except ValidationError:
        _logger.warning("%s is damaged, so no earlier finding is withdrawn.", POSTED_FINDINGS_FILE)
        return {}
