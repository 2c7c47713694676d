"""Work with existing runs and files: reviewing, managing and uploading."""

import numpy as np
import tifffile
from playwright.sync_api import expect

from cellsense_live.core.alerts import Alert
from cellsense_live.store.journal import JournalRow
from cellsense_live.store.manifest import read_manifest, replace_manifest
from tests.dashboard.actions import (
    click_button,
    confirm_dialog,
    expect_well,
    fill_fields,
    label_wells,
    select_well,
)
from tests.runs import FakeAcquisition, render_video, run_analysis
from tests.serving import FRAME_COUNT, copy_open_run

PHONE_VIEWPORT = {"width": 360, "height": 700}


def test_cell_panel_follows_the_frame_and_back_restores_it(page, shared_url):
    page.set_viewport_size(PHONE_VIEWPORT)
    page.goto(f"{shared_url}/#/runs/dish/watch?position=A2")
    viewer, cell_panel = page.get_by_role("region", name="Viewer"), page.locator(".card.cell")
    expect(page.get_by_text("Model: simulated.cellsense")).to_be_attached()
    expect(viewer).to_have_attribute("data-frame", str(FRAME_COUNT - 1))
    page.keyboard.press("n")
    expect(cell_panel.locator(".scores")).to_be_in_viewport()
    page.get_by_role("slider", name="Frame").fill("3")
    expect(cell_panel).to_contain_text("Prediction as of frame 3")
    expect(cell_panel.locator(".scores")).to_have_count(0)

    page.get_by_role("link", name="Compare").click()
    outcome = page.locator(".stacked td:last-child").first
    assert outcome.bounding_box()["x"] + outcome.bounding_box()["width"] <= 360
    page.go_back()
    expect(viewer).to_have_attribute("data-frame", "3")

    page.keyboard.press("n")
    page.get_by_role("button", name="Exclude this track").press("Enter")
    expect(page.get_by_role("button", name="Restore this track")).to_be_focused()
    expect(cell_panel).not_to_contain_text("too short to be cut")


def test_plate_changes_are_separate_and_recorded_with_their_values(
    page, shared_url, shared_data_directory
):
    page.goto(f"{shared_url}/#/runs/table/plate")
    for well, labels in (("A3", "control, excluded"), ("A4", "drug, excluded")):
        select_well(page, well)
        click_button(page, "Exclude")
        expect_well(page, well, labels)
        expect(page.locator(f"[data-well={well}]")).to_be_focused()
    select_well(page, "A4")
    click_button(page, "Restore")
    expect_well(page, "A4", "drug")
    expect_well(page, "A3", "control, excluded")
    label_wells(page, "A2", Condition="taxol 5 nM")
    expect(page.get_by_text("A2: drug → taxol 5 nM")).to_be_visible()
    page.get_by_role("link", name="Compare").click()
    expect(page.get_by_text("The results are being redone")).to_be_visible()
    expect(page.get_by_role("table")).to_have_count(0)
    run_analysis(shared_data_directory / "table")
    expect(page.get_by_text("Excluded, and in no result: A3.")).to_be_visible()
    expect(page.get_by_text("The control is control, in A1.")).to_be_visible()


def test_missing_images_and_findings_are_visible(page, shared_url, shared_data_directory):
    acquisition = FakeAcquisition(shared_data_directory / "gaps", [render_video(1)] * 2)
    journal = acquisition.acquire_frames(1).journal
    journal.add_rows(JournalRow(index, 1, 300.0, "snap failed") for index in range(2))
    journal.add_alert(Alert(kind="differs_from_control", message="The drug differs."))
    acquisition.finish()
    page.set_viewport_size(PHONE_VIEWPORT)
    page.goto(f"{shared_url}/#/runs")
    expect(page.get_by_role("row", name="gaps")).to_contain_text("2 of 4 images missing")
    page.get_by_role("link", name="gaps").click()
    expect(page.get_by_role("button", name="1 alert: The drug differs.")).to_be_in_viewport()


def test_run_is_renamed_deleted_and_restored(page, shared_url, shared_data_directory):
    copy_open_run(shared_data_directory / "table", shared_data_directory / "old")
    page.goto(f"{shared_url}/#/runs")
    click_button(page, "Rename old")
    fill_fields(page, Name="")
    click_button(page, "Rename")
    expect(page.locator(".field.invalid")).to_have_text("NameFill this in.")
    fill_fields(page, Name="new")
    confirm_dialog(page, "Rename")
    click_button(page, "Delete new")
    confirm_dialog(page, "Move to the trash")
    expect(page.get_by_role("link", name="new", exact=True)).to_have_count(0)
    click_button(page, "Restore new")
    expect(page.get_by_role("link", name="new", exact=True)).to_be_visible()


def test_uploaded_directory_is_previewed_and_errors_name_the_field(page, shared_url, tmp_path):
    (tmp_path / "day 1").mkdir()
    (tmp_path / "day 1" / "notes.docx").write_bytes(b"notes")
    for frame, image in enumerate(render_video(3)):
        tifffile.imwrite(tmp_path / "day 1" / f"t{frame}.tif", np.asarray(image))
    page.goto(f"{shared_url}/#/files")
    expect(page.get_by_text("up to 50 GB")).to_be_visible()
    page.get_by_label("Upload a folder").set_input_files(tmp_path / "day 1")
    expect(page.get_by_text("not uploaded: notes.docx")).to_be_visible()
    expect(page.get_by_text("1 position × 3 time points × 1 channel")).to_be_visible()
    expect(page.get_by_alt_text("The first frame")).to_have_js_property("naturalWidth", 224)
    click_button(page, "Select none")
    click_button(page, "Select all")
    click_button(page, "Analyse")
    expect(page.get_by_label("Pixel size")).to_have_attribute("aria-invalid", "true")
    expect(page.get_by_role("alert")).not_to_contain_text("--")
    expect(page.get_by_label("uploads/day 1", exact=True)).to_be_checked()

    page.evaluate("""() => {
      const dataTransfer = new DataTransfer();
      dataTransfer.items.add(new File(["track_id,frame,x,y\\n1,0,1,1\\n1,1,2,2\\n"], "b.csv"));
      document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }""")
    expect(page.get_by_text("1 position × 2 time points, 1 track")).to_be_visible()


def test_model_is_taken_off_a_run(page, shared_url, shared_data_directory):
    copy_open_run(shared_data_directory / "dish", shared_data_directory / "copy")
    page.goto(f"{shared_url}/#/runs/copy/watch")
    click_button(page, "Change model")
    page.get_by_label("Use no model for this run").check()
    confirm_dialog(page, "Apply")
    page.get_by_role("link", name="Details").click()
    expect(page.locator(".description-list")).to_contain_text("Modelnone")

    page.goto(f"{shared_url}/#/models")
    click_button(page, "Restore model.cellsense")
    expect(page.get_by_role("region", name="Trash")).to_have_count(0)
    assert (shared_data_directory / "copy" / "model.cellsense").exists()


def test_calibration_dialog_submits_the_corrected_values(page, shared_url, shared_data_directory):
    FakeAcquisition(shared_data_directory / "real", [render_video(1)]).acquire_frames(1).finish()
    manifest = read_manifest(shared_data_directory / "real")
    replace_manifest(
        shared_data_directory / "real", manifest.model_copy(update={"simulated": False})
    )
    page.route("**/recalibrations", lambda route: route.fulfill(json={}))  # start no job
    page.goto(f"{shared_url}/#/runs/real/details")
    click_button(page, "Correct the calibration")
    fill_fields(page, Pixel_size="0,65")
    with page.expect_request("**/recalibrations") as request:
        confirm_dialog(page, "Analyse again")
    expected_body = {"name": "real-corrected", "pixel_size_um": 0.65, "interval_s": 300}
    assert request.value.post_data_json == expected_body
