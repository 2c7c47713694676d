import openpyxl
import pytest

from cellsense_live.core.errors import CellSenseError
from cellsense_live.sources.plates import read_plate

EXPECTED_CONDITIONS = {"B2": "DMSO", "B3": "Drug 1 µM", "C2": "DMSO", "C3": "Drug 1 µM"}
LAYOUTS = {
    "list": "well,condition\nB02,DMSO\nb3,Drug 1 µM\nC2,DMSO\nC3,Drug 1 µM\nC4,\nC5,empty\n",
    "blocks": 'Well,Treatment\nB2:C2,DMSO\n"B3, C3",Drug 1 µM\n',
    "row and column": "Row,Column,Condition\nB,2,DMSO\nB,3,Drug 1 µM\nC,2,DMSO\nC,3,Drug 1 µM\n",
    "compounds": "well,compound,dose (uM)\nB2-C2,DMSO,0\nB3-C3,Drug,1\n",
    "grid": ",1,2,3\nA,,,\nB,-,DMSO,Drug 1 µM\nC,,DMSO,Drug 1 µM\n",
    "part of a grid": "Plate 7\n\n;;02;03\n;B;DMSO;Drug 1 µM\n;C;DMSO;Drug 1 µM\n",
    "line breaks": ',2,3\nB,DMSO,"Drug\n1 µM"\nC,DMSO,"Drug\n1 µM"\n',
    "two grids": "compound,2,3\nB,DMSO,Drug\nC,DMSO,Drug\n\nDose (µM)\n,2,3\nB,0,1\nC,,1\n",
    "pasted": "\t2\t3\nB\tDMSO\tDrug 1 µM\nC\tDMSO\tDrug 1 µM\n",
}


@pytest.fixture
def read_layout(tmp_path):
    def read_layout(text):
        (tmp_path / "plate.csv").write_text(text, encoding="utf-8")
        return read_plate(tmp_path / "plate.csv")

    return read_layout


@pytest.mark.parametrize("variant", LAYOUTS)
def test_list_and_grid_layouts_are_equivalent(read_layout, variant):
    assert {
        well: layout.condition for well, layout in read_layout(LAYOUTS[variant]).items()
    } == EXPECTED_CONDITIONS


def test_workbook_with_one_grid_per_worksheet(tmp_path):
    workbook = openpyxl.Workbook()
    sheets = {"Condition": ["DMSO", "Drug", None], "Dose (nM)": [0, 2.5, 25], "Control": [True]}
    for title, cells in sheets.items():
        sheet = workbook.create_sheet(title)
        sheet.append([None, 1, 2, 3])
        sheet.append(["A", *cells])
    workbook["Condition"].merge_cells("C2:D2")
    workbook.save(tmp_path / "plate.xlsx")
    plate = read_plate(tmp_path / "plate.xlsx")
    actual = [(p.well, p.condition, p.dose, p.dose_unit, p.control) for p in plate.values()]
    assert actual == [
        ("A1", "DMSO", 0, "nM", True),
        ("A2", "Drug", 2.5, "nM", False),
        ("A3", "Drug", 25, "nM", False),
    ]


def test_dishes_may_have_arbitrary_names(read_layout):
    assert list(read_layout("dish,condition\nleft dish,a\n2,b\n")) == ["left dish", "2"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("well,condition\nA1,a\nA01,b\n", "row 3: well is 'A01'. An earlier row fills A1"),
        (",1,2\nA,a,b\n\n,1,2\nA,c,d\n", "several grids"),
        (",1,2\nA,a,0,5 uM\n", "row A has more cells"),
        (",1,2\nA,a,b\nA,c,d\n", "row A twice"),
        (",1,2\nA,a,b\nRow B,c,d\nC,e,f\n", "Row B"),
        ("condition,1,2\nA,a,b\ndose,1,2\nA,1,high\n", "well A2: dose is 'high'"),
        ("well,notes\nA1,x\n", "names no condition"),
        (",1,2\nA,,\n", "no filled well"),
        ("position,label\nx,y\n", "no column for well"),
    ],
)
def test_invalid_layout_error_names_cause(read_layout, text, message):
    with pytest.raises(CellSenseError, match=message):
        read_layout(text)


@pytest.mark.parametrize(
    "text",
    [
        ",47,48\nZ,a,a\nAA,a,a\n",
        "well,condition\nZ47:aa48,a\n",
        "row,column,condition\n26,47,a\n26,48,a\n27,47,a\nAA,48,a\n",
    ],
)
def test_rows_of_1536_well_plate(read_layout, text):
    assert sorted(read_layout(text)) == ["AA47", "AA48", "Z47", "Z48"]


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("etoposide 1 µM", ("etoposide", 1, "µM")),
        ("5-FU (0,5uM)", ("5-FU", 0.5, "µM")),
        ("10 ng/ml TGF-b1", ("TGF-b1", 10, "ng/mL")),
        ("MG132_20nM", ("MG132", 20, "nM")),
        ("A 1 µM + B 2 µM", (None, None, None)),
        ("A + B 2 µM", (None, None, None)),
        ("drug 1,000 nM", (None, None, None)),
        ("pillars 5 µm", (None, None, None)),
        ("T790M", (None, None, None)),
    ],
)
def test_compound_and_dose_are_parsed_from_condition(read_layout, label, expected):
    well = read_layout(f'well,condition\nA1,"{label}"\n')["A1"]
    assert (well.condition, well.compound, well.dose, well.dose_unit) == (label, *expected)
