import numpy as np
import pytest
from scipy.stats import ttest_ind, ttest_rel

from cellsense_live.comparison.control import compare_with_control
from cellsense_live.comparison.measurements import PositionMeasurements, measure_position
from cellsense_live.core.layout import Position
from cellsense_live.core.tracks import Tracks
from tests.walks import make_field, make_tracks, simulate_walks


def make_wells(condition, speeds, hours=3.0, experiments=None, **position):
    """One well for each speed. The condition "control" is the control."""
    return [
        PositionMeasurements(
            position=Position(
                name=f"{condition}{i}",
                well=f"{condition}{i}",
                condition=condition,
                control=condition == "control",
                **position,
            ),
            experiment=experiments[i] if experiments else "today",
            interval_s=60,
            elapsed_s=hours * 3600,
            dosed_at_s=None,
            mean_cell_count=100,
            baseline={},
            response={"speed": (speed, 1)},
        )
        for i, speed in enumerate(speeds)
    ]


CONTROL, DRUG = [1.0, 1.04, 0.95, 1.02], [0.7, 0.75, 0.66, 0.72]


def test_an_effect_is_a_t_interval_on_the_log_speed_of_wells():
    (effect,) = compare_with_control(
        make_wells("control", CONTROL) + make_wells("drug", DRUG)
    ).effects
    expected = ttest_ind(np.log(DRUG), np.log(CONTROL)).confidence_interval()
    assert effect.interval == pytest.approx(100 * np.expm1(expected))
    assert (effect.differs, effect.found_at_s, effect.wells) == (True, 3 * 3600, 4)


def test_experiments_are_blocks():
    days = np.array([1, 2, 3, 5])
    plate = make_wells("control", days * CONTROL, 3, "abcd") + make_wells(
        "drug", days * DRUG, 3, "abcd"
    )
    expected = ttest_rel(np.log(DRUG), np.log(CONTROL)).confidence_interval()
    assert compare_with_control(plate).effects[0].interval == pytest.approx(
        100 * np.expm1(expected)
    )


def test_single_wells_give_an_effect_but_no_test_regardless_of_field_count():
    fields = make_wells("control", [1]) * 5 + make_wells("drug", [0.7]) * 5
    (effect,) = compare_with_control(fields).effects
    assert effect.effect == pytest.approx(-30)
    assert (effect.differs, effect.interval) == (None, None)
    assert "one well" in effect.reason


def test_against_earlier_runs_the_replicates_are_runs():
    one_run = compare_with_control(
        make_wells("control", CONTROL, 3, ["before"] * 4) + make_wells("drug", DRUG)
    )
    assert one_run.effects[0].differs is None
    assert "other runs" in one_run.notes[0]
    four_runs = compare_with_control(
        make_wells("control", CONTROL, 3, "abcd") + make_wells("drug", [0.5])
    )
    assert four_runs.effects[0].differs


def test_finding_persists_while_its_interval_excludes_zero():
    first = compare_with_control(make_wells("control", CONTROL) + make_wells("drug", DRUG))
    weaker = make_wells("control", CONTROL, 3.5) + make_wells("drug", 0.9 * np.array(CONTROL), 3.5)
    assert compare_with_control(weaker, previous=first).effects[0].found_at_s == 3 * 3600
    no_effect = make_wells("control", CONTROL, 5) + make_wells("drug", CONTROL, 5)
    assert compare_with_control(no_effect, previous=first).effects[0].differs is False
    moved = [item.model_copy(update={"dosed_at_s": 60}) for item in weaker]
    assert compare_with_control(moved, previous=first).effects[0].found_at_s != 3 * 3600


def test_false_positive_rate_holds_with_independent_data_at_each_test():
    rng, false_positives = np.random.default_rng(0), 0
    for _ in range(80):
        result = None
        for hours in np.arange(1, 25) / 2:
            control, drug = rng.lognormal(0, 0.1, (2, 3))
            result = compare_with_control(
                make_wells("control", control, hours) + make_wells("d", drug, hours),
                previous=result,
            )
        false_positives += result.effects[0].differs
    assert false_positives <= 5  # unadjusted repeated tests would give about 57


def test_baseline_and_response_are_measured_separately():
    def measure_well(seed, condition, base_step_um, response_factor):
        yx_um = simulate_walks(
            seed, 60, 121, base_step_um * np.repeat([1, response_factor], [61, 60])
        )
        yx_um[:, 60:] += 200  # the dish is displaced at dosing
        position = Position(
            name="A", well=str(seed), condition=condition, control=response_factor == 1
        )
        field = make_field(make_tracks(yx_um), position, 60, dosed_at_s=3600)
        return measure_position(field, experiment="today")

    plate = [
        measure_well(i, "control", base_step_um, 1) for i, base_step_um in enumerate([1, 2, 3])
    ]
    plate += [
        measure_well(3 + i, "drug", base_step_um, 0.7) for i, base_step_um in enumerate([2, 3, 5])
    ]
    result = compare_with_control(
        [PositionMeasurements.model_validate_json(item.model_dump_json()) for item in plate]
    )
    assert result.from_baseline
    assert result.effects[0].effect == pytest.approx(-30, abs=2)
    effect = result.effects[0]
    ratio = (effect.value / effect.baseline) / (effect.control_value / effect.control_baseline)
    assert effect.effect == pytest.approx(100 * (ratio - 1))
    assert [effect.measure for effect in result.effects if effect.differs] == ["speed"]


def test_growth_is_in_doublings_a_day():
    yx_um = simulate_walks(0, 400, 145)
    born = 144 * np.log2(np.arange(1, 401) / 200)
    yx_um[np.arange(145) < born[:, None]] = np.nan
    result = measure_position(make_field(make_tracks(yx_um, 300)), experiment="a")
    assert result.response["growth"][0] == pytest.approx(2, abs=0.02)


@pytest.mark.parametrize(
    ("plate", "reason"),
    [
        ([], "No position"),
        (make_wells("drug", DRUG), "no control"),
        (make_wells("control", CONTROL), "Every well"),
        (make_wells("control", CONTROL, -1) + make_wells("drug", DRUG, -1), "after dosing"),
    ],
)
def test_unavailable_comparison_has_a_reason(plate, reason):
    assert reason in compare_with_control(plate).reason


def test_empty_and_stationary_wells_are_handled():
    def measure_well(name, tracks):
        position = Position(name=name, condition=name, control=name == "control")
        return measure_position(make_field(tracks, position, now_s=3600), experiment="a")

    moving, resting = (
        make_tracks(simulate_walks(0, frames=13), 300),
        make_tracks(np.ones((3, 13, 2)), 300),
    )
    plate = [
        measure_well("control", moving),
        measure_well("dead", resting),
        measure_well("empty", Tracks.empty()),
    ]
    speeds = [effect for effect in compare_with_control(plate).effects if effect.measure == "speed"]
    assert [(effect.condition, round(effect.effect)) for effect in speeds] == [("dead", -96)]


def fit_curve(doses, ec50, depth=0.8, seed=0, units=None):
    rng = np.random.default_rng(seed)
    plate = make_wells("control", rng.lognormal(0, 0.03, 3))
    for dose in doses:
        speeds = rng.lognormal(-depth * dose / (dose + ec50), 0.03, 3)
        stated, unit = (units or {}).get(dose, (dose, "µM"))
        plate += make_wells(f"at {dose}", speeds, dose=stated, dose_unit=unit, compound="x")
    return compare_with_control(plate).dose_responses[0]


def test_the_interval_of_an_ec50_covers_the_truth():
    result = [fit_curve([0.1, 0.3, 1, 3, 10, 30], 2, seed=seed) for seed in range(40)]
    assert np.median([item.ec50 for item in result]) == pytest.approx(2, rel=0.1)
    assert np.mean([item.interval[0] < 2 < item.interval[1] for item in result]) >= 0.875


def test_molar_units_may_be_mixed():
    doses = [0.3, 1, 3, 30]
    assert fit_curve(doses, 2, units={30: (0.03, "mM")}) == fit_curve(doses, 2)


@pytest.mark.parametrize(
    ("doses", "ec50", "depth", "reason"),
    [
        ([1, 10], 3, 0.8, "3 doses"),
        ([0.1, 1, 10], 1, 0, "no clear trend"),
        ([0.1, 1, 10], 100, 5, "higher doses"),
        ([10, 100, 1000], 0.1, 0.8, "lower"),
    ],
)
def test_no_ec50_where_the_doses_support_none(doses, ec50, depth, reason):
    result = fit_curve(doses, ec50, depth)
    assert result.ec50 is None
    assert reason in result.reason


def test_one_name_for_a_dose_series_is_split_by_dose():
    plate = (
        make_wells("control", [1])
        + make_wells("x", [0.9], dose=1)
        + make_wells("x", [0.5], dose=10)
    )
    assert [effect.condition for effect in compare_with_control(plate).effects] == ["x 1", "x 10"]
