import gzip
import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.predictions import AbstentionReason
from cellsense_live.core.tracks import Tracks
from cellsense_live.learn.model import load_model, save_model
from cellsense_live.learn.training import train
from tests.walks import (
    make_field,
    make_field_at,
    make_recording,
    make_study,
    make_tracks,
    simulate_walks,
)

SPEEDS = {"control": 1, "drug": 0.5}
TREATED = make_recording(99, "?", "new", 0.5, frames=73)


@pytest.fixture(scope="module")
def model():
    return train(make_study(SPEEDS, 1, 4))


def predict_position(model, field):
    return model.predict([model.extract_features(field)]).positions[field.position.name]


def get_reasons(model, field):
    return set(map(AbstentionReason, predict_position(model, field).reasons))


def replace_evaluation(model, **evaluation):
    alone = model.alone.model_copy(
        update={"evaluation": model.evaluation.model_copy(update=evaluation)}
    )
    return model.model_copy(update={"alone": alone})


def test_tracks_clusters_and_wells_get_labels(model):
    field = make_field_at(TREATED, 3, cluster_ids=np.repeat([4, 9, -1], 10))
    prediction = predict_position(model, field)
    assert np.mean(prediction.probabilities.argmax(axis=1) == 1) > 0.9
    assert {key: cluster.label for key, cluster in prediction.clusters.items()} == {
        4: "drug",
        9: "drug",
    }
    assert sum(prediction.clusters[4].votes.values()) == 10
    assert sum(prediction.group_prediction.probabilities.values()) == pytest.approx(1)
    assert prediction.validation.status == "validated"


@pytest.mark.parametrize(
    ("hours", "time_point_h"), [(0.5, None), (1, 1), (1.6, 1.5), (2.6, 3), (6, 3)]
)
def test_nearest_time_point_model_predicts(model, hours, time_point_h):
    plate = model.predict([model.extract_features(make_field_at(TREATED, hours))])
    assert plate.trained_for_s == (time_point_h and time_point_h * 3600)
    assert plate.wells["w99"].reason == (
        None if time_point_h else AbstentionReason.TOO_EARLY.message
    )


def test_predictions_update_between_time_points_and_freeze_after_the_last(model):
    early, later, last, beyond = (
        predict_position(model, make_field_at(TREATED, hours)).probabilities
        for hours in (2, 2.25, 3, 6)
    )
    assert not np.allclose(early, later)
    assert np.array_equal(last, beyond)


def test_observations_before_dosing_are_ignored(model):
    tracks = make_tracks(simulate_walks(0, frames=61, step_um=np.repeat([3, 1.5], [37, 24])), 300)
    assert (
        predict_position(model, make_field(tracks, dosed_at_s=3 * 3600)).group_prediction.label
        == "drug"
    )
    assert get_reasons(model, make_field(tracks, dosed_at_s=9 * 3600)) == {
        AbstentionReason.TOO_EARLY
    }


def test_short_and_late_tracks_have_reasons_and_no_probabilities(model):
    yx_um = simulate_walks(0, frames=73)
    yx_um[0, 5:], yx_um[1, :50] = np.nan, np.nan
    prediction = predict_position(model, make_field(make_tracks(yx_um, 300)))
    assert prediction.reasons[:3].tolist() == [
        AbstentionReason.TOO_SHORT,
        AbstentionReason.TOO_LATE,
        AbstentionReason.NONE,
    ]
    assert (
        np.isnan(prediction.probabilities).any(axis=1).tolist() == (prediction.reasons > 0).tolist()
    )


@pytest.mark.parametrize("speed", [0, 0.05, 8])
def test_outliers_get_no_label(model, speed):
    prediction = predict_position(model, make_field_at(make_recording(5, "?", 0, speed), 3))
    assert set(prediction.reasons) == {AbstentionReason.UNFAMILIAR}
    assert prediction.group_prediction.reason == AbstentionReason.UNFAMILIAR.message


def test_group_label_that_no_track_has_is_withheld(model):
    time_model = model.alone.stages[-1]
    biased_scorer = time_model.fit.scorer.model_copy(update={"bias": np.array([99.0, 0])})
    time_model = time_model.model_copy(
        update={"fit": time_model.fit.model_copy(update={"scorer": biased_scorer})}
    )
    inconsistent = model.model_copy(
        update={"alone": model.alone.model_copy(update={"stages": (time_model,)})}
    )
    field = make_field_at(make_recording(99, "?", 0, 0.5, cells=60), 3)
    assert predict_position(model, field).group_prediction.label == "drug"
    assert (
        predict_position(inconsistent, field).group_prediction.reason
        == AbstentionReason.UNFAMILIAR.message
    )


def test_an_empty_field_and_an_empty_plate(model):
    empty = make_field(Tracks.empty(), now_s=7200)
    assert (
        predict_position(model, empty).group_prediction.reason == AbstentionReason.NO_TRACKS.message
    )
    assert model.predict([]).wells == {}


def test_shorter_interval_is_subsampled_and_others_are_rejected(model):
    yx_um = simulate_walks(0, frames=181, step_um=0.7)
    fast = make_field(make_tracks(yx_um, 60), interval_s=60)
    subsampled = make_field(make_tracks(yx_um[:, ::5], 300))
    assert np.array_equal(
        predict_position(model, fast).probabilities,
        predict_position(model, subsampled).probabilities,
    )
    assert model.get_incompatibility(simulated=False, interval_s=60) is None
    assert "300 s" in model.get_incompatibility(simulated=False, interval_s=600)
    assert get_reasons(model, replace(fast, interval_s=120)) == {AbstentionReason.WRONG_INTERVAL}


def test_simulated_model_is_rejected_for_real_cells():
    model = train([replace(recording, simulated=True) for recording in make_study(SPEEDS, 1, 1)])
    assert "simulated" in model.get_incompatibility(simulated=False, interval_s=300)
    assert get_reasons(model, make_field_at(TREATED, 3)) == {AbstentionReason.SIMULATED_MODEL}
    assert (
        "simulated"
        in predict_position(model, make_field_at(TREATED, 3, simulated=True)).validation.summary
    )


def test_a_model_that_failed_its_test_gives_no_labels(model):
    assert get_reasons(replace_evaluation(model, p_value=0.2), make_field_at(TREATED, 3)) == {
        AbstentionReason.AT_CHANCE
    }
    too_small = replace_evaluation(model, p_value=0.2, fewest_wells=2)
    assert (
        predict_position(too_small, make_field_at(TREATED, 3)).validation.status == "not validated"
    )


def test_no_labels_at_a_time_when_the_model_was_at_chance(model):
    first, *rest = model.evaluation.over_time
    slow = replace_evaluation(model, over_time=[first.model_copy(update={"well": 0.5}), *rest])
    assert get_reasons(slow, make_field_at(TREATED, 1)) == {AbstentionReason.AT_CHANCE_SO_EARLY}
    assert "At 2 h" in predict_position(slow, make_field_at(TREATED, 2)).validation.summary


@pytest.mark.parametrize("method", ["auto", "cms", "cms-svm"])
def test_saved_model_is_json_and_predicts_identically(method, tmp_path):
    model, path = train(make_study(SPEEDS, 1, 1), method=method), tmp_path / "new" / "model"
    save_model(model, path)
    assert json.loads(gzip.decompress(path.read_bytes()))["format_version"] == 2
    before, after = (
        predict_position(m, make_field_at(TREATED, 3)) for m in (model, load_model(path))
    )
    assert np.array_equal(before.probabilities, after.probabilities, equal_nan=True)
    assert before.group_prediction == after.group_prediction


def test_saving_overwrites_nothing(model, tmp_path):
    (path := tmp_path / "model").write_bytes(b"mine")
    with pytest.raises(CellSenseError, match=r"model already exists"):
        save_model(model, path)
    assert path.read_bytes() == b"mine"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda content: content[:-40], "damaged"),
        (lambda content: content[:200] + bytes(9) + content[209:], "damaged"),
        (lambda _: b"path,condition\n", "not a model"),
        (lambda _: b"", "not a model"),
        (lambda _: gzip.compress(b'{"format": "cellsense-model", "format_version": 3}'), "newer"),
    ],
)
def test_invalid_model_file_error_names_the_cause(model, tmp_path, corrupt, message):
    save_model(model, path := tmp_path / "model")
    path.write_bytes(corrupt(path.read_bytes()))
    with pytest.raises(CellSenseError, match=message):
        load_model(path)
    with pytest.raises(CellSenseError, match="Cannot read"):
        load_model(tmp_path / "absent")


def test_predicting_needs_no_scikit_learn():
    code = "import sys, cellsense_live.learn.model; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
