"""The current alerts of a run.

Alerts are stored in an append-only log, so that readers can follow it with a cursor. An alert of
a derived kind, such as a finding, is current until a later entry withdraws or repeats it.
"""

from collections.abc import Sequence

from cellsense_live.core.alerts import Alert, AlertKind
from cellsense_live.runs.reader import RunReader

DERIVED_KINDS: tuple[AlertKind, ...] = ("differs_from_control", "analysis_failed")

_WITHDRAWAL_PREFIX = "Withdrawn: "


def make_withdrawal(message: str, *, frame: int, time_s: float) -> Alert:
    """Return the log entry that withdraws `message` as of the snapshot at `frame` and `time_s`."""
    return Alert(kind="withdrawn", message=_WITHDRAWAL_PREFIX + message, frame=frame, time_s=time_s)


def get_withdrawn_message(withdrawal: Alert) -> str:
    """Return the message of the alert that `withdrawal` withdraws."""
    return withdrawal.message.removeprefix(_WITHDRAWAL_PREFIX)


def select_current_alerts(log: Sequence[Alert]) -> list[Alert]:
    """Return the entries of `log`, oldest first, without withdrawals and what they withdraw."""
    current: dict[int | str, Alert] = {}
    for index, alert in enumerate(log):
        if alert.kind == "withdrawn":
            current.pop(get_withdrawn_message(alert), None)
        elif alert.kind in DERIVED_KINDS:
            current.pop(alert.message, None)
            current[alert.message] = alert
        else:
            current[index] = alert
    return list(current.values())


def read_current_alerts(run: RunReader) -> list[Alert]:
    """Return the current alerts of acquisition and analysis, oldest first."""
    alerts = run.journal.read_alerts() + select_current_alerts(run.results.read_alerts())
    return sorted(alerts, key=lambda alert: alert.raised)
