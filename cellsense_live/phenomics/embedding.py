"""Deep features of the cells in one image."""

from numbers import Real
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from cellsense_live.core.arrays import Floats, Image
from cellsense_live.core.errors import CellSenseError
from cellsense_live.detect.frames import validate_frame
from cellsense_live.phenomics import crops
from cellsense_live.phenomics.backbones import DEFAULT_BACKBONE
from cellsense_live.phenomics.network import open_backbone

DIAMETER_RANGE_PX = (2.0, 2000.0)


def embed_cells(
    image: Image,
    yx: ArrayLike,
    *,
    diameter_px: float,
    backbone: str | Path = DEFAULT_BACKBONE,
    input_px: int | None = None,
) -> Floats:
    """Compute a pretrained network's features for the cells of one image.

    Each cell is cropped at 1.75 diameters, background-suppressed, windowed and contrast-stretched,
    so the features are invariant to brightness, gain and polarity. A cell's features do not depend
    on the other rows of `yx`.

    Parameters
    ----------
    image
        (rows, columns) frame.
    yx
        (n, 2) cell centres in pixels, row before column.
    diameter_px
        Cell diameter, 2 to 2000 pixels.
    backbone
        A preset's name, `FILE.onnx` or `FILE.onnx:LAYER`.
    input_px
        Overrides the backbone's input size.

    Returns
    -------
    Floats
        (n, features) finite float32 values.

    Raises
    ------
    CellSenseError
        If an argument is invalid or the backbone cannot be loaded.
    """
    frame = validate_frame(image)
    low, high = DIAMETER_RANGE_PX
    if not (isinstance(diameter_px, Real) and low <= diameter_px <= high):
        raise CellSenseError(
            f"diameter_px is a cell's width, {low:g} to {high:g} pixels, but got {diameter_px!r}."
        )
    centres, network = _validate_centres(yx, frame, diameter_px), open_backbone(backbone, input_px)
    dark_cells = crops.estimate_polarity(frame, diameter_px=diameter_px) < 0
    side_px, preprocessing = network.crop_px, network.backbone.cleaning
    features = np.empty((len(centres), network.feature_count), np.float32)
    for batch, batch_crops in crops.extract_crops(
        frame, centres, diameter_px=diameter_px, side_px=side_px, preprocessing=preprocessing
    ):
        features[batch] = network(
            crops.stretch_contrast(
                crops.suppress_background(
                    batch_crops, dark_cells=dark_cells, preprocessing=preprocessing
                )
            )
        )
    return features


def _validate_centres(yx: ArrayLike, frame: Image, diameter_px: float) -> Floats:
    expected = "Expected yx as (n, 2) rows and columns of cell centres"
    try:
        centres = np.atleast_2d(np.asarray(yx, np.float64))
    except (TypeError, ValueError) as error:
        raise CellSenseError(f"{expected}, such as detect_cells(image).yx: {error}") from error
    if not centres.size:
        return np.empty((0, 2))
    if centres.shape[1:] != (2,):
        raise CellSenseError(f"{expected}, but got the shape {centres.shape}.")
    in_bounds = (centres >= -diameter_px) & (centres <= np.add(frame.shape, diameter_px))
    if not in_bounds.all():
        raise CellSenseError(
            f"{expected}, but {centres[in_bounds.all(axis=1).argmin()].tolist()} is not in "
            f"an image of {frame.shape}. Give pixels, with the row before the column."
        )
    return centres
