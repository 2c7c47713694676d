import shutil
from dataclasses import replace

import numpy as np
import pytest

from cellsense_hardware.plan.schema import Plan
from cellsense_hardware.plan.validation import check_plan
from cellsense_live import CellSenseError, open_run
from cellsense_live.analysis.appearance import AppearanceSettings, advance_appearance
from cellsense_live.ingest.analyze import analyze_files
from cellsense_live.ingest.options import AnalysisOptions
from cellsense_live.learn.model import load_model, save_model
from cellsense_live.learn.training import evaluate, train
from cellsense_live.recordings import load_study
from cellsense_live.runs.images import PositionImages
from cellsense_live.store.annotations import DosingAnnotation, add_annotation
from tests.phenomics.networks import disable_network, save_network
from tests.runs import (
    CALIBRATION,
    FakeAcquisition,
    assert_same_results,
    make_track_table,
    render_video,
    run_analysis,
)

FRAME_COUNT = 19
SHAPE_ONLY_DRUG = {"dose": 1000, "onset_s": 1, "shape_effect": 1, "motility_effect": 0}


def render_plate(seed):
    settings = {"speed_um_per_min": 0.2, "spreading": 1, "cluster_size": 1}
    return [
        render_video(FRAME_COUNT, seed, **settings),
        render_video(FRAME_COUNT, seed + 1, **settings, **SHAPE_ONLY_DRUG),
    ]


@pytest.fixture(scope="module")
def sheet(tmp_path_factory):
    directory, rows = tmp_path_factory.mktemp("study"), ["path,condition,experiment"]
    for day in 0, 1:
        FakeAcquisition(directory / f"day{day}", render_plate(2 * day)).acquire_frames(
            FRAME_COUNT
        ).finish()
        rows += [f"day{day},control,{day}", f"day{day},drug,{day}"]
    (directory / "study.csv").write_text("\n".join(rows))
    return directory / "study.csv"


@pytest.fixture(scope="module")
def model(sheet):
    save_model(train(load_study(sheet), method="phenomics"), sheet.with_name("model"))
    return sheet.with_name("model")


@pytest.fixture(scope="module")
def plate():
    return render_plate(10)


def start_acquisition(directory, plate, model):
    acquisition = FakeAcquisition(directory / "run", plate)
    AnalysisOptions(model=model).install_model(directory / "run")
    return acquisition


def test_a_model_of_appearance_labels_new_wells(tmp_path, plate, model):
    start_acquisition(tmp_path, plate, model).acquire_frames(FRAME_COUNT).finish()
    run_analysis(tmp_path / "run")
    tracks = open_run(tmp_path / "run").predictions
    assert tracks["label"].notna().sum() > 30
    drugged = (tracks["label"].dropna() == "drug").groupby(tracks["position"]).mean()
    assert drugged["A1"] < 0.5 < drugged["A2"]


def test_restarts_and_a_late_dosing_annotation_change_nothing(tmp_path, plate, model):
    start_acquisition(tmp_path / "once", plate, model).acquire_frames(FRAME_COUNT).finish()
    add_annotation(tmp_path / "once/run", DosingAnnotation(time_s=900))
    run_analysis(tmp_path / "once/run")

    acquisition = start_acquisition(tmp_path, plate, model)
    acquisition.journal.update_state(state="stopped")
    for frames in 7, 5, 7:
        acquisition.acquire_frames(frames)
        run_analysis(tmp_path / "run")
        if frames == 5:
            add_annotation(tmp_path / "run", DosingAnnotation(time_s=900))
    acquisition.finish()
    assert open_run(tmp_path / "run").predictions["label"].notna().any()
    assert_same_results(open_run(tmp_path / "run"), open_run(tmp_path / "once/run"))


def test_a_run_is_described_as_its_study_was(sheet, model):
    run = open_run(sheet.with_name("day0"))
    settings = AppearanceSettings.from_model(load_model(model), run.manifest, None)
    # A model that ends at 1 h takes nothing from later frames.
    checkpoint = advance_appearance(
        replace(settings, duration_s=3600), run.reader.directory, 1, {}, FRAME_COUNT
    )
    live = settings.build_accumulator(checkpoint).get_features()
    trained = load_study(sheet)[1].appearance_at(3600)
    assert live.recipe == trained.recipe
    assert np.array_equal(live.values, trained.values)


def test_a_faster_run_is_sampled_at_the_interval_of_the_model(sheet, model):
    run, slower = open_run(sheet.with_name("day0")), {"interval_s": 600}
    settings = AppearanceSettings.from_model(
        load_model(model).model_copy(update=slower), run.manifest, 900
    )
    checkpoint = advance_appearance(settings, run.reader.directory, 0, {}, 10)
    assert checkpoint["tracks"]["looks"].max() == len([4, 6, 8, 10])


def test_a_study_reads_each_frame_once_and_then_never(sheet, tmp_path, monkeypatch):
    monkeypatch.setenv("CELLSENSE_CACHE", str(tmp_path))
    backbone, frames_read, read_frame = (
        f"{save_network(tmp_path / 'a.onnx')}:map",
        [],
        PositionImages.read_frame,
    )

    def count_read(images, frame):
        frames_read.append(frame)
        return read_frame(images, frame)

    monkeypatch.setattr(PositionImages, "read_frame", count_read)
    for expected in 4 * (FRAME_COUNT - 1), 0:
        frames_read.clear()
        trained = train(load_study(sheet, backbone=backbone), method="phenomics-lda")
        assert np.count_nonzero(frames_read) == expected  # frame 0 also shows the polarity
    assert '"layer":"map"' in trained.appearance_recipe


def test_auto_scores_each_feature_family(sheet):
    families = {family.name: family.track for family in evaluate(load_study(sheet)).families}
    assert families["appearance"] > max(families["motility"], 0.6)
    assert train(load_study(sheet, backbone="none")).appearance_recipe is None


def test_offline_auto_reports_the_omitted_features(sheet, tmp_path, monkeypatch):
    disable_network(monkeypatch, tmp_path)
    trained = train(load_study(sheet))
    assert trained.appearance_recipe is None
    assert "only motion. The weights of resnet18-fast" in " ".join(trained.evaluation.notes)
    with pytest.raises(CellSenseError, match="not on this computer"):
        train(load_study(sheet), method="phenomics")


@pytest.mark.parametrize("name", ["shape", "single-time", "no-suppression"])
def test_a_baseline_has_features_of_its_own(sheet, tmp_path, name):
    shutil.copytree(sheet.with_name("day0"), tmp_path / "day0")
    (one_day := tmp_path / "study.csv").write_text("\n".join(sheet.read_text().split("\n")[:3]))
    method, backbone = f"phenomics-{name}", f"{save_network(tmp_path / 'a.onnx')}:map"
    trained = train(load_study(one_day, method=method, backbone=backbone), method=method)
    assert len(trained.alone.stages[-1].fit.scorer.columns) == pytest.approx(13, abs=2)
    with pytest.raises(CellSenseError, match="features of its own"):
        train(load_study(one_day, backbone=backbone), method=method)


def test_check_states_the_sample_and_finds_missing_weights(model, tmp_path, monkeypatch):
    positions = [{"x": 9000 * index, "y": 0, "name": f"A{index + 1}"} for index in range(10)]
    plan = Plan(
        microscope="simulator",
        pixel_size_um=1.3,
        model=str(model),
        simulator={"shape_px": [64, 64]},
        sequence={"time_plan": {"interval": 60, "loops": 2}, "stage_positions": positions},
    )
    assert "one of 5 frames, and at no more than 25,000" in " ".join(check_plan(plan).notes)
    disable_network(monkeypatch, tmp_path)
    assert "not on this computer" in " ".join(check_plan(plan).problems)


def test_a_table_has_no_images_for_such_a_model(model, tmp_path):
    make_track_table([0], frames=3).to_csv(tmp_path / "tracks.csv", index=False)
    original = load_model(model)
    real = original.alone.model_copy(
        update={"evaluation": original.evaluation.model_copy(update={"simulated": False})}
    )
    save_model(original.model_copy(update={"alone": real}), tmp_path / "model")
    with pytest.raises(CellSenseError, match="a track table has none"):
        analyze_files(
            tmp_path / "tracks.csv", tmp_path / "out", model=tmp_path / "model", **CALIBRATION
        )
