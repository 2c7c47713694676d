import pytest

from cellsense_api.service.layout_warnings import list_layout_warnings
from cellsense_live.core.layout import Position
from tests.serving import create_client, get_error_detail, get_json

CONTROL = {"condition": "DMSO", "control": True}


@pytest.mark.parametrize(
    ("treatments", "expected_message"),
    [
        ([{"condition": "drug"}], "No well is the control"),
        ([CONTROL, {"condition": "water", "control": True}], "control: DMSO, water"),
        ([CONTROL, {"condition": "DMSO"}], "not in all"),
        ([CONTROL, {"condition": "drug"}, {"condition": "Drug"}], "drug, Drug differ"),
        ([CONTROL, {"condition": "drug", "dose": 1}, {"condition": "drug", "dose": 2}], ": 1, 2"),
    ],
)
def test_inconsistent_layout_has_one_warning(treatments, expected_message):
    positions = [Position(name=f"P{index}", **labels) for index, labels in enumerate(treatments)]
    (warning,) = list_layout_warnings(positions, has_control_run=False)
    assert expected_message in warning


def test_control_run_replaces_control_well():
    assert not list_layout_warnings([Position(name="A1", condition="drug")], has_control_run=True)


@pytest.mark.parametrize(
    "text",
    [
        "DMSO\tetoposide 1 µM\r\n\ttaxol, 2 nM\r\n",
        "\t2\t3\nB\tDMSO\tetoposide 1 µM\nC\t\ttaxol, 2 nM",
        "Well\tCondition\nB02\tDMSO\nB03\tetoposide 1 µM\nC03\ttaxol, 2 nM\n",
    ],
)
def test_pasted_cells_give_same_wells_with_or_without_headers(tmp_path, text):
    response = create_client(tmp_path).post("plate", json={"text": text, "first_well": "B2"})
    assert [(w["name"], w["compound"], w["dose"]) for w in get_json(response)["items"]] == [
        ("B2", None, None),
        ("B3", "etoposide", 1),
        ("C3", "taxol", 2),
    ]


def test_pasted_cells_must_exist_and_fit_a_plate(tmp_path):
    client = create_client(tmp_path)
    assert "empty" in get_error_detail(client.post("plate", json={"text": "\t\n"}), 400)
    response = client.post("plate", json={"text": "a\nb", "first_well": "P1"})
    assert "exceed" in get_error_detail(response, 400)


def test_history_has_previous_values(client):
    for condition in ("taxol", "nocodazole"):
        layout = {"positions": [{"name": "A2", "well": "A2", "condition": condition}]}
        get_json(client.put("runs/table/layout", json=layout))
    for time_s in (300, 600):
        get_json(client.put("runs/table/dosing", json={"time_s": time_s}))
    entries = get_json(client.get("runs/table/history"))["items"]
    assert [e["previous_positions"][0]["condition"] for e in entries[:2]] == ["drug", "taxol"]
    assert [entry["previous_dosed_at_s"] for entry in entries[2:]] == [None, 300]
