"""End-to-end tests in Chromium, from the first snap to a trained model and an export."""

import re
import shutil
import zipfile

from playwright.sync_api import expect

from cellsense_hardware.acquisition import run_control
from cellsense_live.runs.fields import find_excluded_tracks
from cellsense_live.runs.run import open_run
from tests.dashboard.actions import click_button, confirm_dialog, fill_fields, label_wells
from tests.serving import FRAME_COUNT, serve_in_thread


def count_overlay_pixels(page, colour):
    """Return the number of overlay pixels that equal `colour`, given as #RRGGBB."""
    return page.evaluate(
        """(colour) => {
          const canvas = document.querySelector(".layers > canvas:last-child");
          const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
          const expected = Number(`0xff${colour.slice(1).match(/../g).reverse().join("")}`);
          return new Uint32Array(data.buffer).filter((pixel) => pixel === expected).length;
        }""",
        colour,
    )


def test_set_up_control_and_stop_a_run(page, tmp_path):
    with serve_in_thread(tmp_path) as base_url:
        page.goto(base_url)
        expect(page.get_by_text("No runs yet")).to_be_visible()
        page.get_by_role("main").get_by_role("link", name="New run").click()
        fill_fields(page, Pixel_size="1,3", Cell_diameter="16", Interval="600", Duration="1")
        click_button(page, "Snap")
        expect(page.locator(".snap circle").nth(20)).to_be_attached()
        click_button(page, "Raise Z")
        expect(page.locator("output").last).to_have_text("5 µm")
        click_button(page, "A1")
        click_button(page, "Mark this position in A1")
        label_wells(page, "A1", control=True)
        label_wells(page, "B2", Compound="<b>taxol</b>", Dose="0,5", Unit="µM")
        page.reload()
        fill_fields(page, Name_of_the_run="night 1")
        click_button(page, "Check the plan")
        expect(page.get_by_text("7 × 2 positions")).to_be_visible()
        try:
            click_button(page, "Start")
            expect(page.get_by_role("timer")).to_contain_text("next in")
            expect(page.get_by_text(re.compile(r"^\d+ cells$")).last).to_be_visible()
            expect(page.get_by_text("B2 <b>taxol</b> 0.5 µM")).to_be_visible()
            click_button(page, "Mark dosing")
            confirm_dialog(page, "Save")
            click_button(page, "Extend")
            confirm_dialog(page, "Extend")
            expect(page.get_by_text("1 of 13 time points")).to_be_visible()
            expect(page.get_by_text(re.compile(r"^ends .*\d:\d\d"))).to_be_visible()
            click_button(page, "Pause")
            click_button(page, "Resume")
            expect(page.locator(".state")).to_have_text("running")
            click_button(page, "Stop")
            confirm_dialog(page, "Stop recording")
            expect(page.locator(".state")).to_have_text("stopped")
        finally:
            run_control.request_state(tmp_path / "night 1", "stop")
    run = open_run(tmp_path / "night 1")
    assert run.frames[["position", "x_um", "y_um", "z_um"]].values.tolist() == [
        ["A1", 0, 0, 5],
        ["B2", 19300, 19300, 5],
    ]
    assert [(p.control, p.dose) for p in run.manifest.positions] == [(True, None), (False, 0.5)]
    assert 0 < run.reader.read_annotations().dosed_at_s < 600


def test_watch_a_run_and_exclude_a_track(page, data_directory):
    shutil.rmtree(data_directory / "table")
    run, last_frame = open_run(data_directory / "dish"), FRAME_COUNT - 1
    with serve_in_thread(data_directory) as base_url:
        page.goto(base_url)
        viewer = page.get_by_role("region", name="Viewer")
        expect(viewer).to_have_attribute("data-frame", str(last_frame))
        expect(viewer.get_by_text("Simulated")).to_be_visible()
        page.get_by_role("button", name="A2 drug").click()
        expect(viewer).to_have_attribute("data-position", "A2")
        assert count_overlay_pixels(page, "#E69F00") > 100 + count_overlay_pixels(page, "#56B4E9")

        observation = (
            run.spots("A2", last_frame, last_frame)
            .query("20 < x_px < 200 and 30 < y_px < 160")
            .iloc[0]
        )
        box = page.locator(".layers").bounding_box()
        scale = min(box["width"] / 224, box["height"] / 192)
        x, y = (observation["x_px"] - 111.5) * scale, (observation["y_px"] - 95.5) * scale
        page.mouse.click(box["x"] + box["width"] / 2 + x, box["y"] + box["height"] / 2 + y)
        cell_panel = page.get_by_role("region", name=f"Cell {observation['track_id']:.0f}")
        expect(cell_panel.locator("img").first).to_have_js_property("naturalWidth", 43)
        click_button(page, "Exclude this track")
        expect(cell_panel.get_by_text("Excluded by the user")).to_be_visible()
        assert find_excluded_tracks(run.reader, 1, run.reader.read_annotations()).tolist() == [
            observation["track_id"]
        ]

        page.get_by_role("application").focus()
        for key, frame in (
            ("Home", 0),
            ("ArrowRight", 1),
            ("Shift+ArrowRight", 11),
            (" ", last_frame),
        ):
            page.keyboard.press(key)
            expect(viewer).to_have_attribute("data-frame", str(frame))

        page.set_viewport_size({"width": 360, "height": 700})
        for tab, text in (("Compare", "no test possible"), ("Plate", "Excluded a track in A2")):
            page.get_by_role("link", name=tab).click()
            expect(page.get_by_text(text).first).to_be_attached()
            assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_analyze_a_track_table_then_export_and_train(page, data_directory, base_url):
    page.goto(f"{base_url}/#/files")
    page.get_by_label("cells.csv").check()
    fill_fields(page, Pixel_size="1", Interval="1,500")
    click_button(page, "Analyse")
    expect(page.get_by_role("alert")).to_contain_text("can be read in two ways")
    fill_fields(page, Interval="300")
    click_button(page, "Analyse")
    expect(page.get_by_label("cells.csv")).not_to_be_checked()
    page.get_by_role("link", name="Open").click()
    expect(page.get_by_text("from a table, with no images")).to_be_visible()

    page.get_by_role("link", name="Plate").click()
    page.get_by_label("Or read the layout from a sheet").select_option("layout.csv")
    expect(page.get_by_role("button", name="A4, drug")).to_be_visible()
    page.get_by_role("link", name="Downloads").click()
    click_button(page, "Prepare All tables, as CSV")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download", exact=True).click()
    with zipfile.ZipFile(download.value.path()) as archive:
        assert b"drug" in archive.read("wells.csv")

    page.get_by_role("link", name="Models").click()
    page.get_by_label("cells-run", exact=True).check()
    fill_fields(page, Name_of_the_model="mine")
    click_button(page, "Train")
    expect(page.get_by_role("alert")).to_contain_text("Name the experiment of cells-run")
    page.get_by_label("Experiment of cells-run").fill("donor 1")
    page.reload()  # the form keeps its entries
    click_button(page, "Train")
    click_button(page, "Details of mine.cellsense")
    expect(page.get_by_text("Learned from cells-run (donor 1).")).to_be_visible()
    expect(page.get_by_text("Method auto, 4 wells, 1 experiment.")).to_be_visible()


def test_token_login_and_offline_banner(page, data_directory):
    token = "a-token-for-the-tests"
    with serve_in_thread(data_directory, token=token) as base_url:
        page.goto(f"{base_url}/#/runs/dish")
        fill_fields(page, Token="wrong")
        click_button(page, "Connect")
        expect(page.get_by_role("alert")).to_contain_text("not accepted")
        fill_fields(page, Token=token)
        click_button(page, "Connect")
        expect(page.locator("img.thumbnail").first).to_have_js_property("naturalWidth", 128)
    banner = page.get_by_role("alert").filter(has_text="No connection")
    page.set_viewport_size({"width": 360, "height": 700})
    page.get_by_role("region", name="Culture").scroll_into_view_if_needed()
    expect(banner).to_be_in_viewport()
    click_button(page, "Mark dosing")
    page.get_by_role("dialog").get_by_role("button", name="Save").click()
    expect(page.get_by_role("dialog")).to_contain_text("cannot be reached")
    with serve_in_thread(data_directory, int(base_url.rpartition(":")[2]), token=token):
        expect(page.get_by_role("alert")).to_have_count(0)
