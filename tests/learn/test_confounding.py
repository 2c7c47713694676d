"""Studies whose conditions differ in something other than the cells' response."""

from dataclasses import replace

import pytest

from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.layout import Position
from cellsense_live.core.study import Recording
from cellsense_live.learn.training import METHODS, evaluate, train
from tests.walks import make_field_at, make_recording, make_study, simulate_imaged_tracks

SPEEDS = {"control": 1, "drug": 0.5}


@pytest.fixture(autouse=True)
def limit_permutations(monkeypatch):
    for name in ("auto", "cms-no-teachers"):
        monkeypatch.setitem(METHODS, name, replace(METHODS[name], permutation_count=19))


def simulate_imaging_study(nuisance, **common):
    layout = [(day, condition) for day in range(3) for condition in "aabb"]
    return [
        Recording(
            Position(name=f"p{seed}", well=f"w{seed}", condition=condition),
            str(day),
            simulate_imaged_tracks(seed, **common, **(nuisance if condition == "b" else {})),
            60.0,
            16.0,
        )
        for seed, (day, condition) in enumerate(layout)
    ]


@pytest.mark.parametrize(
    "nuisance",
    [{"noise_um": 0.5}, {"jitter_um": 0.5}, {"max_track_frames": 20}, {"gaps": 0.15}],
    ids=str,
)
def test_auto_does_not_learn_imaging_differences(nuisance):
    evaluation = evaluate(simulate_imaging_study(nuisance, frames=61))
    assert evaluation.validation.status == "no better than chance"


def test_published_features_that_learn_noise_are_not_validated():
    study = simulate_imaging_study({"noise_um": 0.6}, frames=121, cells=15)
    evaluation = evaluate(study, method="cms-no-teachers")
    assert evaluation.well.balanced_accuracy > 0.9
    assert (evaluation.p_value, evaluation.validation.status) == (None, "not validated")
    assert "localisation noise" in evaluation.validation.summary


@pytest.mark.parametrize("covariate", ["focus", "brightness", "image_noise"])
def test_imaging_that_differs_by_condition_is_named(covariate):
    study = [
        replace(item, imaging={covariate: SPEEDS[item.position.condition] * (1 + index % 3 / 50)})
        for index, item in enumerate(make_study(SPEEDS, frames=13))
    ]
    evaluation = evaluate(study)
    assert (evaluation.confounders, evaluation.p_value) == ((covariate,), None)
    assert evaluation.validation.status == "not validated"
    assert covariate.replace("_", " ") in evaluation.validation.summary


def test_starting_density_that_differs_by_condition_is_named():
    study = [
        make_recording(i, name, i // 4, SPEEDS[name], cells=round(30 / SPEEDS[name]), frames=13)
        for i, name in enumerate([*SPEEDS] * 6)
    ]
    assert "cell density" in evaluate(study).validation.summary


def test_imaging_that_differs_by_experiment_is_no_confounder():
    study = [
        replace(item, imaging={"focus": 1 + int(item.experiment) + index % 3 / 50})
        for index, item in enumerate(make_study(SPEEDS, frames=13))
    ]
    assert evaluate(study).validation.status == "validated"


def test_only_distinct_classes_are_validated():
    evaluation = evaluate(make_study({"a": 1, "b": 1, "slow": 0.4}, frames=13))
    validation = evaluation.validation
    assert evaluation.distinct_classes == ("slow",)
    assert validation.summary.startswith("Validated only for slow.")
    statuses = [validation.select_label(label).status for label in evaluation.classes]
    assert statuses == ["not validated", "not validated", "validated"]


def test_copies_of_a_recording_are_no_replicates():
    study = make_study({"a": 1, "b": 1}, frames=25)
    copies = [
        replace(
            item,
            experiment=f"copy {item.experiment}",
            tracks=replace(
                item.tracks, ids=item.tracks.ids + 500, yx_um=item.tracks.yx_um.round(3)
            ).truncate_after_frame(20),
        )
        for item in study
    ]
    evaluation = evaluate([*copies, *study])
    assert evaluation.well == evaluate(study).well
    assert "12 duplicate" in " ".join(evaluation.notes)


def test_a_copy_with_another_condition_is_refused():
    study = make_study(SPEEDS, frames=13)
    with pytest.raises(CellSenseError, match="same tracks as position p0"):
        evaluate([*study[:-1], replace(study[-1], tracks=study[0].tracks)])


def test_predictions_on_training_wells_are_marked():
    study = make_study(SPEEDS, frames=25)
    model = train(study)
    fields = [make_field_at(item, 1.5) for item in (study[0], make_recording(99, "?", 9))]
    seen, unseen = model.predict([*map(model.extract_features, fields)]).positions.values()
    assert (seen.validation.training_well, seen.validation.status) == (True, "not validated")
    assert "trained on this well" in seen.validation.summary
    assert (unseen.validation.training_well, unseen.validation.status) == (False, "validated")
