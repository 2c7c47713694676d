"""Treatment labels, and the rule that all positions of one well have the same treatment."""

import re
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from cellsense_live.core.layout import Position

METRIC_DOSE_UNIT = re.compile(r"([pnuµμm]?)(m|g/ml)", re.IGNORECASE)

# A lower-case m is a length, as in "pillars 5 µm". "1,000" could be 1 or 1000, and is not parsed.
_DOSE = re.compile(
    r"(?<![^\s_(])(?![1-9]\d{0,2},\d{3}(?!\d))((?:\d+(?:[.,]\d+)?|\.\d+)(?:e-?\d+)?)[ _]?"
    r"([pnuµμm]?(?:M|g/m[lL]))(?![^\s_)])"
)


class TreatmentLabels(NamedTuple):
    """The labels of a well's treatment, named as the fields of `Position`."""

    condition: str | None
    compound: str | None
    dose: float | None
    dose_unit: str | None


def complete_treatment(
    condition: str | None = None,
    compound: str | None = None,
    dose: float | None = None,
    dose_unit: str | None = None,
) -> TreatmentLabels:
    """Derive the labels that are absent from those that are given.

    Parameters
    ----------
    condition : str or None
        If absent, it is the compound and its dose, as in "etoposide 1 µM".
    compound : str or None
        Without a `dose`, a label such as "etoposide 1 µM" or "1 uM etoposide", here or else in
        `condition`, gives compound, dose and unit. A combination of compounds is not split.
    dose : float or None
        In `dose_unit`. A dose of 0 is omitted from the condition.
    dose_unit : str or None

    Returns
    -------
    TreatmentLabels
        A given condition is never changed.
    """
    label = compound or condition or ""
    matches = list(_DOSE.finditer(label))
    if dose is None and len(matches) == 1 and "+" not in label[1:]:
        before, after = (
            text.strip(" _,()") for text in (label[: matches[0].start()], label[matches[0].end() :])
        )
        if bool(before) != bool(after):
            compound, dose = before or after, float(matches[0][1].replace(",", "."))
            dose_unit = normalize_dose_unit(matches[0][2])
    if compound and not condition:
        condition = f"{compound} {dose:g} {dose_unit or ''}".rstrip() if dose else compound
    return TreatmentLabels(condition or None, compound or None, dose, dose_unit or None)


def normalize_dose_unit(unit: str) -> str:
    """Normalise a metric concentration: `uM` gives `µM`, and `ng/ml` gives `ng/mL`."""
    match = METRIC_DOSE_UNIT.fullmatch(unit.replace(" ", ""))
    if not match:
        return unit
    prefix = match[1].lower() if match[1].lower() in ("p", "n", "m", "") else "µ"
    return prefix + ("M" if len(match[2]) == 1 else "g/mL")


class TreatmentConflict(NamedTuple):
    """Indices of two entries that assign different treatments to one well."""

    first_index: int
    conflicting_index: int


def find_treatment_conflicts(
    assignments: Iterable[tuple[Hashable, object]],
) -> list[TreatmentConflict]:
    """Find the wells that are assigned more than one treatment.

    Parameters
    ----------
    assignments
        (well key, treatment) pairs. A key of None is skipped. Treatments are compared with `==`:
        use `get_treatment` for positions, and the condition where only the class matters.

    Returns
    -------
    list[TreatmentConflict]
        The first conflict of each such well, in input order.
    """
    first_entries: dict[Hashable, tuple[int, object]] = {}
    conflicts: dict[Hashable, TreatmentConflict] = {}
    for index, (well, treatment) in enumerate(assignments):
        first_index, first_treatment = first_entries.setdefault(well, (index, treatment))
        if well is not None and treatment != first_treatment:
            conflicts.setdefault(well, TreatmentConflict(first_index, index))
    return list(conflicts.values())


def get_treatment(position: Position) -> dict[str, object]:
    """Return the fields of `position` that must be equal throughout its well."""
    return position.model_dump(include={"condition", "control", "compound", "dose", "dose_unit"})
