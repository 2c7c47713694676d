import numpy as np
import pytest

from cellsense_live import open_run
from cellsense_live.simulate.dish import Dish, DishSettings
from tests.runs import FakeAcquisition, run_analysis


def collect_alerts(run_directory, *, defocus_um=0.0, light=1.0, **settings):
    """The fault begins at frame 5 of 9."""
    dish = Dish(DishSettings(shape_px=(256, 256), pixel_size_um=1.3, cells=40, **settings))
    images = []
    for frame in range(9):
        dish.advance_to(frame * 300)
        images.append(dish.render(defocus_um, light) if frame >= 5 else dish.render())
    FakeAcquisition(run_directory, [np.array(images)]).acquire_frames(9).finish()
    run_analysis(run_directory)
    return [(alert.kind, alert.frame) for alert in open_run(run_directory).alerts]


def test_a_sound_run_raises_no_alert(tmp_path):
    assert collect_alerts(tmp_path) == []


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ({"light": 0.6}, ("light_changed", 5)),
        ({"light": 2.3}, ("saturated", 5)),
        ({"light": 0.0}, ("no_cells", 5)),
        ({"defocus_um": 40}, ("lost_focus", 6)),
        ({"dosed_at_s": 1400, "dosing_jump_um": (50, 20)}, ("drift", 5)),
    ],
)
def test_a_fault_is_reported_once_when_it_begins(tmp_path, fault, expected):
    assert [alert for alert in collect_alerts(tmp_path, **fault) if alert[0] == expected[0]] == [
        expected
    ]
