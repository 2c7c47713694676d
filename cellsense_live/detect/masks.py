"""Cells from an instance mask, such as Cellpose writes, and masks for cells that have none."""

import cv2
import numpy as np

from cellsense_live.core.arrays import Floats, Image, Ints
from cellsense_live.core.detections import Detections
from cellsense_live.core.errors import CellSenseError

MIN_CELL_AREA_PX = 5
"""Smaller labels are specks that segmentation leaves behind."""


def cells_from_labels(labels: Image) -> Detections:
    """Measure the cells of an instance mask.

    Parameters
    ----------
    labels : (rows, columns) array of whole numbers
        0 is background. If there is only one other value, each connected region is a cell.

    Returns
    -------
    Detections
        One cell for each value above 0, in order of value, centred on its area. Labels with less
        than `MIN_CELL_AREA_PX` pixels are dropped.
    """
    labels = _validate_labels(np.asarray(labels))
    rows, columns = np.nonzero(labels)
    values, cell_index = np.unique(labels[rows, columns], return_inverse=True)
    if len(values) == 1:
        regions = cv2.connectedComponents((labels > 0).view(np.uint8))[1]
        cell_index = regions[rows, columns].astype(int) - 1
    area = np.bincount(cell_index)
    if not (is_cell := area >= MIN_CELL_AREA_PX).all():
        rows, columns, cell_index = (
            values[is_cell[cell_index]] for values in (rows, columns, cell_index)
        )
        cell_index, area = (np.cumsum(is_cell) - 1)[cell_index], area[is_cell]
    y, x = np.bincount(cell_index, rows) / area, np.bincount(cell_index, columns) / area
    inertia = (
        np.bincount(cell_index, (rows - y[cell_index]) ** 2 + (columns - x[cell_index]) ** 2)
        + area / 6
    )
    size_px = 2 * np.sqrt(area / np.pi)
    shape = labels.shape

    def make_labels() -> Ints:
        renumbered = np.zeros(shape, np.int32)
        renumbered[rows, columns] = cell_index + 1
        return renumbered

    return Detections(
        yx=np.column_stack([y, x]),
        confidence=np.ones(len(area)),
        size_px=size_px,
        # No shape of this area has less inertia than the disc.
        roundness=np.minimum(area**2 / (2 * np.pi * inertia), 1.0) ** 4,
        diameter_px=float(np.median(size_px)) if len(area) else None,
        make_labels=make_labels,
    )


def draw_disc_labels(shape: tuple[int, ...], yx: Floats, size_px: Floats) -> Ints:
    """Return a mask with a disc of value i + 1 for cell i. Every centre stays visible."""
    labels = np.zeros(shape, np.int32)
    for fraction in (1.0, 0.5):
        for value, ((y, x), size) in enumerate(zip(yx, size_px, strict=True), start=1):
            cv2.circle(labels, (round(x), round(y)), round(fraction * size / 2), value, cv2.FILLED)
    return labels


def _validate_labels(labels: Image) -> Image:
    if labels.ndim != 2:
        raise CellSenseError(
            f"A label mask has rows and columns only, but this one has the shape {labels.shape}. "
            "Save the masks as grey integer images, not as coloured overlays."
        )
    kind = labels.dtype.kind
    is_integral = kind in "biu" or (kind == "f" and bool((labels == np.floor(labels)).all()))
    if not is_integral or (labels < 0).any():
        raise CellSenseError(
            "A label mask holds 0 for background and a positive whole number for each cell, but "
            "this one has other values. Pass the masks, not the images or probabilities."
        )
    return labels
