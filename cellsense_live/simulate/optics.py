"""Image formation: from a phase map (optical thickness, in radians) to intensity.

Each contrast method returns float32 intensity that is 1 on an empty background, and treats the
phase map as periodic.
"""

from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import fft, special

from cellsense_live.core.arrays import Image

WAVELENGTH_UM = 0.55
_NORMAL_QUANTILES = special.ndtri((np.arange(256) + 0.5) / 256).astype(np.float32)


def brightfield(
    phase: Image, *, pixel_size_um: float, defocus_um: float, aperture: float = 0.35
) -> Image:
    """Simulate brightfield by Fresnel propagation.

    In focus, contrast arises only where light is refracted out of the aperture. The extended
    source blurs the fringes in proportion to the defocus.

    Parameters
    ----------
    phase : (height, width) array
        Optical thickness, in radians.
    pixel_size_um : float
        Pixel size in the sample plane.
    defocus_um : float
        Signed distance from exact focus.
    aperture : float
        Numerical aperture of the objective.

    Returns
    -------
    (height, width) float32 array
        Intensity relative to the background.
    """
    transfer = _compute_defocus_transfer(phase.shape, pixel_size_um, defocus_um, aperture)
    source_blur_px = 0.035 * abs(defocus_um) / pixel_size_um
    intensity = _compute_intensity(phase, transfer)
    if source_blur_px > 0.3:
        return cv2.GaussianBlur(intensity, (0, 0), source_blur_px)
    return intensity


def phase_contrast(phase: Image, *, halo_px: float, transmission: float = 0.4) -> Image:
    """Simulate Zernike phase contrast: the phase plate attenuates and shifts low frequencies.

    Parameters
    ----------
    phase : (height, width) array
        Optical thickness, in radians.
    halo_px : float
        Structure coarser than this passes through the plate, which causes halo and shade-off.
    transmission : float
        Amplitude transmission of the plate. Thin cells are dark if it is positive, and bright if
        it is negative.

    Returns
    -------
    (height, width) float32 array
        Intensity relative to the background.
    """
    low_pass = np.exp(-2 * np.pi**2 * halo_px**2 * _compute_squared_frequencies(phase.shape))
    transfer = (1 + low_pass * (-1j * transmission - 1)) / transmission
    return _compute_intensity(phase, transfer.astype(np.complex64))


def dic(phase: Image, *, shear_px: float, angle: float, bias: float = 1.0) -> Image:
    """Simulate differential interference contrast.

    Parameters
    ----------
    phase : (height, width) array
        Optical thickness, in radians.
    shear_px : float
        Distance between the two interfering beams.
    angle : float
        Direction of the shear, in radians from the y axis towards x.
    bias : float
        Bias retardation, in radians.

    Returns
    -------
    (height, width) float32 array
        Intensity relative to the background.
    """
    gradient_y, gradient_x = np.gradient(phase)
    difference = shear_px * (np.cos(angle) * gradient_y + np.sin(angle) * gradient_x)
    leakage = 0.1
    intensity = (1 + leakage - np.cos(difference + bias)) / (1 + leakage - np.cos(bias))
    return np.asarray(intensity, np.float32)


def generate_white_noise(shape: tuple[int, ...], rng: np.random.Generator) -> Image:
    """Draw standard normal noise quantized to 256 levels, several times faster than exact draws.

    Parameters
    ----------
    shape : (height, width)
        Shape of the result.
    rng : numpy.random.Generator
        Source of the random bytes.

    Returns
    -------
    (height, width) float32 array
    """
    levels = np.frombuffer(rng.bytes(shape[0] * shape[1]), np.uint8).reshape(shape)
    return cv2.LUT(levels, _NORMAL_QUANTILES)


def _compute_intensity(phase: Image, transfer: NDArray[np.complex64]) -> Image:
    """Filter the wave exp(i * phase) by a coherent transfer function, and square its modulus."""
    wave: Image = cv2.merge([np.cos(phase, dtype=np.float32), np.sin(phase, dtype=np.float32)])
    cv2.dft(wave, wave)
    wave.view(np.complex64)[:, :, 0] *= transfer
    cv2.idft(wave, wave, cv2.DFT_SCALE)
    wave *= wave
    return np.asarray(wave[:, :, 0] + wave[:, :, 1])


def _compute_squared_frequencies(shape: tuple[int, ...]) -> NDArray[Any]:
    squared_y, squared_x = (fft.fftfreq(length).astype(np.float32) ** 2 for length in shape)
    return np.asarray(squared_y[:, None] + squared_x)


@lru_cache(maxsize=2)
def _compute_defocus_transfer(
    shape: tuple[int, ...], pixel_size_um: float, defocus_um: float, aperture: float
) -> NDArray[np.complex64]:
    """Return a Gaussian pupil times the Fresnel phase. Both are separable in y and x."""
    exponent = -1j * np.pi * WAVELENGTH_UM * defocus_um - (WAVELENGTH_UM / aperture) ** 2
    transfer_y, transfer_x = (
        np.exp(exponent * fft.fftfreq(length, pixel_size_um) ** 2).astype(np.complex64)
        for length in shape
    )
    return np.outer(transfer_y, transfer_x)
