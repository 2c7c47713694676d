"""What the cell renderers share: outlines, per-cell random traits and the granule texture."""

from functools import cache

import cv2
import numpy as np

from cellsense_live.core.arrays import Floats, Image, Ints
from cellsense_live.simulate.culture import CellStates
from cellsense_live.simulate.optics import generate_white_noise
from cellsense_live.simulate.settings import DishSettings

ANGLE_COUNT = 128
ANGLES = (np.arange(ANGLE_COUNT) + 0.5) * 2 * np.pi / ANGLE_COUNT - np.pi  # from y towards x
TEXTURE_SIZE_PX = 256

_HARMONICS = np.arange(2, 8)
_HARMONIC_AMPLITUDES = np.array([0.16, 0.13, 0.08, 0.05, 0.03, 0.02])
_BLEB_HARMONICS = np.arange(4, 10)
_BLEB_AMPLITUDE = 0.06

Window = tuple[slice, slice]


def compute_outlines_um(cells: CellStates, settings: DishSettings, drug_response: float) -> Floats:
    """Compute each cell's outline as a radius for every angle.

    The log radius is a Fourier series with a constant part and a part that rotates with the
    cell's `shape_clock`.

    Parameters
    ----------
    cells : CellStates
        The n cells.
    settings : DishSettings
        Supplies `spreading` and `shape_effect`.
    drug_response : float
        Fraction of the drug's maximum effect, from 0 to 1.

    Returns
    -------
    (n, ANGLE_COUNT) float32 array
        Radius at each of `ANGLES`, in µm. The enclosed area matches `cells.diameter_um`.
    """
    traits = get_traits(cells.ids)
    harmonic_count = len(_HARMONICS)
    rates = 0.1 + 0.2 * traits[:, :harmonic_count]
    dynamic = np.exp(1j * (rates * cells.shape_clock[:, None] + 40 * traits[:, :harmonic_count]))
    static = np.exp(2j * np.pi * traits[:, harmonic_count : 2 * harmonic_count])
    coefficients = _HARMONIC_AMPLITUDES * (
        0.7 * static + 0.7 * (1 - 0.5 * settings.shape_effect * drug_response) * dynamic
    )
    coefficients[:, 0] += 0.5 * traits[:, -1]  # elongation along the heading
    coefficients *= np.exp(-1j * _HARMONICS * cells.heading[:, None])
    spreading = settings.spreading * (1 - 0.92 * cells.rounding[:, None])
    radii = np.exp(spreading * (coefficients @ np.exp(1j * np.outer(_HARMONICS, ANGLES))).real)
    if cells.death.bleb_amplitude.any():
        phases = 3 * rates * cells.death.bleb_clock[:, None] + 70 * traits[:, :harmonic_count]
        blebs = (np.exp(1j * phases) @ np.exp(1j * np.outer(_BLEB_HARMONICS, ANGLES))).real
        radii *= np.exp(_BLEB_AMPLITUDE * cells.death.bleb_amplitude[:, None] * blebs)
    radii /= np.sqrt(np.mean(radii**2, axis=1, keepdims=True))
    return np.asarray(radii * cells.diameter_um[:, None] / 2, np.float32)


def get_traits(cell_ids: Ints) -> Floats:
    """Return the random numbers that determine each cell's appearance for its lifetime.

    Parameters
    ----------
    cell_ids : (n,) int array

    Returns
    -------
    (n, 14) array
        Uniform on [0, 1), and a function of the ID only.
    """
    table = _get_trait_table()
    return table[cell_ids % len(table)]


def rotate_offsets(dy: Floats, dx: Floats, angle: Floats) -> tuple[Floats, Floats]:
    """Rotate the float32 offsets `dy` and `dx` by `angle`, in radians. All three broadcast."""
    if not angle.any():
        return dy, dx
    cosine, sine = np.cos(angle).astype(np.float32), np.sin(angle).astype(np.float32)
    return dy * cosine + dx * sine, dx * cosine - dy * sine


def sample_texture(y: Floats, x: Floats, border_mode: int = cv2.BORDER_CONSTANT) -> Image:
    """Sample a fixed, unit-variance noise texture by bilinear interpolation.

    Parameters
    ----------
    y, x : float32 arrays that broadcast to one shape
        Coordinates in the texture, from 0 to `TEXTURE_SIZE_PX`.
    border_mode : int
        OpenCV's border mode for coordinates outside that range.

    Returns
    -------
    float32 array of the broadcast shape
    """
    y, x = np.broadcast_arrays(y, x)
    map_x, map_y = (np.ascontiguousarray(axis).reshape(-1, y.shape[-1]) for axis in (x, y))
    samples = cv2.remap(_get_texture(), map_x, map_y, cv2.INTER_LINEAR, borderMode=border_mode)
    return samples.reshape(y.shape)


@cache
def _get_texture() -> Floats:
    noise = generate_white_noise((TEXTURE_SIZE_PX, TEXTURE_SIZE_PX), np.random.default_rng(0))
    smoothed = cv2.GaussianBlur(noise, (0, 0), 0.8)
    return np.asarray(smoothed / smoothed.std())


@cache
def _get_trait_table() -> Floats:
    return np.random.default_rng(1).random((4099, 2 * len(_HARMONICS) + 2))
