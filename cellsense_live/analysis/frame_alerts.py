"""Alerts from the frame metrics. Each is raised at the onset of its condition."""

from collections.abc import Sequence

import numpy as np

from cellsense_live.core.alerts import Alert, AlertKind
from cellsense_live.core.arrays import Bools, Floats, Ints
from cellsense_live.core.detections import MAX_UNEXPLAINED_FRACTION
from cellsense_live.core.records import BLANK, DAMAGED, TRACKED, FrameMetrics
from cellsense_live.runs.coverage import compute_withheld_flags, is_unreliable_frame

BASELINE_FRAMES = 3
REARM_FRAMES = 30  # a condition that recurs within this many frames raises no second alert
MAX_SATURATED_SHARE = 0.02
MAX_BRIGHTNESS_CHANGE = 0.25
MAX_SHARPNESS_CHANGE = 0.25
MAX_DRIFT_DIAMETERS = 3.0

_MESSAGES: dict[AlertKind, str] = {
    "damaged_frame": "A stored frame is damaged, and counts as a gap. Check the disk.",
    "no_cells": "No cells are found. Check the focus, the light and the position.",
    "saturated": f"Over {MAX_SATURATED_SHARE:.0%} of the pixels are saturated. Lower the exposure.",
    "light_changed": f"The brightness is over {MAX_BRIGHTNESS_CHANGE:.0%} off that of the first "
    "frames. Check the lamp, and the lid for condensation.",
    "lost_focus": "The sharpness is far from that of the first frames. Check the focus.",
    "drift": f"The dish has moved by over {MAX_DRIFT_DIAMETERS:g} cell diameters. Tracks are "
    "corrected for that, but cells at the edge are lost. Check that the dish is held firmly.",
    "unexplained_texture": f"The detector misses over {MAX_UNEXPLAINED_FRACTION:.0%} of the area "
    "that looks like cells, so this position's counts, predictions and findings are withheld. "
    "Inspect the image, and check the focus and the cell diameter.",
}


def find_frame_alerts(
    frame_metrics: Sequence[FrameMetrics], position_name: str, *, new_frame_count: int
) -> list[Alert]:
    """Find the conditions that begin in the newest frames of a position.

    Parameters
    ----------
    frame_metrics
        All frames of the position so far. An alert depends on no frame after its own.
    position_name
        Copied into the alerts.
    new_frame_count
        The number of frames at the end of `frame_metrics` that have not been checked yet.

    Returns
    -------
    list of Alert
        By ascending frame.
    """
    alerts = []
    for kind, is_affected in _evaluate_conditions(frame_metrics).items():
        affected = np.flatnonzero(is_affected)
        onsets = affected[np.diff(affected, prepend=-REARM_FRAMES - 1) > REARM_FRAMES]
        for onset in onsets[onsets >= len(frame_metrics) - new_frame_count]:
            alerts.append(_make_alert(kind, frame_metrics[onset], position_name))
    return sorted(alerts, key=lambda alert: alert.frame or 0)


def find_single_frame_alert(
    frame_metrics: Sequence[FrameMetrics], position_name: str
) -> Alert | None:
    """Check a position that has ended with one image, which no second frame can confirm."""
    measured = [metrics for metrics in frame_metrics if metrics.unexplained_fraction is not None]
    if len(measured) == 1 and is_unreliable_frame(measured[0]):
        return _make_alert("unexplained_texture", measured[0], position_name)
    return None


def _make_alert(kind: AlertKind, metrics: FrameMetrics, position_name: str) -> Alert:
    return Alert(
        kind=kind,
        message=_MESSAGES[kind],
        position=position_name,
        frame=metrics.frame,
        time_s=metrics.time_s,
    )


def _evaluate_conditions(frame_metrics: Sequence[FrameMetrics]) -> dict[AlertKind, Bools]:
    """Map each kind of alert to the (n,) flags of the frames in which its condition holds."""
    columns = dict(zip(FrameMetrics._fields, zip(*frame_metrics, strict=True), strict=True))

    def get_column(name: str) -> Floats:
        return np.array(columns[name], float)

    status = np.array(columns["status"])
    baseline = np.flatnonzero(status == TRACKED)[:BASELINE_FRAMES]
    light_changed = _find_deviations(get_column("brightness"), baseline, MAX_BRIGHTNESS_CHANGE)
    is_saturated = get_column("saturated_share") > MAX_SATURATED_SHARE
    is_blurred = _find_deviations(get_column("sharpness"), baseline, MAX_SHARPNESS_CHANGE)
    is_blurred &= ~light_changed & ~is_saturated
    drift_um = np.hypot(get_column("drift_y_um"), get_column("drift_x_um"))
    is_unreliable = np.array([is_unreliable_frame(metrics) for metrics in frame_metrics])
    is_confirmed = is_unreliable & (np.cumsum(is_unreliable) > 1)
    return {
        "damaged_frame": status == DAMAGED,
        "no_cells": status == BLANK,
        "saturated": is_saturated,
        "light_changed": light_changed,
        # A single blurred frame is usually debris that floats past.
        "lost_focus": is_blurred & np.append(False, is_blurred[:-1]),
        "drift": drift_um > MAX_DRIFT_DIAMETERS * get_column("cell_diameter_um"),
        "unexplained_texture": is_confirmed & compute_withheld_flags(frame_metrics),
    }


def _find_deviations(values: Floats, baseline: Ints, max_change: float) -> Bools:
    """Flag the later `values` that differ from the median at `baseline` by over `max_change`."""
    if len(baseline) < BASELINE_FRAMES:
        return np.zeros(len(values), bool)
    reference = np.median(values[baseline])
    deviates: Bools = np.abs(values - reference) > max_change * abs(reference)
    deviates[: baseline[-1] + 1] = False
    return deviates
