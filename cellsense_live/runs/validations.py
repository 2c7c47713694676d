"""The validation of the model that each of a run's positions was predicted with."""

from collections import defaultdict

from cellsense_live.runs.reader import RunReader

_MAX_NAMED_WELLS = 6


def describe_validations(run: RunReader) -> list[str]:
    """Return each distinct validation summary of the latest snapshot, after its wells' names.

    Control wells, treated wells and training wells can have different ones. A single summary is
    returned without names.
    """
    wells_by_summary: dict[str, dict[str, None]] = defaultdict(dict)
    for position, layout in enumerate(run.read_annotations().positions):
        snapshot = run.results.read_position_snapshot(position)
        if snapshot and snapshot.summary.validation:
            wells_by_summary[snapshot.summary.validation.summary][layout.well_name] = None
    if len(wells_by_summary) == 1:
        return list(wells_by_summary)
    lines = []
    for summary, wells in wells_by_summary.items():
        names = ", ".join(list(wells)[:_MAX_NAMED_WELLS])
        if len(wells) > _MAX_NAMED_WELLS:
            names += f" and {len(wells) - _MAX_NAMED_WELLS} more"
        lines.append(f"For {names}: {summary}")
    return lines
