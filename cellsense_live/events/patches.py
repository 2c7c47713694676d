"""Small image patches of cells, with their contrast and their similarity over time."""

import cv2
import numpy as np

from cellsense_live.core.arrays import Bools, Floats, Image

_RADIUS_SAMPLES = 5
_GRID = np.mgrid[-_RADIUS_SAMPLES : _RADIUS_SAMPLES + 1, -_RADIUS_SAMPLES : _RADIUS_SAMPLES + 1]
_OFFSETS = _GRID[:, np.hypot(*_GRID) <= _RADIUS_SAMPLES].T / (2 * _RADIUS_SAMPLES)  # in diameters
_SHIFTS = 0.04 * np.mgrid[-1:2, -1:2].reshape(2, -1).T  # in diameters
_ROTATIONS = np.array([-0.3, 0.0, 0.3])  # radians; a loosely attached body rocks
_MIN_CORRELATION = 0.82
_MIN_TEXTURE_CORRELATION = 0.42
_MIN_BINNED_DIAMETER_PX = 16
_MAX_REMAP_ROWS = 30_000  # OpenCV's limit is 32,767
_SEARCH_OFFSETS = np.concatenate(
    [
        _OFFSETS @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]] + shift
        for angle in _ROTATIONS
        for shift in _SHIFTS
    ]
)

PATCH_SIZE = len(_OFFSETS)


def _build_texture_projection() -> Floats:
    """Return the matrix that removes a patch's radial profile and its smooth asymmetry."""
    y, x = _OFFSETS.T
    radial = [(y * y + x * x) ** power for power in (2, 3, 4)]
    smooth = [y**i * x**j for i in range(4) for j in range(4 - i)]
    basis = np.linalg.qr(np.column_stack(smooth + radial))[0]
    return np.asarray(np.eye(PATCH_SIZE) - basis @ basis.T, np.float32)


_TEXTURE_PROJECTION = _build_texture_projection()


class PatchSampler:
    """Samples disc-shaped patches of `PATCH_SIZE` values from one frame.

    Parameters
    ----------
    image : (rows, columns)
    pixel_size_um, cell_diameter_um
        The frame is binned to no less than 16 pixels per cell diameter, which removes noise.
    drift_um : (2,)
        Added to drift-corrected coordinates to give those of the image.
    """

    def __init__(
        self, image: Image, pixel_size_um: float, cell_diameter_um: float, drift_um: Floats
    ) -> None:
        binning = int(cell_diameter_um / pixel_size_um / _MIN_BINNED_DIAMETER_PX)
        binning = min(max(binning, 1), *image.shape)
        if image.dtype not in (np.uint8, np.uint16):
            image = np.nan_to_num(image.astype(np.float32), posinf=0, neginf=0)
        rows, columns = (length // binning for length in image.shape)
        cropped = image[: rows * binning, : columns * binning]
        binned = cv2.resize(cropped, (columns, rows), interpolation=cv2.INTER_AREA)
        self._pixels = cv2.GaussianBlur(binned.astype(np.float32), (3, 3), 0.6)
        self._step_um = pixel_size_um * binning
        self._origin_um = (binning - 1) / 2 * pixel_size_um - drift_um

    def is_inside(self, yx_um: Floats, margin_um: float) -> Bools:
        """Return (n,) whether each of `yx_um` (n, 2) is over `margin_um` from the image border."""
        offsets_um = yx_um - self._origin_um
        size_um = np.multiply(self._pixels.shape, self._step_um)
        return np.asarray(np.minimum(offsets_um, size_um - offsets_um).min(axis=1) > margin_um)

    def sample_patches(self, yx_um: Floats, size_um: Floats) -> Floats:
        """Return (n, PATCH_SIZE) zero-mean patches of diameter `size_um` (n,) at `yx_um` (n, 2)."""
        return self._sample_offsets(yx_um, size_um, _OFFSETS)

    def _sample_offsets(self, yx_um: Floats, size_um: Floats, offsets: Floats) -> Floats:
        points_um = (yx_um - self._origin_um)[:, None] + size_um[:, None, None] * offsets
        points_xy = (points_um[..., ::-1] / self._step_um).astype(np.float32)
        patches = np.empty(points_xy.shape[:2], np.float32)
        for start in range(0, len(patches), _MAX_REMAP_ROWS):
            rows = slice(start, start + _MAX_REMAP_ROWS)
            patches[rows] = cv2.remap(
                self._pixels,
                points_xy[rows, :, 0].copy(),
                points_xy[rows, :, 1].copy(),
                cv2.INTER_LINEAR,
                borderMode=cv2.BORDER_REPLICATE,
            )
        samples = patches.reshape(-1, PATCH_SIZE)
        return np.asarray(samples - samples.mean(axis=1, keepdims=True))

    def match_templates(self, templates: Floats, yx_um: Floats, size_um: Floats) -> Bools:
        """Test whether the frame still shows each of n `templates`.

        Parameters
        ----------
        templates : (n, PATCH_SIZE)
            Earlier results of `sample_patches`.
        yx_um : (n, 2)
            The centres, around which small shifts and rotations are searched.
        size_um : (n,)
            The diameters at which the templates were sampled.

        Returns
        -------
        (n,)
            True if the patch correlates as a whole, and also without the smooth profile that all
            round cells share. A change of brightness or gain has no effect.
        """
        patches = self._sample_offsets(yx_um, size_um, _SEARCH_OFFSETS)
        patches = patches.reshape(len(templates), len(_SHIFTS) * len(_ROTATIONS), PATCH_SIZE)
        templates = templates[:, None]
        is_match = _correlate_patches(patches, templates) >= _MIN_CORRELATION
        textures = patches @ _TEXTURE_PROJECTION, templates @ _TEXTURE_PROJECTION
        is_match &= _correlate_patches(*textures) >= _MIN_TEXTURE_CORRELATION
        return np.asarray(is_match.any(axis=1))


def _correlate_patches(first: Floats, second: Floats) -> Floats:
    """Return Pearson's correlation along the last axis of zero-mean patches."""
    norms = np.linalg.norm(first, axis=-1) * np.linalg.norm(second, axis=-1)
    return np.asarray((first * second).sum(axis=-1) / np.maximum(norms, 1e-30))
