import pytest

from cellsense_live.core.layout import Position
from cellsense_live.core.treatments import find_treatment_conflicts, get_treatment


def test_each_conflicting_well_is_reported_once():
    assignments = [("A1", "x"), ("A2", "y"), ("A1", "x"), ("A2", "z"), ("A2", "w"), ("A1", "y")]
    assert find_treatment_conflicts(assignments) == [(1, 3), (0, 5)]


def test_positions_without_a_well_never_conflict():
    assert find_treatment_conflicts([(None, "x"), (None, "y")]) == []


@pytest.mark.parametrize(
    "change",
    [{"condition": "y"}, {"control": True}, {"compound": "y"}, {"dose": 2}, {"dose_unit": "nM"}],
)
def test_every_treatment_field_is_compared(change):
    first = Position(name="a", well="A1", condition="x", compound="x", dose=1, dose_unit="µM")
    second = first.model_copy(update={"name": "b"})
    assert get_treatment(first) == get_treatment(second)
    assert get_treatment(first) != get_treatment(second.model_copy(update=change))
