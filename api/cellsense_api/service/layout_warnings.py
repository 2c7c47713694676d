"""Detection of well labels that are valid, but probably do not describe the intended experiment."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from cellsense_live.core.layout import Position

_MAX_LISTED_NAMES = 5


def list_layout_warnings(positions: Sequence[Position], *, has_control_run: bool) -> list[str]:
    """Describe each inconsistency of a layout.

    Parameters
    ----------
    positions
        The labelled positions of a run or a plan.
    has_control_run
        Whether an earlier run supplies the control.

    Returns
    -------
    list of str
        One message for each inconsistency; empty for a consistent layout.
    """
    control_names = [position.condition or "unnamed" for position in positions if position.control]
    warnings = list(_check_conditions(positions))
    if not control_names and not has_control_run:
        warnings.append("No well is the control, so no condition can be compared with it.")
    if len(set(control_names)) > 1:
        warnings.append(f"Several conditions are the control: {_join_names(control_names)}.")
    return warnings


def _check_conditions(positions: Sequence[Position]) -> Iterator[str]:
    groups: dict[str, list[Position]] = defaultdict(list)
    for position in positions:
        if position.condition:
            groups["".join(position.condition.casefold().split())].append(position)
    for group in groups.values():
        names = [str(position.condition) for position in group]
        dosings = [_format_dosing(position) for position in group]
        if len(set(names)) > 1:
            yield f"{_join_names(names)} differ only in spelling, and count as separate conditions."
        elif len({position.control for position in group}) > 1:
            yield f"{names[0]} is the control in some of its wells, but not in all."
        elif len(set(dosings)) > 1:
            yield f"The wells of {names[0]} differ in compound or dose: {_join_names(dosings)}."


def _format_dosing(position: Position) -> str:
    dose = None if position.dose is None else f"{position.dose:g}"
    return " ".join(filter(None, [position.compound, dose, position.dose_unit])) or "none"


def _join_names(names: Sequence[str]) -> str:
    unique_names = list(dict.fromkeys(names))
    suffix = ", ..." if len(unique_names) > _MAX_LISTED_NAMES else ""
    return ", ".join(unique_names[:_MAX_LISTED_NAMES]) + suffix
