import re
from dataclasses import replace
from html import unescape
from xml.etree import ElementTree

import numpy as np
import pytest

from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.field_of_view import AppearanceFeatures
from cellsense_live.core.study import Recording
from cellsense_live.export.report import write_report, write_study_report
from cellsense_live.export.report.plot_data import collect_plot_data
from cellsense_live.ingest.analyze import analyze_files
from cellsense_live.learn.model import save_model
from cellsense_live.learn.training import train
from cellsense_live.runs.fields import iter_latest_fields
from cellsense_live.runs.run import open_run
from cellsense_live.store.annotations import DosingAnnotation, WellExclusion, add_annotation


def extract_figure_texts(page):
    """Return the text of each SVG figure. Parsing also checks that the SVG is well-formed."""
    matches = re.findall(r'<figure id="(.*?)">.*?(<svg.*?</svg>)', page, re.DOTALL)
    return {name: "".join(ElementTree.fromstring(svg).itertext()) for name, svg in matches}


def render_report(run, tmp_path):
    write_report(run, tmp_path / "report.html")
    return (tmp_path / "report.html").read_text(encoding="utf-8")


def test_plate_report_has_figures_escapes_labels_and_is_self_contained(
    plate_run, special_label, tmp_path
):
    add_annotation(plate_run.reader.directory, WellExclusion(positions=("B2",)))
    page = render_report(plate_run, tmp_path)
    figure_texts = extract_figure_texts(page)
    assert {
        "superplots",
        "effects",
        "dose-response",
        "rose-plots",
        "msd",
        "pca",
    } <= figure_texts.keys()
    assert all("Simulated cells" in text for text in figure_texts.values())
    assert "_薬 10 µM" in figure_texts["pca"]
    assert page.count("<script") == 1
    assert f"_薬 10 µM differs from {special_label}: speed -5" in unescape(page)
    assert "132 tracks in 11 wells" in page
    assert "We excluded 1 position" in page
    assert not re.search(r'(src|href)="(?!#|data:)', page)


def test_plotted_well_means_match_well_table(plate_run):
    plot_data = collect_plot_data(
        (("run", field) for field in iter_latest_fields(plate_run.reader)), plate_run.comparison
    )
    for measure, column in (("speed", "speed_um_min"), ("persistence", "persistence")):
        assert plot_data.compute_well_means(measure).tolist() == pytest.approx(
            plate_run.wells[column].tolist()
        )


def test_video_report_has_image_quality_last_frame_and_settings(video_run, tmp_path):
    page = render_report(video_run, tmp_path)
    assert "image-quality" in extract_figure_texts(page)
    assert "Simulated" not in page
    for text in (
        "data:image/jpeg",
        "every 60 s",
        "0.5 µm a pixel",
        "label masks",
        "Of 6 frames, 1 ",
    ):
        assert text in page


@pytest.mark.parametrize(
    "annotation", [WellExclusion(positions=("A1",)), DosingAnnotation(time_s=9000)]
)
def test_report_without_tracks_states_so(tmp_path, annotation):
    (tmp_path / "A1.csv").write_text("track_id,frame,x,y\n1,0,1,1\n1,1,1,1\n", encoding="utf-8")
    run_directory = analyze_files(
        tmp_path / "A1.csv", tmp_path / "run", pixel_size_um=1, interval_s=60
    )
    add_annotation(run_directory, annotation)
    assert "There are no tracks to describe" in render_report(open_run(run_directory), tmp_path)


def test_study_report_and_run_report_with_model(plate_run_directory, tmp_path):
    recordings = []
    for field in iter_latest_fields(open_run(plate_run_directory).reader):
        position = field.position
        label = {
            "condition": "fast" if position.dose < 1 else "slow",
            "control": False,
            "dose": None,
        }
        recordings.append(
            Recording(position.model_copy(update=label), position.name[0], field.tracks, 60, 16)
        )
    model = train(recordings)
    appearance = AppearanceFeatures(
        np.arange(12), np.random.default_rng(0).normal(size=(12, 30)), "test"
    )
    recordings = [
        replace(recording, appearance_at=lambda time_s: appearance) for recording in recordings
    ]
    write_study_report(recordings, tmp_path / "study.html", evaluation=model.evaluation)
    page = (tmp_path / "study.html").read_text(encoding="utf-8")
    assert "12 wells" in extract_figure_texts(page)["confusion"]
    assert "144 tracks" in extract_figure_texts(page)["pca-appearance"]
    assert "Experiment" in extract_figure_texts(page)["superplots"]
    assert model.evaluation.validation.summary in unescape(page)

    save_model(model, tmp_path / "model")
    table = plate_run_directory.parent / "tracks.csv"
    options = {"pixel_size_um": 0.5, "interval_s": 60, "model": tmp_path / "model"}
    run = open_run(analyze_files(table, tmp_path / "run", **options))
    assert "slow" in extract_figure_texts(render_report(run, tmp_path))["predictions"]


def test_single_condition_study_is_reported_without_classifier(lineage_run, tmp_path):
    field = next(iter_latest_fields(lineage_run.reader))
    recording = Recording(field.position, "day 1", field.tracks, 60, 16)
    write_study_report([replace(recording, simulated=True)], tmp_path / "study.html")
    page = (tmp_path / "study.html").read_text(encoding="utf-8")
    assert "No classifier was evaluated" in page
    assert "<b>Simulated cells." in page


def test_report_does_not_overwrite_file(lineage_run, tmp_path):
    (tmp_path / "report.html").write_bytes(b"mine")
    with pytest.raises(CellSenseError, match="already exists"):
        render_report(lineage_run, tmp_path)
    assert (tmp_path / "report.html").read_bytes() == b"mine"
