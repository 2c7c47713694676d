import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellsense_live.core.errors import CellSenseError
from cellsense_live.sources.column_roles import parse_column_mapping
from cellsense_live.sources.track_tables import read_track_table

REFERENCE = "track_id,frame,x,y\n1,0,10.5,20\n1,1,11.5,21\n1,3,1200.25,22\n2,0,50,60\n2,1,51,61\n"
EXPECTED = [(1, 0, 0, 5.25, 10), (1, 1, 60, 5.75, 10.5), (1, 3, 180, 600.125, 11)]
EXPECTED += [(2, 0, 0, 25, 30), (2, 1, 60, 25.5, 30.5)]
CALIBRATION = {"pixel_size_um": 0.5, "interval_s": 60}
TRACKMATE = """LABEL,ID,TRACK_ID,POSITION_X,POSITION_Y,POSITION_T,FRAME
Label,Spot ID,Track ID,X,Y,T,Frame
Label,Spot ID,Track ID,X,Y,T,Frame
,,,(micron),(micron),(min),
a,7,2,25,30,0,0
b,8,2,25.5,30.5,1,1
c,9,1,5.25,10,0,0
d,10,1,600.125,11,3,3
e,11,1,5.75,10.5,1,1
f,12,,90,90,1,1
"""


def get_rows(tracks):
    columns = tracks.ids[tracks.track_index], tracks.frame, tracks.time_s, *tracks.yx_um.T[::-1]
    return list(zip(*(column.tolist() for column in columns), strict=True))


@pytest.fixture
def read_table(tmp_path):
    def read_table(content, name="t.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_track_table(tmp_path / name, **options)

    return read_table


VARIANTS = {
    "plain": REFERENCE,
    "excel utf-8": REFERENCE.replace("\n", "\r\n").encode("utf-8-sig"),
    "unicode text": REFERENCE.replace(",", "\t").encode("utf-16"),
    "old mac": REFERENCE.replace("\n", "\r"),
    "german": REFERENCE.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "thousands": REFERENCE.replace("1200.25", '"1,200.25"'),
    "titles": f"Zellen für Abb. 2\nsep=,\n\n{REFERENCE},,,\nTotal,,1323,\n".encode("cp1252"),
    "headers": REFERENCE.replace("track_id,frame,x,y", " Track ID ,Frame,X (px),Y [pixels]"),
    "spaces": REFERENCE.replace(",", "   "),
    "total of every column": REFERENCE + "Total,5,1323.25,184\n",
    "duplicated rows": REFERENCE + REFERENCE,
    "missing coordinates": REFERENCE + "1,2,NaN,NaN\n",
    "floats": REFERENCE.replace("\n1,1,", "\n1.0,1.0,"),
    "row names": pd.DataFrame([line.split(",") for line in REFERENCE.split()]).to_csv(header=False),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_file_variants_are_equivalent(read_table, variant):
    assert get_rows(read_table(VARIANTS[variant], **CALIBRATION).positions["t"]) == EXPECTED


@given(st.permutations(REFERENCE.split()[1:]))
def test_row_order_is_irrelevant(tmp_path_factory, lines):
    path = tmp_path_factory.mktemp("order") / "t.csv"
    path.write_text("\n".join(["track_id,frame,x,y", *lines]), encoding="utf-8")
    assert get_rows(read_track_table(path, **CALIBRATION).positions["t"]) == EXPECTED


def test_workbook_with_notes_worksheet_and_text_file_named_xls(read_table, tmp_path):
    table = pd.DataFrame([row[:2] + row[3:] for row in EXPECTED])
    with pd.ExcelWriter(tmp_path / "t.xlsx") as workbook:
        pd.DataFrame({"notes": ["day 1"]}).to_excel(workbook, sheet_name="Notes")
        table.to_excel(workbook, header=["track", "frame", "x_um", "y_um"], startrow=2)
    assert get_rows(read_track_table(tmp_path / "t.xlsx", interval_s=60).positions["t"]) == EXPECTED
    assert (
        get_rows(read_table(REFERENCE.replace(",", "\t"), "t.xls", **CALIBRATION).positions["t"])
        == EXPECTED
    )


def test_trackmate_with_four_header_rows_has_units(read_table):
    table = read_table(TRACKMATE)
    assert (get_rows(table.positions["t"]), table.interval_s) == (EXPECTED, 60)
    assert (
        get_rows(read_table(TRACKMATE, pixel_size_um=0.2).positions["t"]) == EXPECTED
    )  # not scaled twice
    assert get_rows(read_table(TRACKMATE, interval_s=10).positions["t"])[2][2] == 30


def test_trackmate_with_one_header_row_requires_calibration(read_table):
    lines = TRACKMATE.splitlines()
    single_header = "\n".join(lines[:1] + lines[4:])
    with pytest.raises(CellSenseError, match=r"--pixel-size-um.*--interval-s"):
        read_table(single_header)
    assert (
        get_rows(read_table(single_header, pixel_size_um=1, interval_s=60).positions["t"])
        == EXPECTED
    )


def test_trackmate_lineage_is_split_into_parent_and_daughters(read_table):
    spots = [(0, 10), (1, 10), (2, 5), (2, 15), (3, 16), (3, 4)]
    text = "".join(f"{n},0,{x},0,{frame}\n" for n, (frame, x) in enumerate(spots))
    tracks = read_table(
        f"ID,TRACK_ID,POSITION_X,POSITION_Y,FRAME\n{text}", **CALIBRATION
    ).positions["t"]
    assert tracks.parent_ids.tolist() == [-1, 0, 0]
    assert (tracks.yx_um[:, 1] * 2).tolist() == [10, 10, 5, 4, 15, 16]


@pytest.mark.parametrize(
    "header",
    [" ,Track n°,Slice n°,X,Y", "Nr,Track nÂ°,Slice nÂ°,X,Y", "Time,Object #,Image Plane,X,Y"],
)
def test_manual_tracking_and_metamorph_frames_are_one_based(read_table, header):
    lines = [f"{n},{t},{f + 1},{2 * x},{2 * y}" for n, (t, f, _, x, y) in enumerate(EXPECTED)]
    assert (
        get_rows(
            read_table("\n".join([header, *lines]).encode("cp1252"), **CALIBRATION).positions["t"]
        )
        == EXPECTED
    )


def test_mtrackj_frames_are_derived_from_times(read_table):
    lines = [f"1\t{t}\t1\t{x}\t{y}\t{f}.000" for t, f, _, x, y in EXPECTED]
    text = "\n".join(["Nr\tTID\tPID\tx [micron]\ty [micron]\tt [min]", *lines])
    assert get_rows(read_table(text).positions["t"]) == EXPECTED


def test_column_mapping_reads_unknown_headers(read_table):
    text = "\n".join(
        ["Zelle,Zeit,Rechts,Unten"] + [f"{t},{f},{x},{y}" for t, f, _, x, y in EXPECTED]
    )
    with pytest.raises(CellSenseError, match=r"Zelle, Zeit.*--columns"):
        read_table(text, **CALIBRATION)
    columns = parse_column_mapping("track_id=zelle, time_min=Zeit, x_um=Rechts, y_um=Unten")
    assert get_rows(read_table(text, columns=columns).positions["t"]) == EXPECTED


def test_position_names_remain_distinct_text(read_table):
    text = "position,track_id,frame,x,y\n01,1,0,1,1\n1,1,0,2,2\n1_0,1,0,3,3\nNA,1,0,4,4\n"
    assert sorted(read_table(text, **CALIBRATION).positions) == ["01", "1", "1_0", "NA"]


def test_parent_id_zero_means_no_parent(read_table):
    text = "track_id,parent_id,frame,x,y\n1,0,0,1,1\n2,1,1,2,2\n3,,1,3,3\n"
    assert read_table(text, **CALIBRATION).positions["t"].parent_ids.tolist() == [-1, 1, -1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (REFERENCE + "1,1,70,70\n", "rows 3 and 7: track 1 has two locations"),
        (REFERENCE.replace("11.5", "#DIV/0!"), "row 3: x is '#DIV/0!'"),
        (REFERENCE.replace("11.5", "inf"), "row 3: x is 'inf'"),
        (REFERENCE.replace("1,3,", "1,2.5,"), "row 4: frame is '2.5'"),
        (REFERENCE.replace("1,3,", "1,99999999,"), "frames from 0 to 99999999"),
        (REFERENCE.replace("11.5", "11,5"), "row 3 has more cells"),
        (REFERENCE.replace("\n2,1", "\n,1"), "row 6: track_id is empty"),
        (REFERENCE.replace("x,y", "x (inch),y (inch)"), "x in inch"),
        ("track_id;frame;x;y\n1;0;1,104;5\n", "decimals or thousands"),
        ("track_id;frame;x;y\n1;0;1.104;5\n1;1;998;5\n", "decimals or thousands"),
        ("track_id,time,x,y\n1,0,1,1\n1,30,2,2\n", "time with no unit"),
        ("track_id,frame,x,y\n", "no rows"),
        ("", "empty"),
        (bytes(range(256)) * 4, "not readable text"),
    ],
    ids=lambda value: "" if len(value) > 45 else None,
)
def test_invalid_or_ambiguous_table_error_names_cause(read_table, text, message):
    with pytest.raises(CellSenseError, match=message):
        read_table(text, **CALIBRATION)


def test_real_trackmate_xml_with_splits_and_merges(data):
    path = data / "formats/FakeTracks.xml"
    tracks = read_track_table(path).positions["FakeTracks"]
    assert (len(tracks.frame), np.count_nonzero(tracks.parent_ids >= 0)) == (84, 4)
    rescaled = read_track_table(path, **CALIBRATION).positions["FakeTracks"]
    np.testing.assert_allclose(rescaled.yx_um, tracks.yx_um / 2)


def test_real_cellmia_row_column_is_y(data):
    table = read_track_table(data / "formats/0001_mode1_z000_f000_tracking.txt", **CALIBRATION)
    (tracks,) = table.positions.values()
    assert (len(tracks), tracks.yx_um[0].tolist()) == (61, [2.1875 / 2, 1170.1875 / 2])


def test_subsampled_frames_are_renumbered_with_original_times(tmp_path):
    lines = [f"1,{frame},{frame},0" for frame in range(1, 30, 5)]
    (tmp_path / "t.csv").write_text("\n".join(["track_id,frame,x,y", *lines]))
    table = read_track_table(tmp_path / "t.csv", pixel_size_um=1, interval_s=60)
    tracks = table.positions["t"]
    assert (table.interval_s, tracks.frame.tolist()) == (300, [0, 1, 2, 3, 4, 5])
    assert tracks.time_s.tolist() == [60, 360, 660, 960, 1260, 1560]


@pytest.mark.parametrize("track_header", ["TrackID", "Parent"])
def test_imaris_units_tracks_and_one_based_time(read_table, track_header):
    header = f"Position X,Position Y,Position Z,Unit,Category,Collection,Time,{track_header},ID,"
    lines = [
        f"{x},{y},0.5,µm,Spot,Position,{frame + 1},{track},{spot},"
        for spot, (track, frame, _, x, y) in enumerate([*EXPECTED, ("", 1, 60, 9, 9)])
    ]
    text = "\n".join([" ", "Position", " ==================== ", header, *lines])
    assert get_rows(read_table(text, **CALIBRATION).positions["t"]) == EXPECTED
    with pytest.raises(CellSenseError, match="no column for track_id"):
        read_table(text.replace(track_header, "Surpass"), **CALIBRATION)


def test_metamorph_frame_numbers_are_one_based(read_table):
    lines = [f"{t},{f + 1},{2 * x},{2 * y}" for t, f, _, x, y in EXPECTED]
    text = "\n".join(['"Object #", "Frame #", "X", "Y"', *lines])
    assert get_rows(read_table(text, **CALIBRATION).positions["t"]) == EXPECTED


def test_imagej_results_start_a_track_where_slice_restarts(read_table):
    lines = [f"{n},0,{2 * x},{2 * y},{f + 1}" for n, (_, f, _, x, y) in enumerate(EXPECTED)]
    tracks = read_table("\n".join([" ,Area,X,Y,Slice", *lines]), **CALIBRATION).positions["t"]
    assert get_rows(tracks) == EXPECTED


def test_imagej_particle_results_are_rejected(read_table):
    lines = [f"{10 * cell},5,{frame}" for frame in range(1, 9) for cell in range(2)]
    with pytest.raises(CellSenseError, match="detections and not tracks"):
        read_table("\n".join(["X,Y,Slice", *lines]), **CALIBRATION)


def test_worksheets_are_positions_and_conditions(tmp_path):
    table = pd.DataFrame([row[:2] + row[3:] for row in EXPECTED])
    with pd.ExcelWriter(tmp_path / "t.xlsx") as workbook:
        for name in ("control", "siRNA", "Sheet3"):
            table.to_excel(workbook, sheet_name=name, header=["track", "frame", "x_um", "y_um"])
    actual = read_track_table(tmp_path / "t.xlsx", interval_s=60)
    assert [get_rows(tracks) for tracks in actual.positions.values()] == [EXPECTED] * 3
    assert actual.conditions == {"control": "control", "siRNA": "siRNA"}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (["a,B02", "b,b2", "c,B3"], {"a": "B2", "b": "B2", "c": "B3"}),
        (["1,B2", "2,B2", "1,B3"], {"B2_1": "B2", "B2_2": "B2", "B3_1": "B3"}),
    ],
)
def test_well_column_is_retained(read_table, fields, expected):
    text = "\n".join(["position,well,track_id,frame,x,y", *(f"{f},1,0,1,1" for f in fields)])
    assert read_table(text, **CALIBRATION).wells == expected


@pytest.mark.parametrize(
    "text",
    [
        REFERENCE.replace("x,y", "x (µm),y (µm)"),
        REFERENCE.replace("x,y", "x_µm,y_µm"),
        TRACKMATE.replace("micron", "µm"),
        "position,track_id,frame,x,y\nü,1,0,1,1\n",
    ],
    ids=["brackets", "suffix", "row of units", "label"],
)
def test_unit_or_label_in_legacy_code_page_is_rejected(read_table, text):
    with pytest.raises(CellSenseError, match="not UTF-8"):
        read_table(text.encode("cp1252"), **CALIBRATION)


def test_real_mcf10a_lineages(data):
    paths = sorted((data / "mcf10a-lineage-tracks").glob("*.csv"))
    tables = [read_track_table(path, pixel_size_um=1) for path in paths]
    fields = [tracks for table in tables for tracks in table.positions.values()]
    assert {table.interval_s for table in tables} == {1800}
    assert sum(map(len, fields)) == 404
    assert sum(np.count_nonzero(tracks.parent_ids >= 0) for tracks in fields) == 326
    assert (tables[0].wells, tables[0].conditions) == ({"2": "A2"}, {"2": "EGF"})
