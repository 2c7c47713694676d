import openpyxl
import pytest

from cellsense_live.core.errors import CellSenseError
from cellsense_live.sources.studies import read_study
from cellsense_live.sources.track_tables import read_track_table

REFERENCE = """\
path,condition,experiment,well,control,compound,dose,dose_unit,pixel_size_um,interval_s
data/a.csv,None,20160701_0,B2,yes,,0,µM,0.33,120
data/b.csv,+FGF2,20160711,B2,no,fgf2,0.5,µM,0.33,120
data/c.csv,+FGF2,20160711,B3,no,fgf2,10,µM,0.33,120
"""
VARIANTS = {
    "german": REFERENCE.replace(",", ";").replace("0.", "0,").replace("yes", "WAHR"),
    "headers": REFERENCE.replace("path,condition", "File,Treatment").replace("_um", " (µm)"),
    "minutes": REFERENCE.replace("interval_s", "Interval (min)").replace("120", "2"),
    "units in cells": REFERENCE.replace("interval_s", "interval").replace("120", "2 min"),
    "row of units": REFERENCE.replace("_s\n", "\n,,,,,,,,µm,min\n").replace("120", "2"),
    "line break": REFERENCE.replace("pixel_size_um", '"Pixel size\n(µm)"'),
    "dose with unit": REFERENCE.replace("dose_unit,", "").replace(",µM", " uM"),
    "mixed dose units": REFERENCE.replace("10,µM", "10000,nM"),
    "windows paths": REFERENCE.replace("data/", ".\\data\\"),
    "apostrophes": REFERENCE.replace("+", "'+"),
    "well spelling": REFERENCE.replace("20160711,B2", "20160711,b02"),
    "spaces and notes": REFERENCE.replace(",", " , ").replace("_s\n", "_s,notes\n") + ",,,\n",
    "repeated row": REFERENCE + REFERENCE.splitlines()[1],
}


@pytest.fixture
def read_study_text(tmp_path):
    (tmp_path / "data").mkdir()
    for name in "abc":
        (tmp_path / f"data/{name}.csv").touch()

    def read_study_text(text):
        (tmp_path / "study.csv").write_bytes(text.encode() if isinstance(text, str) else text)
        return read_study(tmp_path / "study.csv")

    return read_study_text


def test_labels_remain_text_and_paths_are_relative_to_sheet(read_study_text, tmp_path):
    first, second, _ = read_study_text(REFERENCE)
    assert (first.condition, first.experiment, first.control) == ("None", "20160701_0", True)
    assert (second.path, second.experiment) == (tmp_path / "data/b.csv", "20160711")
    assert (second.dose, second.dose_unit, second.interval_s) == (0.5, "µM", 120)


@pytest.mark.parametrize("variant", VARIANTS)
def test_sheet_variants_are_equivalent(read_study_text, variant):
    assert read_study_text(VARIANTS[variant]) == read_study_text(REFERENCE)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_short_non_ascii_sheet_is_decoded_correctly(read_study_text, encoding):
    text = "path,condition,experiment\ndata/a.csv,<5 µM=$é$>,1\n"
    assert read_study_text(text.encode(encoding))[0].condition == "<5 µM=$é$>"


def test_workbook_with_numeric_labels_and_merged_cells(read_study_text, tmp_path):
    workbook = openpyxl.Workbook()
    for line in ["Our study", *REFERENCE.splitlines()]:
        cells = line.split(",")
        workbook.active.append([float(c) if c.replace(".", "").isdigit() else c for c in cells])
    workbook.active.merge_cells("C4:C5")
    workbook.save(tmp_path / "study.xlsx")
    assert read_study(tmp_path / "study.xlsx") == read_study_text(REFERENCE)


def test_workbook_with_oversized_used_range_is_rejected(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = workbook.active["XFD1048576"] = "path"
    workbook.save(tmp_path / "study.xlsx")
    with pytest.raises(CellSenseError, match="stray"):
        read_study(tmp_path / "study.xlsx")


def test_control_flag_propagates_within_condition(read_study_text):
    rows = read_study_text(
        "path,condition,experiment,control\ndata/a.csv,x,1,x\ndata/b.csv,x,2,\ndata/c.csv,y,2,"
    )
    assert [row.control for row in rows] == [True, True, False]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("b.csv", "d.csv", "row 3: path is 'data/d.csv'. .* does not exist"),
        ("b.csv", "a.csv", "rows 2 and 3 both describe a.csv"),
        ("c.csv,+FGF2", "c.csv,+fgf2", "row 4: condition is '.fgf2'. An earlier row has '.FGF2'"),
        ("a.csv,None", "a.csv,", "row 2: condition is empty"),
        ("+FGF2,20160711,B3", "other,20160711,B2", "well B2 of experiment 20160711 has both"),
        ("experiment", "day", "no column for experiment"),
        ("control", "contol", "column contol. If it means control"),
        ("interval_s", "interval", "row 2: interval_s is '120'. State its unit"),
        ("pixel_size_um", "pixel size (px)", "State its unit"),
        ("0.33", "0", "row 2: pixel_size_um is '0'"),
        ("yes", "maybe", "Expected yes or no"),
        ("10,µM", "10,ng/mL", "Other doses of this compound are in µM"),
        ("0.5,", "-1,", "Expected 0 or more"),
    ],
)
def test_invalid_sheet_error_names_row(read_study_text, old, new, message):
    with pytest.raises(CellSenseError, match=message):
        read_study_text(REFERENCE.replace(old, new))


@pytest.mark.parametrize(
    ("name", "tracks", "experiments"),
    [("muscle-fgf2", 4316, 3), ("fibroblast-mycras", 620, 7), ("leukocyte-chemokines", 2049, 4)],
)
def test_real_studies(data, name, tracks, experiments):
    rows = read_study(data / f"study-{name}/study.csv")
    paths = {row.path for row in rows}
    tables = {path: read_track_table(path, pixel_size_um=1, interval_s=1) for path in paths}
    assert len({row.experiment for row in rows}) == experiments
    assert sum(len(tables[r.path].positions[r.position or r.path.stem]) for r in rows) == tracks


@pytest.mark.parametrize(("label", "encoding"), [("5 µM", "cp1252"), ("контроль", "cp1251")])
def test_label_in_legacy_code_page_is_rejected(read_study_text, label, encoding):
    with pytest.raises(CellSenseError, match=r"not UTF-8.*Save it as 'CSV UTF-8'"):
        read_study_text(f"path,condition,experiment\ndata/a.csv,{label},1\n".encode(encoding))


@pytest.mark.parametrize(
    "lines",
    [
        ("compound,dose (µM)", "DMSO,0", "etoposide,1", "etoposide,0.5"),
        ("condition,compound,dose", "DMSO,DMSO,", ",etoposide,1 uM", ",etoposide,500 nM"),
        ("compound", "DMSO", "etoposide 1 uM", "500 nM etoposide"),
    ],
)
def test_condition_is_derived_from_compound_and_dose(read_study_text, lines):
    prefixes = ("path,experiment", "data/a.csv,1", "data/b.csv,1", "data/c.csv,1")
    rows = read_study_text("\n".join(map(",".join, zip(prefixes, lines, strict=True))))
    assert [row.condition for row in rows] == ["DMSO", "etoposide 1 µM", "etoposide 0.5 µM"]
    assert (rows[2].compound, rows[2].dose, rows[2].dose_unit) == ("etoposide", 0.5, "µM")
