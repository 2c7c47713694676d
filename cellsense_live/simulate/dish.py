"""A simulated dish under a brightfield microscope, with ground truth."""

from functools import cached_property
from typing import ClassVar, Protocol

import cv2
import numpy as np
from scipy.fft import next_fast_len

from cellsense_live.core.arrays import Bools, Floats, Image, Ints
from cellsense_live.core.tracks import Tracks
from cellsense_live.simulate import optics
from cellsense_live.simulate.compact_cells import CompactCellRenderer
from cellsense_live.simulate.culture import STEP_S, CellStates, Culture
from cellsense_live.simulate.flat_cells import FlatCellRenderer
from cellsense_live.simulate.settings import DishSettings, Morphology
from cellsense_live.simulate.substrate import render_substrate_phase

__all__ = ["Dish", "DishSettings", "simulate_tracks"]

_BACKGROUND_GREY = 115
_READ_NOISE_SD = 0.0045  # relative to the background intensity


class CellRenderer(Protocol):
    """Draws the cells of one morphology at one time."""

    # Phase objects have almost no contrast in exact focus, so users defocus by this much.
    working_defocus_um: ClassVar[float]
    # Reflected border that keeps one image edge from showing at the opposite edge after the FFT.
    fft_margin_px: ClassVar[int]

    def __init__(
        self, cells: CellStates, yx_px: Floats, settings: DishSettings, drug_response: float
    ) -> None:
        """Take the n cells, their (n, 2) image coordinates and the drug response, from 0 to 1."""

    def add_phase(self, phase: Image) -> None:
        """Add the cells' optical thickness, in radians, to `phase` in place."""

    def render_labels(self) -> Ints:
        """Return the instance mask: 0 on the background and i + 1 on cell i."""


_RENDERERS: dict[Morphology, type[CellRenderer]] = {
    "compact": CompactCellRenderer,
    "flat": FlatCellRenderer,
}


class Dish:
    """One field of view. Its cells and images are a function of `settings` and the time only."""

    def __init__(self, settings: DishSettings) -> None:
        self.settings = settings
        self.time_s = 0.0
        self._culture = Culture(settings)

    def advance_to(self, time_s: float) -> None:
        """Set the current time.

        Parameters
        ----------
        time_s : float
            Time since seeding, in seconds. An earlier time restarts the simulation from seeding.
        """
        self.time_s = max(time_s, 0.0)
        if self.time_s < self._culture.time_s:
            self._culture = Culture(self.settings)
        while self._culture.time_s + STEP_S <= self.time_s:
            self._culture.step()

    @property
    def cells(self) -> CellStates:
        """Ground truth of the n cells, without drift."""
        return self._culture.interpolate_states(self.time_s)

    @property
    def drift_um(self) -> Floats:
        """(2,) displacement of the image: a cell appears at `yx_um + drift_um`."""
        settings = self.settings
        time_h = self.time_s / 3600
        direction, curve_phase = np.random.default_rng([settings.seed, 3]).uniform(0, 2 * np.pi, 2)
        unit_drift = time_h * np.exp(1j * (direction + 0.3 * np.sin(curve_phase + time_h / 2)))
        drift = settings.drift_um_per_h * np.array([unit_drift.real, unit_drift.imag])
        jitter = settings.jitter_um * self._create_frame_rng(stream=4).standard_normal(2)
        jump = np.multiply(settings.dosing_jump_um, 0 < settings.dosed_at_s <= self.time_s)
        return np.asarray(drift + jitter + jump)

    @property
    def yx_px(self) -> Floats:
        """(n, 2) image coordinates of `cells`."""
        return (self.cells.yx_um + self.drift_um) / self.settings.pixel_size_um

    @property
    def in_view(self) -> Bools:
        """(n,) True for each of `cells` whose centre is inside the image."""
        return _is_inside(self.yx_px + 0.5, self.settings.shape_px)

    def labels(self) -> Ints:
        """Render the ground-truth instance mask.

        Returns
        -------
        int32 array of shape `settings.shape_px`
            0 on the background, and i + 1 on row i of `cells`.
        """
        return self._create_renderer().render_labels()

    def render_phase(self) -> Image:
        """Render the optical thickness of the cells and the substrate.

        Returns
        -------
        float32 array of shape `settings.shape_px`
            Optical thickness, in radians.
        """
        settings = self.settings
        dy, dx = self.drift_um / settings.pixel_size_um
        phase: Image = cv2.warpAffine(
            self._substrate_phase,
            np.array([[1, 0, dx], [0, 1, dy]]),
            settings.shape_px[::-1],
            borderMode=cv2.BORDER_WRAP,
        )
        self._create_renderer().add_phase(phase)
        return phase

    def render(self, defocus_um: float = 0.0, light: float = 1.0) -> Image:
        """Render the camera's brightfield frame.

        Parameters
        ----------
        defocus_um : float
            Offset from the working focus, which is 9 µm from exact focus for compact cells and
            5 µm for flat cells.
        light : float
            Relative exposure; 0 gives a dark frame.

        Returns
        -------
        uint8 array of shape `settings.shape_px`
        """
        settings = self.settings
        renderer_type = _RENDERERS[settings.morphology]
        (height, width), margin = settings.shape_px, renderer_type.fft_margin_px
        bottom, right = (
            next_fast_len(length + 2 * margin, real=True) - length - margin
            for length in (height, width)
        )
        phase = self.render_phase()
        intensity = optics.brightfield(
            cv2.copyMakeBorder(phase, margin, bottom, margin, right, cv2.BORDER_REFLECT),
            pixel_size_um=settings.pixel_size_um,
            defocus_um=renderer_type.working_defocus_um + defocus_um,
        )[margin : margin + height, margin : margin + width]
        # Stray light from the condenser's wide cone carries no contrast.
        exposure = intensity * np.float32(0.8 * light)
        exposure += np.float32(0.2 * light)
        exposure *= self._illumination
        noise = optics.generate_white_noise(exposure.shape, self._create_frame_rng(stream=5))
        variance = exposure / np.float32(settings.photons)
        variance += np.float32(_READ_NOISE_SD**2)
        noise *= np.sqrt(variance, out=variance)
        image = cv2.addWeighted(
            exposure, _BACKGROUND_GREY, noise, _BACKGROUND_GREY, 3, dtype=cv2.CV_8U
        )
        return np.asarray(image)

    def _create_renderer(self) -> CellRenderer:
        settings = self.settings
        drug_response = settings.get_drug_response(self.time_s)
        return _RENDERERS[settings.morphology](self.cells, self.yx_px, settings, drug_response)

    def _create_frame_rng(self, stream: int) -> np.random.Generator:
        """Return a generator seeded by the dish's seed, `stream` and the current time."""
        return np.random.default_rng([self.settings.seed, stream, round(self.time_s * 1000)])

    @cached_property
    def _substrate_phase(self) -> Image:
        return render_substrate_phase(self.settings)

    @cached_property
    def _illumination(self) -> Image:
        """Relative illumination: off-centre vignetting, and shadows of dust in the optics."""
        rng = np.random.default_rng([self.settings.seed, 6])
        y, x = np.mgrid[-1:1:96j, -1:1:96j]
        centre_y, centre_x = rng.uniform(-0.4, 0.4, 2)
        gain = 1.05 - 0.08 * ((y - centre_y) ** 2 + (x - centre_x) ** 2)
        for dust_y, dust_x in rng.uniform(-1, 1, (3, 2)):
            gain *= 1 - 0.03 * np.exp(-(((np.hypot(y - dust_y, x - dust_x) - 0.06) / 0.03) ** 2))
        size = self.settings.shape_px[::-1]
        return np.asarray(cv2.resize(gain.astype(np.float32), size, interpolation=cv2.INTER_CUBIC))


def simulate_tracks(
    settings: DishSettings, *, frames: int, interval_s: float, noise_um: float = 0.3
) -> Tracks:
    """Return the tracks that a perfect tracker would report, without rendering images.

    Parameters
    ----------
    settings : DishSettings
        The dish to simulate.
    frames : int
        Number of frames.
    interval_s : float
        Time between frames, in seconds.
    noise_um : float
        SD of the localisation error along each axis, in µm.

    Returns
    -------
    Tracks
        The observations inside the field of view, without drift.
    """
    dish = Dish(settings)
    states = []
    for frame in range(frames):
        dish.advance_to(frame * interval_s)
        states.append(dish.cells)
    frame_indices = np.repeat(np.arange(frames), [len(cells) for cells in states])
    yx_um = np.concatenate([cells.yx_um for cells in states])
    yx_um += np.random.default_rng([settings.seed, 7]).normal(0, noise_um, yx_um.shape)
    in_view = _is_inside(yx_um, settings.size_um)
    return Tracks.from_observations(
        np.concatenate([cells.ids for cells in states])[in_view],
        frame_indices[in_view],
        frame_indices[in_view] * float(interval_s),
        yx_um[in_view],
        np.concatenate([cells.parent_ids for cells in states])[in_view],
    )


def _is_inside(yx: Floats, size: tuple[float, float]) -> Bools:
    y, x = yx.T
    return np.asarray((y >= 0) & (y < size[0]) & (x >= 0) & (x < size[1]))
