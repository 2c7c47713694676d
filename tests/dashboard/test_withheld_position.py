from playwright.sync_api import expect

from tests.runs import FakeAcquisition, analyse_with_unexplained_frames, render_video
from tests.serving import serve_in_thread


def test_the_alert_shows_the_frame_and_the_well_shows_no_count(page, tmp_path):
    FakeAcquisition(tmp_path / "dish", [render_video(2)] * 2).acquire_frames(2).finish()
    analyse_with_unexplained_frames(tmp_path / "dish", "A2", {0, 1})
    with serve_in_thread(tmp_path) as base_url:
        page.goto(f"{base_url}/#/runs/dish/watch")
        image = page.get_by_role("log", name="Alerts").get_by_alt_text("Frame 1 of A2")
        expect(image).to_have_js_property("naturalWidth", 224)
        expect(page.get_by_role("button", name="A2 drug")).to_contain_text("withheld")
