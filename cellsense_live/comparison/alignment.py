"""Alignment of positions to one frame interval and one period, on both of which measures depend.

A few deviating positions are left out. If a quarter of a condition or more deviates, all positions
are subsampled or cut instead.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence

from cellsense_live.comparison.measurements import (
    PositionMeasurements,
    SharedWindow,
    measure_position,
)
from cellsense_live.comparison.wells import get_condition_name
from cellsense_live.core.field_of_view import FieldOfView, compute_frame_stride

_TIME_TOLERANCE = 0.05  # of the duration, and at least 2 frames; smaller differences are not cut
_MIN_DURATION_FRACTION = 0.8  # a position with this much of the shared time shortens it
_MIN_POSITION_FRACTION = 0.25  # of its condition's longest; a shorter position is left out
_MIN_CONDITION_FRACTION = 0.5  # of the longest condition; a shorter one is left out
_MAX_INTERVAL_MULTIPLE = 3

_Groups = dict[str | None, list[PositionMeasurements]]
"""Positions by condition, with the control's under None."""


def align_measurements(
    measurements: Sequence[PositionMeasurements], load_field: Callable[[int], FieldOfView]
) -> tuple[list[PositionMeasurements], list[str]]:
    """Bring all positions to the interval and period that they share.

    Parameters
    ----------
    measurements
        Of each position, at its own interval and over its own period.
    load_field
        Returns the field behind an index of `measurements`. It is called only for positions that
        must be measured again.

    Returns
    -------
    measurements : list[PositionMeasurements]
        In the same order. A position that cannot be aligned has an `omission`.
    notes : list[str]
        What was subsampled or cut.
    """
    groups = _group_positions(measurements)
    if None not in groups or len(groups) < 2:
        return list(measurements), []
    interval_s = _choose_interval_s(groups)
    usable = [item for item in measurements if compute_frame_stride(item.interval_s, interval_s)]
    window = _choose_window(_group_positions(usable), interval_s)
    tolerance_s = max(2 * interval_s, _TIME_TOLERANCE * window.end_s)
    aligned, notes = [], {}
    for index, item in enumerate(measurements):
        stride, omission = compute_frame_stride(item.interval_s, interval_s), None
        is_longer = max(item.elapsed_s - window.end_s, window.start_s - item.start_s) > tolerance_s
        if stride is None:
            omission = f"its frames are {item.interval_s:g} s apart, not {interval_s:g} s"
        elif item.elapsed_s < window.end_s - tolerance_s:
            omission = f"it ended {max(item.elapsed_s, 0) / 3600:.2g} h after dosing"
        elif item.start_s > window.start_s + tolerance_s:
            omission = f"it began {item.start_s / 3600:.2g} h after dosing"
        elif stride > 1 or is_longer:
            item = measure_position(load_field(index), experiment=item.experiment, window=window)
            if stride > 1:
                notes["interval"] = (
                    f"Intervals differ, so all wells are read every {interval_s:g} s."
                )
            if is_longer:
                notes["period"] = (
                    "Wells are compared over the time that they share: "
                    f"{window.start_s / 3600:.2g} to {window.end_s / 3600:.3g} h."
                )
        aligned.append(item.model_copy(update={"omission": omission}) if omission else item)
    return aligned, list(notes.values())


def _group_positions(measurements: Sequence[PositionMeasurements]) -> _Groups:
    """Group the positions that have a response. Concurrent controls outrank other runs'."""
    groups: _Groups = defaultdict(list)
    for item in measurements:
        if item.response and item.elapsed_s > 0:
            groups[None if item.position.control else get_condition_name(item.position)].append(
                item
            )
    treated = {item.experiment for item in measurements if not item.position.control}
    if concurrent := [item for item in groups.get(None, []) if item.experiment in treated]:
        groups[None] = concurrent
    return dict(groups)


def _choose_interval_s(groups: _Groups) -> float:
    """Return the shortest interval to which three quarters of each group can be subsampled."""

    def count_covered_groups(interval_s: float) -> int:
        return sum(
            4 * sum(not compute_frame_stride(item.interval_s, interval_s) for item in items)
            <= len(items)
            for items in groups.values()
        )

    intervals_s = {item.interval_s for items in groups.values() for item in items}
    multiples = range(1, _MAX_INTERVAL_MULTIPLE + 1)
    return max(
        sorted(k * value for value in intervals_s for k in multiples), key=count_covered_groups
    )


def _choose_window(groups: _Groups, interval_s: float) -> SharedWindow:
    ends_s = {}
    for name, items in groups.items():
        min_end_s = _MIN_POSITION_FRACTION * max(item.elapsed_s for item in items)
        group_ends_s = sorted(item.elapsed_s for item in items if item.elapsed_s >= min_end_s)
        ends_s[name] = group_ends_s[len(group_ends_s) // 4]
    longest_s = max((end_s for name, end_s in ends_s.items() if name is not None), default=0)
    retained = [
        name
        for name in groups
        if name is None or ends_s[name] >= _MIN_CONDITION_FRACTION * longest_s
    ]
    min_end_s = _MIN_DURATION_FRACTION * min(ends_s[name] for name in retained)
    items = [item for name in groups for item in groups[name] if item.elapsed_s >= min_end_s]
    end_s = min(item.elapsed_s for item in items)
    start_s = max((item.start_s for item in items if item.start_s <= end_s / 2), default=0)
    return SharedWindow(interval_s, start_s, end_s)
