"""The alerts that are derived from snapshots: findings, and control runs that cannot be used."""

from collections.abc import Sequence
from typing import NamedTuple

from cellsense_live.core.alerts import Alert
from cellsense_live.core.comparison import Comparison
from cellsense_live.core.records import Snapshot
from cellsense_live.runs.alerts import DERIVED_KINDS, make_withdrawal, select_current_alerts


class AlertChanges(NamedTuple):
    """The entries that a snapshot appends to the alert log."""

    entries: list[Alert]
    notifications: list[Alert]  # the entries that do more than re-date a current alert


def update_derived_alerts(
    log: Sequence[Alert],
    snapshot: Snapshot,
    *,
    previous_comparison: Comparison | None,
    control_problems: Sequence[str],
    is_latest: bool,
) -> AlertChanges:
    """Bring the derived alerts into agreement with a new snapshot.

    Parameters
    ----------
    log
        The alerts of analysis so far, oldest first.
    snapshot
        The new snapshot. Only one that is kept or final raises findings.
    previous_comparison
        The comparison that it builds on, if any.
    control_problems
        One message for each control run that is left out.
    is_latest
        False while later kept snapshots are still to be redone. Only the latest withdraws alerts.
    """
    current = {a.message: a for a in select_current_alerts(log) if a.kind in DERIVED_KINDS}
    findings = _describe_findings(snapshot.comparison)
    earlier_findings = _describe_findings(previous_comparison) if previous_comparison else []
    entries = [
        Alert(kind="analysis_failed", message=message)
        for message in control_problems
        if message not in current
    ]
    frame, time_s = snapshot.frame, snapshot.time_s
    for message in findings if snapshot.kept or snapshot.comparison.is_final else ():
        alert = current.get(message)
        if alert is None or (message not in earlier_findings and alert.frame != frame):
            entries.append(
                Alert(kind="differs_from_control", message=message, frame=frame, time_s=time_s)
            )
    if is_latest:
        entries += [
            make_withdrawal(message, frame=frame, time_s=time_s)
            for message in current
            if message not in findings and message not in control_problems
        ]
    return AlertChanges(entries, [entry for entry in entries if entry.message not in current])


def _describe_findings(comparison: Comparison) -> list[str]:
    return [
        f"{effect.condition} differs from {comparison.control} in {effect.measure}."
        for effect in comparison.effects
        if effect.differs
    ]
