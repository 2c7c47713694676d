import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI has everything that the tests need, so there a skip is a failure."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"Skipped in CI: {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    """The tests leave nothing in the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CELLSENSE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def data():
    """The directory of real data."""
    default = Path(__file__).parents[2] / "shared" / "data"
    directory = Path(os.environ.get("CELLSENSE_DATA", default))
    if not directory.is_dir():
        pytest.skip(f"No real data at {directory}; set CELLSENSE_DATA.")
    return directory


@pytest.fixture(scope="session")
def simulated_model(tmp_path_factory):
    """The file of a model that tells `control` from `drug` in simulated frames 300 s apart."""
    from cellsense_live.learn.model import save_model
    from cellsense_live.learn.training import train
    from tests.runs import simulate_study

    path = tmp_path_factory.mktemp("model") / "simulated.cellsense"
    save_model(train(simulate_study(), method="auto"), path)
    return path
