import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from cellsense_api.service.supervisor_pool import SupervisorPool
from tests.serving import create_data_directory, serve_in_thread

TIMEOUT_MS = 240_000  # jobs run at the lowest priority, so they are slow on a loaded machine


@pytest.fixture(scope="module")
def browser():
    """Module-scoped, because Playwright occupies the thread's event loop while it is open."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("No chromium on the PATH.")
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def page(browser):
    """Fail the test on a script error, a CSP violation, an external request or an HTTP 5xx."""
    errors = []
    with browser.new_context(viewport={"width": 1280, "height": 720}) as context:
        context.set_default_timeout(TIMEOUT_MS)
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on(
            "console",
            lambda message: "Security Policy" in message.text and errors.append(message.text),
        )
        page.on(
            "request", lambda request: "//127.0.0.1:" in request.url or errors.append(request.url)
        )
        page.on("response", lambda response: response.status >= 500 and errors.append(response.url))
        yield page
    assert not errors


@pytest.fixture
def data_directory(tmp_path, simulated_model):
    return create_data_directory(tmp_path / "data", simulated_model)


@pytest.fixture(scope="module")
def shared_data_directory(tmp_path_factory, simulated_model):
    return create_data_directory(tmp_path_factory.mktemp("shared") / "data", simulated_model)


@pytest.fixture(scope="module")
def shared_url(shared_data_directory):
    """One service for a module. It starts no analysis process: a test calls `run_analysis`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(SupervisorPool, "_poll_run", lambda *_: False)
        with serve_in_thread(shared_data_directory) as base_url:
            yield base_url


@pytest.fixture
def base_url(data_directory):
    with serve_in_thread(data_directory) as base_url:
        yield base_url
