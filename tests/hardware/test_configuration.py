import tempfile
from pathlib import Path

from cellsense_hardware.devices import adapters
from cellsense_hardware.devices.configuration import (
    BUILT_IN_MICROSCOPES,
    MicroscopeConfiguration,
    load_configuration,
)
from cellsense_hardware.devices.ownership import get_lock_paths

TEMPLATE = Path(__file__).parents[2] / "mm_configs" / "arduino_led_template.cfg"


def test_only_the_simulator_and_demo_cameras_are_simulated():
    configurations = [load_configuration(name) for name in (*BUILT_IN_MICROSCOPES, str(TEMPLATE))]
    assert [configuration.simulated for configuration in configurations] == [
        True,
        True,
        False,
        False,
    ]
    assert [configuration.virtual for configuration in configurations] == [True, True, True, False]


def test_the_rescue_loads_the_shutter_with_its_hub_and_port_but_no_camera():
    lamp = load_configuration(str(TEMPLATE)).extract_shutter()
    assert set(lamp.libraries) == {"COM3", "Arduino-Hub", "Arduino-Shutter"}
    assert lamp.commands[-1] == ["Property", "Core", "Shutter", "Arduino-Shutter"]


def test_configurations_that_share_a_device_share_a_lock_in_any_account(tmp_path, monkeypatch):
    real = load_configuration(str(TEMPLATE))
    paths = set(get_lock_paths(real, tmp_path / "a"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def shares_lock(text):
        other_paths = get_lock_paths(MicroscopeConfiguration("other.cfg", text), tmp_path / "b")
        return not paths.isdisjoint(other_paths)

    assert shares_lock("Device,Webcam,OpenCVgrabber,OpenCVgrabber\nDevice,XY,Prior,XYStage")
    assert shares_lock(real.text.replace("OpenCVgrabber", "PVCAM").replace("500", "900"))
    assert not shares_lock(real.text.replace("OpenCVgrabber", "PVCAM").replace("COM3", "COM4"))
    demo = load_configuration("demo")
    assert get_lock_paths(demo, tmp_path / "a") != get_lock_paths(demo, tmp_path / "b")


def test_a_local_installation_precedes_the_test_adapters_unless_its_interface_differs(monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(
        adapters, "_find_installations", lambda: [(Path("old"), 71), (Path("new"), 75)]
    )
    paths = adapters.prepare_search_paths(load_configuration(str(TEMPLATE)))
    assert [Path(path).name for path in paths] == ["new", "libs"]
    assert "interface 75; old has 71" in adapters.format_installation_advice()
