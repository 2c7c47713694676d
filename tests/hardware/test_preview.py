import numpy as np
import pytest

from cellsense_hardware.acquisition.preview import MicroscopePreview
from cellsense_hardware.devices.configuration import load_configuration
from cellsense_hardware.devices.ownership import get_lock_paths
from cellsense_live.core.errors import CellSenseError
from cellsense_live.store.locks import is_locked
from tests.hardware.rigs import wait_until


def test_snaps_and_moves_close_the_shutter_and_survive_a_crash(rig):
    preview = MicroscopePreview(str(rig.config_path), data_directory=rig.directory)
    try:
        assert preview.move_stage(x_um=3000).y_um == 0
        assert (preview.snap_image(5, settle_ms=200) == 103).all()
        assert rig.read_light_durations_s()[0] >= 0.2
        with pytest.raises(CellSenseError, match="in use"):
            MicroscopePreview(str(rig.config_path), data_directory=rig.run_directory).get_position()
        with pytest.raises(CellSenseError, match="no focus drive"):
            preview.move_stage(z_um=1)
        with pytest.raises(CellSenseError, match="between 0 and 10 s"):
            preview.snap_image(20_000)
        rig.set_faults({"snap 1": "error", "snap 2": "crash"})
        for message in ("injected snap error", "crashed"):
            with pytest.raises(CellSenseError, match=message):
                preview.snap_image()
            assert not rig.is_lamp_on
    finally:
        preview.close()


def test_the_simulator_pans_and_an_idle_preview_releases_its_lock(tmp_path):
    preview = MicroscopePreview("simulator", data_directory=tmp_path, idle_timeout_s=1)
    (lock,) = get_lock_paths(load_configuration("simulator"), tmp_path)
    with preview._lock:  # however slow this PC is, it is not idle yet
        before = preview.snap_image()
        preview.move_stage(x_um=13)
        np.testing.assert_array_equal(preview.snap_image()[:, :-10], before[:, 10:])
        assert is_locked(lock)
    wait_until(lambda: not is_locked(lock))
