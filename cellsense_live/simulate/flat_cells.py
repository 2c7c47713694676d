"""Renderer for flat cells in sheets, as adherent cancer lines appear near focus.

Neighbouring cells share the area between them, and the sheet's free edge runs in concave arcs
between protrusions. A cell is visible only by fine granules around a smoother nucleus with
nucleoli, and by its thin edge. Dividing and dead cells round up and have high contrast.
"""

from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np

from cellsense_live.core.arrays import Bools, Floats, Image, Ints
from cellsense_live.simulate.cell_shapes import (
    ANGLE_COUNT,
    ANGLES,
    TEXTURE_SIZE_PX,
    Window,
    compute_outlines_um,
    get_traits,
    rotate_offsets,
    sample_texture,
)
from cellsense_live.simulate.culture import CellStates
from cellsense_live.simulate.settings import DishSettings

# In units of the cell's own radius.
_BODY_RADIUS = 0.85
_PROTRUSION_LENGTH = 0.65
_MAX_RADIUS = 1.8  # up to which a cell fills the gaps to its neighbours
_NUCLEUS_RADIUS = 0.37

_PROTRUSION_COUNT = 5
_NUCLEOLUS_COUNT = 3
_EDGE_ARC_RADIUS_DIAMETERS = 0.6
_MAX_MARGIN_PX = 256
_GRANULE_SIZE_UM = 0.8

# Optical thickness, in radians.
_EDGE_THICKNESS = 0.2
_JUNCTION_DEPTH = 0.1
_BODY_THICKNESS = 0.9
_NUCLEUS_DEPTH = 0.2  # the nucleus has a lower refractive index than the cytoplasm
_NUCLEOLUS_THICKNESS = 0.55
_GRANULE_SD = 0.08
_ROUNDED_THICKNESS = 4.5


@dataclass(frozen=True)
class _CellPatch:
    """One cell's coordinates within a window of the padded image."""

    index: int
    window: Window
    dy: Floats  # (height, 1) offset from the nucleus centre, in pixels
    dx: Floats  # (1, width)
    relative_radius: Floats  # (height, width) 0 at the nucleus centre, 1 on the smooth outline
    footprint: Bools  # (height, width) the body and its protrusions


class FlatCellRenderer:
    """A `CellRenderer` whose cells have the centre of their nucleus at `yx_px`."""

    working_defocus_um: ClassVar[float] = 5.0
    fft_margin_px: ClassVar[int] = 16

    def __init__(
        self, cells: CellStates, yx_px: Floats, settings: DishSettings, drug_response: float
    ) -> None:
        self._cells = cells
        self._pixel_size_um = settings.pixel_size_um
        self._traits = get_traits(cells.ids)
        diameter_px = settings.cell_diameter_um / settings.pixel_size_um
        arc_radius_px = _EDGE_ARC_RADIUS_DIAMETERS * diameter_px
        # Cells just outside the image shape the sheet inside it.
        margin = min(int(2 * arc_radius_px) + 4, _MAX_MARGIN_PX)
        height, width = settings.shape_px
        self._crop = np.s_[margin:-margin, margin:-margin]
        self._padded_shape = (height + 2 * margin, width + 2 * margin)
        outlines = compute_outlines_um(cells, settings, drug_response) / settings.pixel_size_um
        self._patches = self._build_patches(yx_px + margin, outlines, settings.spreading)
        self._labels = self._partition_sheet(arc_radius_px)

    def add_phase(self, phase: Image) -> None:
        """Add the cells' optical thickness, in radians, to `phase` in place."""
        labels = self._labels
        edges = np.where(labels > 0, np.float32(_EDGE_THICKNESS), np.float32(0))
        label_image, kernel = labels.astype(np.float32), np.ones((3, 3), np.uint8)
        is_junction = (cv2.dilate(label_image, kernel) > label_image) & (labels > 0)
        edges[is_junction] -= _JUNCTION_DEPTH * min(0.6 / self._pixel_size_um, 1)
        thickness = cv2.GaussianBlur(edges, (0, 0), max(0.4 / self._pixel_size_um, 0.6))
        for patch in self._patches:
            is_own = labels[patch.window] == patch.index + 1
            thickness[patch.window] += is_own * self._render_interior(patch)
        phase += thickness[self._crop]

    def render_labels(self) -> Ints:
        """Return the instance mask. Cells that touch share a border and never overlap."""
        return self._labels[self._crop].copy()

    def _build_patches(self, yx_px: Floats, outlines: Floats, spreading: float) -> list[_CellPatch]:
        footprint_radii = self._compute_footprint_radii(spreading)
        extents = _MAX_RADIUS * outlines.max(axis=1, initial=0)[:, None] + 1
        starts = np.maximum(np.ceil(yx_px - extents), 0).astype(int)
        stops = np.minimum(np.ceil(yx_px + extents), self._padded_shape).astype(int)
        patches = []
        for index in np.flatnonzero((stops > starts).all(axis=1)).tolist():
            (top, left), (bottom, right) = starts[index], stops[index]
            dy = (np.arange(top, bottom) - yx_px[index, 0]).astype(np.float32)[:, None]
            dx = (np.arange(left, right) - yx_px[index, 1]).astype(np.float32)[None, :]
            angles = np.arctan2(dx, dy)
            edge_radius = _interpolate_over_angles(outlines[index], angles)
            relative_radius = np.sqrt(dy * dy + dx * dx) / edge_radius
            footprint = relative_radius < _interpolate_over_angles(footprint_radii[index], angles)
            window = (slice(top, bottom), slice(left, right))
            patches.append(_CellPatch(index, window, dy, dx, relative_radius, footprint))
        return patches

    def _compute_footprint_radii(self, spreading: float) -> Floats:
        """Return (n, ANGLE_COUNT) radii relative to the smooth outline, with pointed peaks."""
        cells = self._cells
        direction_traits, length_traits = np.split(self._traits[:, : 2 * _PROTRUSION_COUNT], 2, 1)
        sectors = np.arange(_PROTRUSION_COUNT) + 0.8 * direction_traits
        directions = 2 * np.pi * (sectors / _PROTRUSION_COUNT + self._traits[:, -2:-1])
        lengths = 0.7 + 0.3 * np.sin(40 * length_traits + 0.05 * cells.shape_clock[:, None])
        offsets = (ANGLES - directions[:, :, None] + np.pi) % (2 * np.pi) - np.pi
        peaks = (lengths[:, :, None] * np.exp(-np.abs(offsets) / 0.22)).max(axis=1)
        amplitude = min(spreading / 0.6, 1) * (1 - cells.rounding[:, None])
        radii = 1 + amplitude * (_BODY_RADIUS - 1 + _PROTRUSION_LENGTH * peaks)
        return np.asarray(radii, np.float32)

    def _partition_sheet(self, arc_radius_px: float) -> Ints:
        """Close the union of the footprints, and give each pixel to the relatively nearest cell."""
        labels = np.zeros(self._padded_shape, np.int32)
        min_cost = np.full(self._padded_shape, np.inf, np.float32)
        footprints = np.zeros(self._padded_shape, bool)
        for patch in self._patches:
            window, rounding = patch.window, float(self._cells.rounding[patch.index])
            max_radius = 1 + (_MAX_RADIUS - 1) * (1 - rounding)
            cost = patch.relative_radius * (1 - 0.7 * rounding)  # rounded cells lie on top
            is_nearest = (patch.relative_radius < max_radius) & (cost < min_cost[window])
            labels[window][is_nearest] = patch.index + 1
            min_cost[window][is_nearest] = cost[is_nearest]
            footprints[window] |= patch.footprint
        labels[~(footprints | _close_mask(footprints, arc_radius_px))] = 0
        return labels

    def _render_interior(self, patch: _CellPatch) -> Floats:
        """Return the optical thickness of one cell's body, nucleus and granules in its window."""
        cells, index, dy, dx = self._cells, patch.index, patch.dy, patch.dx
        traits, rounding = self._traits[index].tolist(), float(cells.rounding[index])
        radius_px = float(cells.diameter_um[index]) / 2 / self._pixel_size_um

        # Nucleus coordinates: u along the long axis, v across it, u² + v² = 1 on the envelope.
        cosine, sine = float(np.cos(cells.heading[index])), float(np.sin(cells.heading[index]))
        nucleus_radius_px, elongation = _NUCLEUS_RADIUS * radius_px, 1.05 + 0.3 * traits[-1]
        u = (dy * cosine + dx * sine) / (nucleus_radius_px * elongation)
        v = (dx * cosine - dy * sine) * (elongation / nucleus_radius_px)
        nuclear_radius = np.sqrt(u * u + v * v)
        envelope_width_px = max(0.9 / self._pixel_size_um, 1)
        nucleus = np.clip((1 - nuclear_radius) * nucleus_radius_px / envelope_width_px + 0.5, 0, 1)
        nucleoli = np.zeros_like(u)
        for number in range(_NUCLEOLUS_COUNT):
            angle_trait, offset_trait, size_trait = traits[3 * number : 3 * number + 3]
            angle = 2 * np.pi * (number + 0.7 * angle_trait) / _NUCLEOLUS_COUNT
            centre = complex((0.25 + 0.35 * offset_trait) * np.exp(1j * angle))
            squared_distance = (u - centre.real) ** 2 + (v - centre.imag) ** 2
            profile = np.maximum(1 - squared_distance / (0.16 + 0.16 * size_trait) ** 2, 0)
            nucleoli += (0.4 + 0.6 * size_trait) * profile

        texture_scale = min(self._pixel_size_um / _GRANULE_SIZE_UM, 1)
        dy, dx = rotate_offsets(dy, dx, cells.death.rotation[index, None])
        texture = sample_texture(
            TEXTURE_SIZE_PX * traits[9] + dy * texture_scale,
            TEXTURE_SIZE_PX * traits[10] + dx * texture_scale,
            cv2.BORDER_WRAP,
        )
        granules = texture + 4 * np.maximum(texture - 2.2, 0)  # the peaks are lipid droplets
        squared_radius = patch.relative_radius**2
        granule_density = (0.2 + np.exp(-1.6 * squared_radius)) * (1 - 0.85 * nucleus)
        flat = (
            _BODY_THICKNESS * np.exp(-3.5 * squared_radius)
            - _NUCLEUS_DEPTH * nucleus
            + _NUCLEOLUS_THICKNESS * nucleoli
            + _GRANULE_SD * (0.7 + 0.6 * traits[11]) * granules * granule_density
        )
        dome = np.sqrt(np.maximum(1 - squared_radius, 0))
        rounded = dome * (_ROUNDED_THICKNESS + (0.14 if cells.alive[index] else 0.45) * texture)
        rounded *= float(cells.death.thickness_factor[index])
        return np.asarray((1 - rounding) * flat + rounding**2 * rounded, np.float32)


def _interpolate_over_angles(values: Floats, angles: Floats) -> Floats:
    """Interpolate periodic `values`, given at `ANGLES`, at 2D float32 `angles` in radians."""
    indices = (angles - np.float32(ANGLES[0])) * np.float32(ANGLE_COUNT / (2 * np.pi))
    rows = np.zeros_like(indices)
    interpolated = cv2.remap(values[None], indices, rows, cv2.INTER_LINEAR, None, cv2.BORDER_WRAP)
    return np.asarray(interpolated, np.float32)


def _close_mask(mask: Bools, radius_px: float) -> Bools:
    """Return the morphological closing by a disc, at a cost that is independent of `radius_px`."""

    def compute_distance_to_false(binary: Bools) -> Image:
        return cv2.distanceTransform(binary.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)

    dilated = compute_distance_to_false(~mask) <= radius_px
    return np.asarray(compute_distance_to_false(dilated) > radius_px)
