"""Renderer for compact cells: separate, high-contrast domes."""

from collections.abc import Iterator
from typing import ClassVar

import cv2
import numpy as np

from cellsense_live.core.arrays import Floats, Image, Ints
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

_MAX_PATCH_SIZE_PX = 64  # outlines are smooth, so larger cells are rendered at this size and scaled
_BATCH_SIZE = 32  # cells; keeps the intermediate arrays in the CPU cache


class CompactCellRenderer:
    """A `CellRenderer` whose cells have their centre of area at `yx_px`."""

    working_defocus_um: ClassVar[float] = 9.0
    fft_margin_px: ClassVar[int] = 0

    def __init__(
        self, cells: CellStates, yx_px: Floats, settings: DishSettings, drug_response: float
    ) -> None:
        self._cells = cells
        self._yx_px = yx_px
        self._shape = settings.shape_px
        self._outlines = (
            compute_outlines_um(cells, settings, drug_response) / settings.pixel_size_um
        )

    def add_phase(self, phase: Image) -> None:
        """Add the cells' optical thickness, in radians, to `phase` in place."""
        for _, window, thickness in self._iter_patches():
            phase[window] += thickness

    def render_labels(self) -> Ints:
        """Return the instance mask. Where cells overlap, the thicker one gets the pixel."""
        labels = np.zeros(self._shape, np.int32)
        max_thickness = np.full(self._shape, 0.05, np.float32)
        for index, window, thickness in self._iter_patches():
            labels[window][thickness > max_thickness[window]] = index + 1
            np.maximum(max_thickness[window], thickness, out=max_thickness[window])
        return labels

    def _iter_patches(self) -> Iterator[tuple[int, Window, Floats]]:
        """Yield the index, image window and optical thickness of each visible cell."""
        outlines, shape = self._outlines, self._shape
        # An outline's centre of area is offset from the origin of its polar coordinates.
        moments = (outlines**3 @ np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])) * 2 / 3
        origins = self._yx_px - moments / (outlines**2).sum(axis=1, keepdims=True)
        extents = outlines.max(axis=1, initial=0) + 2
        visible = ((origins > -extents[:, None]) & (origins < shape + extents[:, None])).all(axis=1)
        order = np.flatnonzero(visible)[np.argsort(extents[visible])]
        for start in range(0, len(order), _BATCH_SIZE):
            batch = order[start : start + _BATCH_SIZE]
            half_size = int(extents[batch].max())
            size = 2 * half_size + 1
            corners = np.rint(origins[batch]).astype(int) - half_size
            patches = self._render_patches(batch, origins[batch] - corners, size)
            for index, corner, patch in zip(batch.tolist(), corners.tolist(), patches, strict=True):
                top, left = corner
                scaled = patch if len(patch) == size else cv2.resize(patch, (size, size))
                cropped = scaled[max(-top, 0) : shape[0] - top, max(-left, 0) : shape[1] - left]
                if top < shape[0] and left < shape[1] and cropped.size:
                    top, left = max(top, 0), max(left, 0)
                    height, width = cropped.shape
                    yield index, (slice(top, top + height), slice(left, left + width)), cropped

    def _render_patches(self, batch: Ints, origins: Floats, size: int) -> Floats:
        """Render one square patch per cell: a thin rim around a dome, with nucleus and granules."""
        cells, outlines = self._cells, self._outlines[batch]
        sample_count = min(size, _MAX_PATCH_SIZE_PX)
        grid = (np.arange(sample_count) + 0.5) * size / sample_count - 0.5
        dy = (grid[:, None] - origins[:, :1, None]).astype(np.float32)
        dx = (grid[None, :] - origins[:, 1:, None]).astype(np.float32)
        bins_per_radian = ANGLE_COUNT / (2 * np.pi + 1e-4)
        angle_indices = ((np.arctan2(dx, dy) + np.pi) * bins_per_radian).astype(np.int32)
        row_offsets = ANGLE_COUNT * np.arange(len(batch), dtype=np.int32)[:, None, None]
        edge_radius = outlines.take(angle_indices + row_offsets)
        squared_distance = dy * dy + dx * dx
        distance = np.sqrt(squared_distance)
        coverage = np.clip((edge_radius - distance) * (sample_count / size) + 0.5, 0, 1)
        dome = np.maximum(1 - squared_distance / (edge_radius * edge_radius), 0)
        mean_radius = outlines.mean(axis=1)[:, None, None]
        nucleus = np.clip(4 - 8 * distance / mean_radius, 0, 1)

        traits = get_traits(cells.ids[batch]).astype(np.float32)[:, :, None, None]
        rounding = cells.rounding[batch].astype(np.float32)[:, None, None]
        granularity = np.where(cells.alive[batch], 0.14, 0.45).astype(np.float32)[:, None, None]
        texture_origin = 40 + (TEXTURE_SIZE_PX - 80) * traits[:, :2]
        texture_scale = 12 / mean_radius
        dy, dx = rotate_offsets(dy, dx, cells.death.rotation[batch, None, None])
        granules = sample_texture(
            texture_origin[:, 0] + dy * texture_scale, texture_origin[:, 1] + dx * texture_scale
        )
        spread_height = (1.2 + 0.9 * traits[:, -2]) * dome * (0.5 + 0.5 * dome) + 0.15 * nucleus
        height = (1 - rounding) * spread_height + rounding * 3.2 * dome * (1.6 - 0.6 * dome)
        texture = granularity * granules * dome * (1.3 - 0.7 * nucleus)
        thickness_factor = cells.death.thickness_factor[batch, None, None].astype(np.float32)
        return np.asarray(coverage * (0.3 + height + texture) * thickness_factor)
