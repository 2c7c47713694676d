from dataclasses import replace

import numpy as np
import pytest

from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.field_of_view import AppearanceFeatures
from cellsense_live.core.tracks import Tracks
from cellsense_live.learn.training import METHODS, evaluate, train
from cellsense_live.recordings import load_study
from tests.walks import make_field_at, make_recording, make_study

SPEEDS = {"control": 1, "drug": 0.6}


@pytest.fixture(autouse=True)
def limit_permutations(monkeypatch):
    monkeypatch.setitem(METHODS, "auto", replace(METHODS["auto"], permutation_count=39))


def stride_frames_by_five(recording):
    return replace(recording, tracks=replace(recording.tracks, frame=5 * recording.tracks.frame))


def test_real_effect_is_validated_and_attributed_to_speed():
    evaluation = evaluate(make_study(SPEEDS), paper_scheme="half")
    assert (evaluation.held_out, evaluation.validation.status) == ("experiment", "validated")
    assert (evaluation.well.confusion, evaluation.p_value) == ([[6, 0], [0, 6]], 1 / 40)
    assert [point.elapsed_s / 3600 for point in evaluation.over_time] == [1, 1.5, 2, 3]
    assert evaluation.features[0].feature.startswith("log_speed")
    assert evaluation.track.calibration_error < 0.05
    assert evaluation.labelled_share > 0.9
    assert evaluation.paper.track.count == evaluation.track.count == 360


def test_experiment_effect_inflates_the_paper_scheme_only():
    days = {"a": [0.5, 1, 2, 4], "b": [0.7, 1.4, 2.8, 5.6]}
    layout = [(name, speed) for name in days for speed in days[name]]
    recordings = [
        make_recording(i, name, i, speed, cells=80) for i, (name, speed) in enumerate(layout)
    ]
    evaluation = evaluate(recordings, method="cms-no-teachers", paper_scheme="half")
    assert evaluation.validation.status == "no better than chance"
    assert evaluation.paper.track.balanced_accuracy > evaluation.track.balanced_accuracy + 0.1
    assert evaluation.confounded
    assert "confounded" in " ".join(evaluation.notes)


def test_plates_with_no_effect_are_seldom_significant():
    nulls = (
        make_study({"a": 1, "b": 1}, 2, 3, seed=seed, frames=13, cells=10) for seed in range(14)
    )
    p_values = np.array([evaluate(null).p_value for null in nulls])
    assert (p_values <= 0.05).sum() <= 2
    assert 0.35 < p_values.mean() < 0.7


def test_single_experiment_holds_out_wells_with_a_note():
    evaluation = evaluate(make_study(SPEEDS, 1, 4))
    assert (evaluation.held_out, evaluation.validation.status) == ("well", "validated")
    assert "one experiment" in evaluation.notes[0]


def test_fields_of_one_dish_are_not_replicates():
    fields = [
        make_recording(i, name, 0, SPEEDS[name], well=None) for i, name in enumerate([*SPEEDS] * 5)
    ]
    evaluation = evaluate(fields)
    assert (evaluation.wells, evaluation.held_out, evaluation.well, evaluation.p_value) == (
        2,
        None,
        None,
        None,
    )
    assert "two wells" in evaluation.p_value_reason


def test_one_day_for_each_condition_is_never_validated():
    evaluation = evaluate(
        [make_recording(i, name, name, SPEEDS[name]) for i, name in enumerate([*SPEEDS] * 6)]
    )
    assert (evaluation.confounded, evaluation.validation.status) == (True, "not validated")


@pytest.mark.parametrize("method", ["auto", "cms"])
@pytest.mark.parametrize("dishes", [1, 2])
def test_the_papers_design_gets_labels_that_are_marked_not_validated(method, dishes):
    speeds = {"control": 1, "drug": 0.4}
    names = [*speeds] * dishes
    model = train(
        [make_recording(i, n, i, speeds[n], cells=90) for i, n in enumerate(names)], method=method
    )
    plate = model.predict(
        [model.extract_features(make_field_at(make_recording(99, "?", 9, 0.4), 3))]
    )
    assert plate.wells["w99"].label == "drug"
    assert plate.positions["p99"].validation.status == "not validated"


def test_control_normalisation_removes_the_experiment_effect():
    speeds, days = {"control": 1, "low": 0.8, "high": 0.6}, [1, 1.4, 0.7, 1.2, 0.85, 1.6]
    recordings = make_study(speeds, 6, 1, day_factors=days, control="control", frames=13, cells=90)
    model = train(recordings)
    evaluation = model.evaluation
    assert (evaluation.uses_control, evaluation.chance, evaluation.well.count) == (True, 0.5, 12)
    assert evaluation.well.balanced_accuracy > 0.9 > model.alone.evaluation.well.balanced_accuracy
    new = make_study(speeds, 1, 1, day_factors=[1.55], control="control", seed=1)
    plate = model.predict(
        [model.extract_features(make_field_at(recording, 1)) for recording in new]
    )
    assert [well.label for well in plate.wells.values()][1:] == ["low", "high"]
    assert plate.positions["p1000"].validation == model.alone.evaluation.validation


def test_control_normalisation_does_not_leak_the_control_label():
    nulls = (make_study({"c": 1, "d": 1}, 4, 2, control="c", seed=s, frames=13) for s in range(5))
    evaluation = [evaluate(null) for null in nulls]
    assert all(item.uses_control for item in evaluation)
    assert np.mean([item.well.balanced_accuracy for item in evaluation]) < 0.62


def test_auto_uses_appearance_and_reports_each_feature_family():
    def add_appearance(recording):
        rng = np.random.default_rng(int(recording.position.name[1:]))
        values = rng.lognormal(0.3 * (recording.position.condition == "b"), 0.3, (20, 100))
        features = AppearanceFeatures(recording.tracks.ids[:20], values, "test")
        return replace(recording, appearance_at=lambda _: features)

    recordings = [
        add_appearance(recording) for recording in make_study({"a": 1, "b": 1}, frames=13)
    ]
    model = train(recordings)
    motility, appearance = model.evaluation.families
    assert motility.track < 0.6 < 0.75 < appearance.track
    assert model.evaluation.features[0].feature == "appearance"
    with_images = make_field_at(recordings[-1], 1, appearance=recordings[-1].appearance_at(0))
    assert model.predict([model.extract_features(with_images)]).wells["w11"].label == "b"
    without = model.predict([model.extract_features(make_field_at(recordings[-1], 1))])
    assert "image features" in without.wells["w11"].reason


def test_recording_duration_does_not_leak_the_condition():
    recordings = [make_recording(i, "ab"[i % 2], i // 2, frames=(13, 73)[i % 2]) for i in range(8)]
    evaluation = evaluate([*recordings, make_recording(9, "a", 0, frames=3)])
    assert evaluation.over_time[-1].elapsed_s == 3600
    assert evaluation.wells == 8
    assert "w9" in evaluation.notes[0]
    assert "cut at 1 h" in evaluation.notes[1]


def test_result_is_independent_of_row_order():
    recordings = make_study({"a": 1, "b": 0.9}, frames=13)
    shuffled = [recordings[0], *recordings[:0:-1]]
    assert evaluate(shuffled) == evaluate(recordings)


@pytest.mark.parametrize(
    ("recordings", "method", "message"),
    [
        ([], "auto", "has 0"),
        (make_study({"a": 1}), "auto", "only 'a'"),
        (
            [make_recording(0, "a", 0, well="A1"), make_recording(1, "b", 0, well="A1")],
            "auto",
            "A1 .* has a and b",
        ),
        (
            [make_recording(0, "a", 0), replace(make_recording(1, "b", 0), interval_s=60)],
            "auto",
            "60 s and .* 300 s",
        ),
        (
            [make_recording(0, "a", 0), replace(make_recording(1, "b", 0), tracks=Tracks.empty())],
            "auto",
            "none for b",
        ),
        (
            [make_recording(0, "a", 0), stride_frames_by_five(make_recording(1, "b", 0))],
            "auto",
            "5 apart",
        ),
        (make_study(SPEEDS, frames=13), "cms", "120 minutes"),
        (make_study(SPEEDS), "best", "Choose one of: auto, cms"),
    ],
)
def test_invalid_study_error_names_the_cause(recordings, method, message):
    with pytest.raises(CellSenseError, match=message):
        train(recordings, method=method)


def test_real_fibroblasts_are_classified_on_held_out_experiments(data):
    evaluation = evaluate(load_study(data / "study-fibroblast-mycras" / "study.csv"))
    assert evaluation.well.interval[0] > 0.6
    assert (evaluation.confounded, evaluation.validation.status) == (True, "validated")


def test_the_real_muscle_study_is_no_better_than_chance(data):
    evaluation = evaluate(load_study(data / "study-muscle-fgf2" / "study.csv"))
    assert evaluation.validation.status == "no better than chance"


def test_real_leukocyte_model_names_weak_classes_and_rejects_outliers(data):
    recordings = load_study(data / "study-leukocyte-chemokines" / "study.csv")
    model = train(recordings)
    assert model.evaluation.labelled_share > 0.9
    assert model.evaluation.distinct_classes == ("fmlp",)
    fmlp, hours = recordings[2], model.card.elapsed_s[-1] / 3600
    faster = replace(fmlp, tracks=replace(fmlp.tracks, yx_um=5 * fmlp.tracks.yx_um))
    typical, outlier = (
        model.predict([model.extract_features(make_field_at(r, hours))]) for r in (fmlp, faster)
    )
    assert [well.label for well in typical.wells.values()] == ["fmlp"]
    assert all("unlike" in well.reason for well in outlier.wells.values())
