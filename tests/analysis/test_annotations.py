import pytest

from cellsense_live import open_run
from cellsense_live.core.layout import Position
from cellsense_live.ingest.analyze import analyze_files
from cellsense_live.store.annotations import (
    LayoutAnnotation,
    TrackExclusion,
    WellExclusion,
    add_annotation,
)
from tests.runs import make_track_table, run_analysis

TABLE_OPTIONS = {"pixel_size_um": 1, "interval_s": 300, "cell_diameter_um": 16}


@pytest.fixture
def run(tmp_path):
    make_track_table([0, 10], frames=26).to_csv(tmp_path / "tracks.csv", index=False)
    (tmp_path / "plate.csv").write_text("well,condition,control\nA1,DMSO,yes\nA2,drug,no\n")
    run_directory = tmp_path / "run"
    return open_run(
        analyze_files(
            tmp_path / "tracks.csv", run_directory, plate=tmp_path / "plate.csv", **TABLE_OPTIONS
        )
    )


def annotate_and_analyse(run, annotation):
    add_annotation(run.reader.directory, annotation)
    run_analysis(run.reader.directory)
    return run


def test_a_treated_well_is_compared_with_its_control(run):
    speed = next(effect for effect in run.comparison.effects if effect.measure == "speed")
    assert (run.comparison.control, speed.condition) == ("DMSO", "drug")
    assert speed.effect < -20
    assert speed.differs is None  # one well each


def test_results_follow_an_excluded_track_and_come_back(run):
    before = run.wells
    observation = run.tracks.query("position == 'A1'").iloc[3]
    anchor = {
        "position": "A1",
        "frame": observation.frame,
        "y_um": observation.y_um + 1,
        "x_um": observation.x_um,
    }
    annotate_and_analyse(run, TrackExclusion(**anchor))
    for table in (run.tracks, run.features, run.predictions):
        assert observation.track_id not in set(table.query("position == 'A1'")["track_id"])
        assert observation.track_id in set(table.query("position == 'A2'")["track_id"])
    assert run.wells["cells"][0] < before["cells"][0]
    assert annotate_and_analyse(run, TrackExclusion(**anchor, excluded=False)).wells.equals(before)


def test_an_excluded_well_leaves_the_results_and_says_so(run):
    annotate_and_analyse(run, WellExclusion(positions=("A2",)))
    assert set(run.tracks["position"]) == {"A1"}
    assert run.comparison.effects == []
    assert run.wells["excluded"].tolist() == [False, True]
    annotate_and_analyse(run, WellExclusion(positions=("A1",)))
    assert run.tracks.empty
    assert run.predictions.empty


def test_labels_can_be_corrected_afterwards(run):
    annotate_and_analyse(
        run, LayoutAnnotation(positions=(Position(name="A2", well="A2", condition="taxol"),))
    )
    assert {effect.condition for effect in run.comparison.effects} == {"taxol"}


def test_an_earlier_run_serves_as_the_control(tmp_path):
    for name, dose in (("monday", 0), ("tuesday", 10)):
        make_track_table([dose], frames=26, seed=dose).to_csv(tmp_path / f"{name}.csv", index=False)
    control = analyze_files(tmp_path / "monday.csv", tmp_path / "monday", **TABLE_OPTIONS)
    run_directory = analyze_files(
        tmp_path / "tuesday.csv", tmp_path / "tuesday", controls=[control], **TABLE_OPTIONS
    )
    speed = next(e for e in open_run(run_directory).comparison.effects if e.measure == "speed")
    assert speed.effect < -20
