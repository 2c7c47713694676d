import numpy as np
import pytest

from cellsense_live.simulate import optics

GRATING = np.float32(np.cos(2 * np.pi * np.arange(64) / 16) * np.ones((32, 1)))


@pytest.mark.parametrize("defocus_um", [-4, 4])
def test_a_defocused_weak_grating_matches_the_contrast_transfer_function(defocus_um):
    intensity = optics.brightfield(
        0.01 * GRATING, pixel_size_um=0.5, defocus_um=defocus_um, aperture=50
    )
    gain = 2 * np.sin(np.pi * optics.WAVELENGTH_UM * defocus_um / 8**2)
    np.testing.assert_allclose(intensity, 1 + 0.01 * gain * GRATING, atol=1e-4)


def test_phase_contrast_shows_a_thin_cell_dark_in_a_bright_halo():
    distance = np.hypot(*(np.indices((96, 96)) - 48))
    intensity = optics.phase_contrast(np.float32(0.3 * (distance < 8)), halo_px=6)
    assert intensity[distance < 7].mean() < 0.7
    assert intensity[(distance > 9) & (distance < 12)].mean() > 1.1
    assert intensity[0, 0] == pytest.approx(1, abs=0.01)


def test_dic_shows_gradients_along_the_shear_only():
    perpendicular, parallel = (
        optics.dic(GRATING, shear_px=1, angle=angle) for angle in (0, np.pi / 2)
    )
    np.testing.assert_allclose(perpendicular, 1, atol=1e-5)
    assert parallel[0, 4] < 0.7 < 1.3 < parallel[0, 12]
