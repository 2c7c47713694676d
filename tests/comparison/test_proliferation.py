import numpy as np
import pandas as pd
import pytest

from cellsense_live.comparison.control import compare_with_control
from cellsense_live.comparison.measurements import PositionMeasurements
from cellsense_live.comparison.proliferation import summarise_proliferation
from cellsense_live.core.layout import Position
from cellsense_live.core.response_text import summarise_response
from cellsense_live.motility.denoised_motion import Estimate


def compare_wells(wells, hours=24):
    """Compare (dose, estimates) pairs, of which dose 0 is the control."""
    measurements = [
        PositionMeasurements(
            position=Position(
                name=f"W{index}",
                well=f"W{index}",
                condition="drug" if dose else "control",
                control=not dose,
                compound="drug",
                dose=dose,
                dose_unit="µM",
            ),
            experiment="plate",
            interval_s=600,
            elapsed_s=hours * 3600,
            dosed_at_s=None,
            mean_cell_count=100,
            baseline={},
            response=estimates,
        )
        for index, (dose, estimates) in enumerate(wells)
    ]
    return compare_with_control(measurements, is_final=True)


def summarise_rates(dose_rates, hours=24):
    wells = [(dose, {"growth": Estimate(rate, 1.0)}) for dose, rate in dose_rates]
    return summarise_proliferation(compare_wells(wells, hours))


@pytest.mark.parametrize("control_rate", [0.5, 2.0])
def test_gr_metrics_do_not_depend_on_the_division_rate(control_rate):
    doses = np.repeat([0, 0.1, 0.3, 1, 3, 10, 30], 3)
    gr = 1 - 1.5 * doses / (doses + 2)  # 0.5 at a dose of 1
    rates = control_rate * (np.log2(gr + 1) + np.tile([-0.02, 0, 0.02], 7))
    result = summarise_rates(zip(doses, rates, strict=True))
    control, *_, highest = result.conditions
    assert control.low_95_h < control.doubling_time_h < control.high_95_h
    assert (control.doubling_time_h, control.gr) == pytest.approx((24 / control_rate, 1))
    assert (highest.doubling_time_h, highest.gr) == (None, pytest.approx(gr[-1]))
    (compound,) = result.compounds
    assert (compound.gr50, compound.gr_max) == pytest.approx((1, gr[-1]), rel=0.03)


def test_no_gr_without_a_growing_control():
    result = summarise_rates([(0, 0.1), (0, -0.1), (1, -1), (1, -1.1)])
    assert [row.gr for row in result.conditions] == [None, None]
    assert "need a control that has grown" in result.reason


def test_gr50_of_real_etoposide_lies_between_the_doses_that_bracket_it(data):
    path = data / "incucyte-dose-curves/030317_H1299_confluence_phase.csv"
    table = pd.read_csv(path).dropna(subset="Elapsed")
    table = table.assign(replicate=(table["Elapsed"] == 0).cumsum()).query("Elapsed <= 48")
    columns = {0: "Control"} | {dose: f"Eto {dose:g} uM" for dose in (0.2, 1, 2, 4, 8)}
    result = summarise_rates(
        [
            (dose, np.polyfit(rows["Elapsed"] / 24, np.log2(rows[column]), 1)[0])
            for dose, column in columns.items()
            for _, rows in table.groupby("replicate")
        ],
        hours=48,
    )
    assert 15 < result.conditions[0].doubling_time_h < 25
    lower_dose = max(row.dose for row in result.conditions if row.gr > 0.5)
    upper_dose = min(row.dose for row in result.conditions if row.gr < 0.5)
    assert lower_dose < result.compounds[0].gr50 < upper_dose


def test_a_lethal_drug_is_said_to_kill():
    wells = [
        (dose, {"death": Estimate(deaths / 20, 20.0, max(deaths, 0.5) ** 0.5 / 20)})
        for dose, death_counts in ((0, (0, 1, 0)), (5, (52, 61, 47)))
        for deaths in death_counts
    ]
    (sentence,) = summarise_response(compare_wells(wells, hours=6))
    assert sentence.startswith("drug kills cells (hazard ratio ")
    assert sentence.endswith("First found 6 h after the start.")
