"""A small, representative sample of a large frame."""

import cv2
import numpy as np

from cellsense_live.core.arrays import Image

_TILES_PER_SIDE = 3


def sample_active_tiles(image: Image, tile_px: int) -> Image:
    """Return `image` if it is small, else a mosaic of square tiles that contain structure."""
    rows, columns = image.shape[0] // tile_px, image.shape[1] // tile_px
    tile_count = _TILES_PER_SIDE**2
    if rows * columns <= tile_count:
        return image[: tile_count * tile_px, : tile_count * tile_px]
    stride = max(tile_px // 48, 1)
    sample = image[: rows * tile_px : stride, : columns * tile_px : stride].astype(np.float32)
    small = cv2.resize(sample, (24 * columns, 24 * rows), interpolation=cv2.INTER_AREA)
    detail = np.abs(small - cv2.blur(small, (5, 5)))
    activity = cv2.resize(detail, (columns, rows), interpolation=cv2.INTER_AREA).ravel()
    active_count = max(int(np.count_nonzero(activity > activity.mean())), tile_count)
    # Not only the most active tiles, which may all lie on the wall of the well.
    ranks = ((active_count - tile_count) * np.linspace(0, 1, tile_count) ** 2).astype(int)
    indices = np.argsort(-activity, kind="stable")[ranks + np.arange(tile_count)]
    tiles = [
        image[row * tile_px : (row + 1) * tile_px, column * tile_px : (column + 1) * tile_px]
        for row, column in zip(*np.divmod(indices, columns), strict=True)
    ]
    tiles = [tile.astype(np.float32) - np.float32(np.median(tile[::4, ::4])) for tile in tiles]
    return np.vstack([np.hstack(tiles[row::_TILES_PER_SIDE]) for row in range(_TILES_PER_SIDE)])
