"""Alignment, duplicates, confounding and the final test."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import ttest_ind

from cellsense_live.comparison.alpha_spending import compute_spent_fraction
from cellsense_live.comparison.control import compare_recordings, compare_with_control
from cellsense_live.comparison.dose_response import fit_hill_curve
from cellsense_live.comparison.measurements import measure_position
from cellsense_live.core.effect_text import describe_outcome, format_effect, format_number
from cellsense_live.core.layout import Position
from cellsense_live.core.study import Recording
from tests.comparison.test_control import CONTROL, DRUG, make_wells
from tests.walks import make_field, make_tracks, simulate_imaged_tracks, simulate_walks


def make_group(condition, count=4, **options):
    """Wells of one table, whose nominal interval is 60 s whatever their timestamps say."""
    is_control = condition == "control"
    return [
        Recording(
            Position(name=f"{condition}{i}", well=str(i), condition=condition, control=is_control),
            "today",
            simulate_imaged_tracks(i + 10 * is_control, **{"cells": 40, "frames": 121} | options),
            60,
            16,
        )
        for i in range(count)
    ]


def replace_tracks(recordings, alter):
    return [replace(recording, tracks=alter(recording.tracks)) for recording in recordings]


@pytest.mark.parametrize("renumbered", [True, False])
def test_wells_are_compared_at_one_interval(renumbered):
    treated = replace_tracks(make_group("drug"), lambda t: t.select_observations(t.frame % 2 == 0))
    if renumbered:
        treated = replace_tracks(treated, lambda tracks: replace(tracks, frame=tracks.frame // 2))
    result = compare_recordings(make_group("control") + treated)
    assert result.effects[0].effect == pytest.approx(0, abs=8)
    assert not any(effect.differs for effect in result.effects)
    assert "every 120 s" in result.notes[0]


def test_wells_are_compared_over_the_time_that_they_share():
    def stop_after_an_hour(tracks):
        rows = np.minimum(np.arange(len(tracks.frame)), tracks.starts[tracks.track_index] + 60)
        return replace(tracks, yx_um=tracks.yx_um[rows])

    control = replace_tracks(make_group("control"), stop_after_an_hour)
    result = compare_recordings(control + make_group("drug", frames=61))
    assert result.elapsed_s == 3600
    assert result.effects[0].effect == pytest.approx(0, abs=10)


def test_one_short_well_is_left_out_and_shortens_no_other():
    treated = make_group("drug")
    treated[:1] = replace_tracks(treated[:1], lambda tracks: tracks.truncate_after_frame(30))
    result = compare_recordings(make_group("control") + treated)
    assert (result.elapsed_s, result.effects[0].wells) == (7200, 3)
    assert "ended 0.5 h" in result.notes[0]


def test_motion_is_withheld_at_a_long_interval():
    options = {"interval_s": 7200, "frames": 12}
    result = compare_recordings(make_group("control", **options) + make_group("drug", **options))
    assert {measure for well in result.wells for measure in well.response} == {"growth"}
    assert "120 min apart" in result.notes[0]


def test_motion_is_withheld_where_gaps_leave_too_few_lags():
    def measure_with_gap(frame_count):
        tracks = simulate_imaged_tracks(0, frames=frame_count, interval_s=300)
        tracks = tracks.select_observations((tracks.frame < 3) | (tracks.frame > 7))
        return measure_position(make_field(tracks), experiment="").response

    assert "speed" not in measure_with_gap(13)
    assert "speed" in measure_with_gap(17)


def test_copies_of_a_recording_are_not_replicates():
    originals = make_group("control", 2) + make_group("drug", 2)
    result = compare_recordings(originals + [replace(r, experiment="copy") for r in originals])
    assert result.effects == compare_recordings(originals).effects
    assert "copy of control1 in today" in result.notes[0]


def test_difference_in_starting_density_gives_no_finding():
    crowded = make_group("drug", cells=120, speed_um_min=0.3)
    effect = compare_recordings(make_group("control") + crowded).effects[0]
    assert (effect.differs, effect.p_value, effect.confounders) == (False, None, ["density"])
    assert describe_outcome(effect) == "lower, but confounded with cell density"


def test_loss_of_cells_over_time_is_found():
    def lose_cells(tracks):
        return tracks.select_observations(tracks.frame < 20 + 5 * tracks.track_index)

    treated = replace_tracks(make_group("drug", gaps=0.02), lose_cells)
    effects = compare_recordings(make_group("control", gaps=0.02) + treated).effects
    assert [effect.measure for effect in effects if effect.differs] == ["growth"]


def test_excluded_tracks_count_towards_growth():
    yx_um = simulate_walks(0, 10, 40)
    yx_um[0, 20:] = yx_um[1, :10] = np.nan
    tracks = make_tracks(yx_um, 300)
    is_excluded = tracks.ids == 1
    field = make_field(
        tracks.select_tracks(~is_excluded), excluded_time_s=tracks.select_tracks(is_excluded).time_s
    )
    actual, expected = (measure_position(f, experiment="") for f in (field, make_field(tracks)))
    assert actual.response["growth"] == expected.response["growth"]


def test_final_test_is_an_ordinary_t_test():
    plate = make_wells("control", CONTROL) + make_wells("drug", DRUG)
    assert compare_with_control(plate).effects[0].p_value is None
    (effect,) = compare_with_control(plate, is_final=True).effects
    assert effect.p_value == pytest.approx(ttest_ind(np.log(DRUG), np.log(CONTROL)).pvalue)
    assert (effect.degrees_of_freedom, format_effect(effect).replicates) == (6, "4 against 4 wells")
    assert effect.effect == pytest.approx(100 * (effect.value / effect.control_value - 1))


def test_outcome_p_value_and_interval_always_agree():
    rng, outcomes = np.random.default_rng(0), set()
    for _ in range(60):
        speeds = rng.lognormal([[0], [-0.2], [0]], 0.1, (3, 3))
        plate = [
            w for n, v in zip(("control", "a", "b"), speeds, strict=True) for w in make_wells(n, v)
        ]
        previous = compare_with_control(plate)
        for effect in compare_with_control(plate, previous=previous, is_final=True).effects:
            outcomes.add(outcome := describe_outcome(effect))
            includes_zero = effect.interval[0] <= 0 <= effect.interval[1]
            assert includes_zero == (effect.p_value >= 0.05) == (outcome == "not shown to differ")
    assert outcomes >= {"differs: lower", "lower, but not confirmed", "not shown to differ"}


def test_spent_alpha_rises_and_stays_below_one_however_often_a_run_is_extended():
    spent = [
        compute_spent_fraction(3600 * (6 * count + hour), is_final=hour == 6, extension_count=count)
        for count in range(20)
        for hour in range(1, 7)
    ]
    assert spent == sorted(spent)
    assert spent[4] < 0.5 < spent[5] < spent[11] < spent[-1] < 1


def test_steady_fall_over_four_wells_is_a_trend():
    effects = np.array([0.72, 0.64, 0.39, 0.17]) - 0.72
    fields = fit_hill_curve(
        np.array([0, 0.1, 1, 10]), effects, to_effect_unit=np.asarray, any_dose_differs=None
    )
    assert "no clear trend" not in fields.get("reason", "")


@pytest.mark.parametrize(
    ("value", "expected"), [(-46.54, "-46.5"), (0.50049, "0.5"), (12345, "12300"), (-0.0, "0")]
)
def test_numbers_have_three_significant_digits(value, expected):
    assert format_number(value) == expected
