"""The division of a run's false-positive rate among the times at which it is tested.

The planned run has one budget, and each extension after its completion a smaller one. Interim
tests spend a part of the budget at fixed times, and the final test spends all the rest. The sum
stays below 1 wherever the run is stopped, and however often it is extended.
"""

import numpy as np

_PLANNED_FRACTION = 0.9  # each extension gets half of what remains
_INTERIM_FRACTION = 0.5  # of a budget
_SPENT_BY_HOUR = {0: 0, 1: 0.06, 2: 0.2, 3: 0.58, 5: 0.66, 6: 0.78, 12: 0.9, 24: 0.96, 240: 1}
"""The cumulative fraction of the interim tests' part, by hours after dosing."""
_TEST_TIME_TOLERANCE_S = 300.0  # a snapshot is often just before the hour


def compute_spent_fraction(elapsed_s: float, *, is_final: bool, extension_count: int) -> float:
    """Return the cumulative fraction of the false-positive rate that may have been spent.

    Parameters
    ----------
    elapsed_s
        Time after dosing. The result steps every 15 minutes in the first hour, and then hourly.
    is_final
        Whether the run is at its planned end.
    extension_count
        The number of planned ends that the run has already passed.
    """

    def get_total(end_count: int) -> float:
        return 1 - (1 - _PLANNED_FRACTION) * 0.5 ** (end_count - 1) if end_count else 0.0

    start, end = get_total(extension_count), get_total(extension_count + 1)
    if is_final:
        return end
    hours = (elapsed_s + _TEST_TIME_TOLERANCE_S) / 3600
    last_test_h = np.floor(hours) if hours >= 1 else np.floor(4 * hours) / 4
    progress = np.interp(last_test_h, list(_SPENT_BY_HOUR), list(_SPENT_BY_HOUR.values()))
    return start + (end - start) * _INTERIM_FRACTION * float(progress)
