"""The dashboard's timer hooks, under a controlled browser clock."""

from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.serving import serve_in_thread

INTERVAL_MS = 3000
START_TIME = datetime(2027, 1, 31, tzinfo=UTC)

# Preact runs effects after the next animation frame, which the paused clock would hold back.
MOUNT_COMPONENT = """async (intervalMs) => {
  const { h, options, render } = await import("/static/vendor/preact.js");
  const { useThrottled } = await import("/static/js/hooks.js");
  options.requestAnimationFrame = (callback) => queueMicrotask(callback);
  const container = Object.assign(document.createElement("output"), { id: "throttled" });
  document.body.append(container);
  const Throttled = ({ value }) => useThrottled(value, intervalMs);
  window.renderValue = (value) => render(h(Throttled, { value }), container);
  renderValue("initial");
}"""


@pytest.fixture(scope="module")
def static_page_url(tmp_path_factory):
    """Return the URL of a document on the service's origin that starts no timers of its own."""
    with serve_in_thread(tmp_path_factory.mktemp("data")) as base_url:
        yield f"{base_url}/static/css/base.css"


def mount_with_paused_clock(page, url):
    page.clock.install(time=START_TIME - timedelta(hours=1))
    page.goto(url)
    page.clock.pause_at(START_TIME)
    page.evaluate(MOUNT_COMPONENT, INTERVAL_MS)


def set_value(page, value):
    page.evaluate("(value) => renderValue(value)", value)


def get_value_after(page, elapsed_ms):
    page.clock.run_for(elapsed_ms)
    return page.locator("#throttled").text_content()


# A 32-bit millisecond count wraps every 49.7 days; these dates cover both halves of that period.
@pytest.mark.parametrize("date", ["2027-01-06", "2027-01-19", "2027-01-31", "2027-02-12"])
def test_throttled_value_updates_on_any_date(page, static_page_url, date):
    # Playwright's clock would also replace setTimeout, by one whose delay does not wrap.
    page.add_init_script(f"Date.now = () => Date.parse('{date}')")
    page.goto(static_page_url)
    page.evaluate(MOUNT_COMPONENT, 50)
    for value in ("first", "second"):
        set_value(page, value)
        expect(page.locator("#throttled")).to_have_text(value, timeout=20_000)


def test_throttled_value_takes_the_latest_value_once_per_interval(page, static_page_url):
    mount_with_paused_clock(page, static_page_url)
    set_value(page, "first")
    assert get_value_after(page, 10) == "first"
    set_value(page, "second")
    set_value(page, "third")
    assert get_value_after(page, INTERVAL_MS - 100) == "first"
    assert get_value_after(page, 200) == "third"


def test_throttled_value_updates_after_the_system_clock_is_set_back(page, static_page_url):
    mount_with_paused_clock(page, static_page_url)
    set_value(page, "first")
    assert get_value_after(page, 10) == "first"
    page.clock.set_system_time(START_TIME - timedelta(hours=1))
    set_value(page, "second")
    assert get_value_after(page, INTERVAL_MS + 100) == "second"
