import pytest

from cellsense_hardware.acquisition import run_control
from tests.hardware.rigs import CHILD_ENVIRONMENT, FaultyRig, wait_until


@pytest.fixture
def rig(tmp_path, monkeypatch):
    for name, value in CHILD_ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    rig = FaultyRig(tmp_path)
    yield rig
    if rig.journal.read_state().active:  # a failed test must leave no process behind
        rig.set_faults({})
        run_control.request_state(rig.run_directory, "stop")
        wait_until(lambda: not rig.journal.read_state().active)
