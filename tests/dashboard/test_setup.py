"""The New run page: labels, marks, the check and drafts."""

import pytest
from playwright.sync_api import expect

from tests.dashboard.actions import (
    click_button,
    confirm_dialog,
    expect_well,
    fill_fields,
    label_wells,
    select_well,
)
from tests.serving import create_ended_run

BUILD_POSITIONS_SCRIPT = """async (drafts) => {
  const { buildPlan } = await import("/static/js/setup/plan-builder.js");
  return drafts.map((draft) => {
    try {
      return buildPlan({ interval: "60", hours: "1", ...draft }, {}).sequence.stage_positions;
    } catch (error) {
      return error.message;
    }
  });
}"""
PASTE_SCRIPT = """(text) => {
  const clipboardData = new DataTransfer();
  clipboardData.setData("text/plain", text);
  const event = new ClipboardEvent("paste", { clipboardData, bubbles: true });
  document.activeElement.dispatchEvent(event);
}"""


@pytest.fixture
def page(page, shared_url):
    page.goto(f"{shared_url}/#/new")
    return page


def make_draft(plate, pitch_um, marked_wells):
    """Label C5, and mark each well at the (row, column) given for it, on a mirrored stage."""
    marks = [
        {"well": well, "x_um": -pitch_um * row, "y_um": pitch_um * column, "z_um": row + column}
        for well, (row, column) in marked_wells.items()
    ]
    return {"plate": plate, "wells": {"C5": {"condition": "drug"}}, "marks": marks}


def test_marks_locate_wells_only_if_they_fit_the_plate(page):
    corners = {"A1": (0, 0), "A6": (0, 5), "D1": (3, 0)}
    drafts = [
        make_draft(96, 9000, corners),
        make_draft(24, 18000, corners),  # another maker's pitch
        make_draft(24, 19300, corners | {"D1": (2, 0)}),
        make_draft(24, 19300, corners | {"D1": (3, 1)}),
        make_draft(48, 13080, corners | {"A6": (1, 5)}),
        make_draft(24, 9000, corners),
        make_draft(96, 9000, {"A1": (0, 0), "A6": (0, 5)}),
    ]
    positions, other_positions, *errors, collinear_error = page.evaluate(
        BUILD_POSITIONS_SCRIPT, drafts
    )
    assert [(p["name"], p["x"], p["y"], p["z"]) for p in positions] == [("C5", -18000, 36000, 6)]
    assert other_positions[0]["y"] == 72000
    assert all("mm apart" in error for error in errors), errors
    assert "A1 and D1 are 38.6 mm apart" in errors[0]
    assert "C5 has no position" in collinear_error


def test_labels_follow_what_was_typed(page):
    label_wells(page, "B1", Condition="etoposide 1 uM")
    label_wells(page, "A1", control=True)
    expect_well(page, "A1", "control, the control")
    label_wells(page, "A1", control=True, Condition="DMSO")
    label_wells(page, "A2", control=True)
    expect_well(page, "A2", "DMSO, the control")
    label_wells(page, "A2", Condition="taxol")
    expect_well(page, "A2", "taxol")
    label_wells(page, "B1", Dose="10")
    expect_well(page, "B1", "etoposide 10 µM")
    label_wells(page, "B1", Condition="dmso")
    expect_well(page, "B1", "DMSO, the control")
    select_well(page, "B1")
    expect(page.get_by_label("Compound")).to_have_value("")


def test_pasted_dose_series_is_labelled_in_distinct_colours_and_outlives_its_tab(page):
    rows = ("\t".join(f"{drug} {3**step} nM" for step in range(5)) for drug in "wxyz")
    select_well(page, "A2")
    page.evaluate(PASTE_SCRIPT, "\n".join(rows))
    expect(page.locator("[data-well=D6]")).to_have_text("z81 nM")
    colours = page.locator(".well.filled").evaluate_all(
        "(wells) => wells.map((well) => well.style.getPropertyValue('--colour'))"
    )
    assert len(set(colours)) == 20
    brightnesses = [sum(bytes.fromhex(colour[1:])) for colour in colours[:5]]
    assert brightnesses == sorted(brightnesses, reverse=True)

    page.get_by_label("Upload a sheet").set_input_files(
        {"name": "a.csv", "mimeType": "text/csv", "buffer": b"well,condition\nA1,water\n"}
    )
    expect_well(page, "A1", "water")
    page.get_by_label("Plate", exact=True).select_option("6")
    expect(page.get_by_role("dialog")).to_contain_text("erases the labels of 16 wells")
    confirm_dialog(page, "Cancel")
    expect(page.get_by_label("Plate", exact=True)).to_have_value("24")
    other_page = page.context.new_page()
    other_page.goto(page.url)
    expect_well(other_page, "D6", "z 81 nM")


def test_check_refuses_empty_plans_and_keeps_the_stage_position(page):
    fill_fields(page, Pixel_size="1.3", Cell_diameter="16", Duration="0")
    click_button(page, "Check the plan")
    expect(page.get_by_label("Duration")).to_have_attribute("aria-invalid", "true")
    fill_fields(page, Duration="1")
    click_button(page, "Check the plan")
    expect(page.get_by_role("alert")).to_contain_text("No well is labelled")

    label_wells(page, "A1", Condition="drug")
    click_button(page, "Snap")
    click_button(page, "Raise Z")
    expect(page.locator("output").last).to_have_text("5 µm")
    with page.expect_request("**/checks") as request:
        click_button(page, "Check the plan")
    assert request.value.post_data_json["plan"]["sequence"]["stage_positions"][0]["z"] == 5
    expect(page.get_by_text("No well is the control")).to_be_visible()
    start_button = page.get_by_role("button", name="Start", exact=True)
    expect(start_button).to_be_disabled()
    page.get_by_label("Start with these labels anyway").check()
    expect(start_button).to_be_enabled()

    select_well(page, "A1")
    click_button(page, "Mark this position in A1")
    expect(page.locator("tbody td")).to_have_text(["A1", "0", "0", "5", ""])
    click_button(page, "Raise Z")
    select_well(page, "A1")
    click_button(page, "Mark A1 again")
    expect(page.locator("tbody td")).to_have_text(["A1", "0", "0", "10", ""])
    page.get_by_role("combobox", name="Microscope").select_option("demo")
    expect(page.get_by_role("dialog")).to_contain_text("erases 1 marked position")


def test_ended_run_offers_extension_and_is_repeated(page, shared_url, shared_data_directory):
    create_ended_run(shared_data_directory / "night", "stopped", started_s_ago=86400)
    page.goto(f"{shared_url}/#/runs/night/details")
    expect(page.get_by_role("button", name="Dosing planned at 20 min")).to_be_visible()
    click_button(page, "Resume")
    expect(page.get_by_role("dialog")).to_contain_text("has passed")
    confirm_dialog(page, "Cancel")
    click_button(page, "Repeat")
    confirm_dialog(page, "Open as a new run")
    expect_well(page, "A1", "DMSO, the control, 1 marked position")
    with page.expect_request("**/checks") as request:
        click_button(page, "Check the plan")
    expect(page.get_by_text("are in order")).to_be_visible()
    plan = request.value.post_data_json["plan"]
    assert (plan["detector"], plan["dosed_at_s"]) == ("hough", 1200)
    assert plan["sequence"]["time_plan"] == {"interval": 600, "duration": 1800}
    assert [(p["x"], p["z"]) for p in plan["sequence"]["stage_positions"]] == [(0, 7), (9000, 7)]
