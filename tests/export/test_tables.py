import json
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest

from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.layout import Position
from cellsense_live.export import excel, tables
from cellsense_live.export.formats import export_run
from cellsense_live.export.staging import make_safe_file_names
from cellsense_live.export.wide_tables import build_wide_table
from cellsense_live.sources.plates import read_plate
from cellsense_live.sources.track_tables import read_track_table
from cellsense_live.store.annotations import TrackExclusion, WellExclusion, add_annotation

TREATMENT_COLUMNS = ["well", "condition", "compound", "dose", "dose_unit"]


def test_csv_has_documented_columns_and_round_trips(lineage_run, tmp_path):
    export_run(lineage_run, tmp_path)
    lines = (tmp_path / "tracks.csv").read_text(encoding="utf-8").splitlines()
    assert lines[0] == "position,track_id,parent_id,frame,time_s,x_um,y_um,cluster_id," + ",".join(
        TREATMENT_COLUMNS
    )
    assert lines[4].startswith("family,6,5,4,240,7,7.5,")
    reloaded = read_track_table(tmp_path / "tracks.csv").positions["family"]
    for name, values in vars(lineage_run.reader.read_tracks(0)).items():
        np.testing.assert_array_equal(getattr(reloaded, name), values)
    written = {path.stem for path in tmp_path.glob("*.csv")}
    assert {"features", "predictions", "clusters", "wells"} <= written
    assert "frames" not in written


def test_frames_table_gives_status_of_gap(video_run, tmp_path):
    export_run(video_run, tmp_path)
    frames = pd.read_csv(tmp_path / "frames.csv")
    assert list(frames.columns[:4]) == ["position", "frame", "time_s", "status"]
    assert frames.index[frames["status"] != "stored"].tolist() == [3]


def test_parquet_round_trips_with_unescaped_labels(plate_run, special_label, tmp_path):
    export_run(plate_run, tmp_path / "out", format="parquet")
    tracks = pd.read_parquet(tmp_path / "out/tracks.parquet")
    pd.testing.assert_frame_equal(tracks.drop(columns=TREATMENT_COLUMNS), plate_run.tracks)
    assert tracks.attrs["simulated"]
    assert pd.read_parquet(tmp_path / "out/wells.parquet")["condition"][0] == special_label


def test_csv_escapes_formulas_applies_exclusions_and_flags_simulation(
    plate_run, special_label, tmp_path
):
    y_um, x_um = plate_run.reader.read_tracks(0).yx_um[0]
    add_annotation(
        plate_run.reader.directory, TrackExclusion(position="A1", frame=0, y_um=y_um, x_um=x_um)
    )
    add_annotation(plate_run.reader.directory, WellExclusion(positions=("B2",)))
    output_directory = tmp_path / "out"
    export_run(plate_run, output_directory)
    for name in ("tracks", "features", "predictions"):
        table = pd.read_csv(output_directory / f"{name}.csv")
        assert "B2" not in set(table["position"])
        assert set(table.query("position == 'A1'")["track_id"]) == set(range(2, 13))
    for name in ("features", "predictions", "wells", "effects", "census"):
        assert pd.read_csv(output_directory / f"{name}.csv")["simulated"].unique().tolist() == [
            True
        ]
    assert (output_directory / "wells.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    assert pd.read_csv(output_directory / "wells.csv")["condition"][0] == f"'{special_label}"
    assert read_plate(output_directory / "wells.csv")["A1"].condition == special_label
    provenance = json.loads((output_directory / "about_csv.json").read_bytes())
    assert (provenance["excluded_positions"], provenance["excluded_tracks"]) == (
        ["B2"],
        {"A1": [1]},
    )


def test_tables_have_rows_treatments_and_described_features(plate_run, tmp_path):
    export_run(plate_run, tmp_path / "out")
    written = {path.stem: pd.read_csv(path) for path in (tmp_path / "out").glob("*.csv")}
    assert all(len(table) for table in written.values())
    layout = {position.name: position for position in plate_run.manifest.positions}
    for name in ("tracks", "features", "predictions", "census"):
        expected = [layout[position].well_name for position in written[name]["position"]]
        assert written[name]["well"].tolist() == expected
        assert set(TREATMENT_COLUMNS) <= set(written[name])
    assert "dose" in written["effects"]
    assert list(written["features"]).index("speed_um_min") < 8
    assert written["feature_columns"]["column"].tolist() == list(written["features"])
    assert written["feature_columns"]["description"].notna().all()
    assert not [header for header in written["wide_count"] if header.startswith("=")]


def test_wide_table_averages_positions_and_keeps_gaps():
    positions = [
        Position(name="b1", well="B", condition="drug", dose=2, dose_unit="nM"),
        Position(name="b2", well="B", condition="drug", dose=2, dose_unit="nM"),
        Position(name="a", well="A", condition="vehicle", control=True),
    ]
    census = pd.DataFrame(
        {"position": ["b1", "b2", "a"] * 2, "frame": [0, 0, 0, 1, 1, 1]}
        | {"time_s": [0] * 3 + [3600] * 3, "count": [2, 4, 7, 2, np.nan, 8]}
    )
    expected = {"time_h": [-0.5, 0.5], "vehicle (A)": [7.0, 8], "drug 2 nM (B)": [3, np.nan]}
    table = build_wide_table(census, "count", positions, dosed_at_s=1800)
    pd.testing.assert_frame_equal(table, pd.DataFrame(expected))


def test_negative_numbers_are_not_escaped(tmp_path):
    table = pd.DataFrame({"text": ["-FGF2", " @a", None, "a-b"], "number": [-1.5, 2, np.nan, 0]})
    tables.save_csv(table, tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_bytes() == b"text,number\n'-FGF2,-1.5\n' @a,2\n,\na-b,0\n"


def test_excel_has_no_formulas_and_splits_long_table(
    plate_run, special_label, tmp_path, monkeypatch
):
    monkeypatch.setattr(excel, "MAX_ROWS_PER_SHEET", 100)
    export_run(plate_run, tmp_path / "out", format="excel")
    workbook = openpyxl.load_workbook(tmp_path / "out/summary.xlsx")
    assert not [c for sheet in workbook for row in sheet.rows for c in row if c.data_type == "f"]
    assert (workbook["Wells"]["B2"].value, workbook["About"]["B2"].value[:9]) == (
        special_label,
        "Simulated",
    )
    assert (workbook["Tracks"].max_row, workbook["Tracks 2"].max_row) == (101, 45)
    speed_column = [cell.value for cell in workbook["Tracks"][1]].index("speed_um_min")
    assert workbook["Tracks"][2][speed_column].value == pytest.approx(
        plate_run.features["speed_um_min"][0]
    )


@pytest.mark.parametrize("format", ["csv", "parquet", "excel"])
def test_fully_excluded_run_exports_empty_tables(plate_run, tmp_path, format):
    add_annotation(
        plate_run.reader.directory, WellExclusion(positions=tuple(plate_run.reader.position_names))
    )
    export_run(plate_run, tmp_path / "out", format=format)
    provenance = json.loads((tmp_path / f"out/about_{format}.json").read_bytes())
    assert provenance["excluded_positions"] == plate_run.reader.position_names


def test_formats_share_directory_without_overwriting(lineage_run, tmp_path):
    (tmp_path / "wells.csv").write_bytes(b"mine")
    with pytest.raises(CellSenseError, match=r"wells\.csv already exists"):
        export_run(lineage_run, tmp_path)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"mine"]
    export_run(lineage_run, tmp_path, format="trackmate")
    with pytest.raises(CellSenseError, match="trackmate already exists"):
        export_run(lineage_run, tmp_path, format="TrackMate")


def test_file_created_during_export_is_not_overwritten(lineage_run, tmp_path):
    with pytest.raises(CellSenseError, match="Cannot write"):
        export_run(
            lineage_run, tmp_path, progress=lambda *_: (tmp_path / "wells.csv").write_bytes(b"x")
        )
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"x"]


@pytest.mark.parametrize("fault", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_failed_export_leaves_no_files(lineage_run, tmp_path, fault):
    def raise_at_third_table(task, completed_count, total):
        if completed_count == 3:
            raise fault

    with pytest.raises((CellSenseError, KeyboardInterrupt)):
        export_run(lineage_run, tmp_path / "out", progress=raise_at_third_table)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("format", "message"), [("pdf", "Use: csv"), ("mp4", "needs images")])
def test_unknown_or_unsupported_format_is_rejected(lineage_run, tmp_path, format, message):
    with pytest.raises(CellSenseError, match=message):
        export_run(lineage_run, tmp_path / "out", format=format)
    assert not list(tmp_path.iterdir())


def test_file_names_are_safe_and_distinct():
    names = make_safe_file_names(["A1", "a1", "../x", "x", "nul", "?", "Zelle ü"])
    assert list(names.values()) == ["A1", "a1_2", "x", "x_2", "nul_2", "position", "Zelle_ü"]


def test_csv_export_imports_no_plotting_or_image_library(video_run, tmp_path):
    script = (
        "import sys, pathlib; from cellsense_live import open_run\n"
        "from cellsense_live.export.formats import export_run\n"
        "export_run(open_run(sys.argv[1]), pathlib.Path(sys.argv[2])); print(*sys.modules)"
    )
    loaded = subprocess.check_output(
        [sys.executable, "-c", script, video_run.reader.directory, tmp_path]
    )
    heavy_modules = {
        "matplotlib",
        "cv2",
        "tifffile",
        "zarr",
        "skimage",
        "onnxruntime",
        "PIL",
        "sklearn",
    }
    assert not heavy_modules & set(loaded.decode().split())
