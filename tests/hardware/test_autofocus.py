import numpy as np
import pytest

from cellsense_hardware.acquisition.autofocus import FocusState, measure_contrast, search_focus
from cellsense_hardware.plan.schema import AutofocusSettings
from cellsense_live.simulate.dish import Dish, DishSettings

DISH = Dish(DishSettings(shape_px=(128, 160), pixel_size_um=1.3, cells=15))
SETTINGS = AutofocusSettings(z_limits_um=(-60, 60))


def run_search(previous, drift_um, settings=SETTINGS, light=1.0):
    planes_um = []

    def measure_plane(z_um):
        planes_um.append(z_um)
        return measure_contrast(DISH.render(z_um - drift_um, light), 1.3)

    return search_focus(previous, settings, measure_plane), planes_um


@pytest.fixture(scope="module")
def calibrated():
    return run_search(FocusState(z_um=0.0), 0)[0]


def test_the_first_search_keeps_the_users_plane_and_learns_its_offset(calibrated):
    assert calibrated.z_um == pytest.approx(0)
    assert calibrated.offset_um == pytest.approx(9, abs=0.5)


@pytest.mark.parametrize("drift_um", [-16, -7, 1, 2.5, 14])
@pytest.mark.parametrize("light", [0.5, 1.3])
def test_drift_is_followed_whatever_the_brightness(calibrated, drift_um, light):
    assert run_search(calibrated, drift_um, light=light)[0].z_um == pytest.approx(drift_um, abs=0.5)


def test_a_jump_past_the_range_keeps_z_and_is_found_by_the_wider_search(calibrated):
    missed, _ = run_search(calibrated, 28)
    assert (missed.z_um, missed.misses) == (calibrated.z_um, 1)
    assert run_search(missed, 28)[0].z_um == pytest.approx(28, abs=1.5)


def test_neither_search_nor_result_leaves_the_z_limits(calibrated):
    focus, planes_um = run_search(calibrated, 6, AutofocusSettings(z_limits_um=(-14, 4)))
    assert (min(planes_um), max(planes_um)) == (-14, 4)
    assert (focus.z_um, focus.misses) == (calibrated.z_um, 1)


def test_noise_has_no_focus():
    rng = np.random.default_rng(0)
    focus = search_focus(
        FocusState(z_um=3.0),
        SETTINGS,
        lambda z: measure_contrast(rng.poisson(100, (128, 160)), 1.3),
    )
    assert focus == FocusState(z_um=3.0, misses=1)


def test_phase_contrast_seeks_the_peak():
    settings = AutofocusSettings(z_limits_um=(-60, 60), contrast="highest")
    focus = search_focus(
        FocusState(z_um=0.0, offset_um=0.0), settings, lambda z: np.exp(-(((z - 7) / 15) ** 2))
    )
    assert focus.z_um == pytest.approx(7, abs=0.3)
