"""Software autofocus for brightfield, where transparent cells have least contrast at true focus.

Users image slightly off that plane. The first search measures the offset, and later ones keep it.
"""

from collections.abc import Callable

import cv2
import numpy as np

from cellsense_hardware.devices.settings import HardwareRecord
from cellsense_hardware.plan.schema import AutofocusSettings
from cellsense_live.core.arrays import Floats, Image

_ANALYSIS_PIXEL_SIZE_UM = 1.3  # finer detail is mostly noise
_MIN_RELATIVE_PROMINENCE = 0.25  # noise alone gives a few percent


class FocusState(HardwareRecord):
    """The autofocus state of one position, as stored in the run."""

    z_um: float  # the imaging plane
    offset_um: float | None = None  # of that plane from true focus, once known
    misses: int = 0  # consecutive searches that found no focus


def measure_contrast(image: Image, pixel_size_um: float) -> float:
    """Return the band-pass variance of a (height, width) image over its squared mean."""
    step = max(1, round(_ANALYSIS_PIXEL_SIZE_UM / pixel_size_um))
    binned: Image = image.astype(np.float32)
    if step > 1 and min(binned.shape) >= 8 * step:
        binned = cv2.resize(binned, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA)
    band_pass = cv2.GaussianBlur(binned, (0, 0), 1) - cv2.GaussianBlur(binned, (0, 0), 3)
    return float(band_pass.var() / max(float(binned.mean()) ** 2, 1e-12))


def search_focus(
    previous: FocusState, settings: AutofocusSettings, measure_plane: Callable[[float], float]
) -> FocusState:
    """Search around the previous focus, never outside the z limits.

    Parameters
    ----------
    previous
        The position's state after its last search.
    settings
        The range, step count and limits.
    measure_plane
        Moves to a z in µm, and returns the contrast there.

    Returns
    -------
    FocusState
        The new state. After a miss, `z_um` is unchanged.
    """
    low_um, high_um = sorted(settings.z_limits_um)
    centre_um = min(max(previous.z_um - (previous.offset_um or 0.0), low_um), high_um)
    range_um = settings.range_um * 2 ** min(previous.misses, 2)
    span_um = max(centre_um - range_um, low_um), min(centre_um + range_um, high_um)
    planes_um = np.linspace(*span_um, settings.steps)  # always ascending, against backlash
    scores = np.array([measure_plane(float(z_um)) for z_um in planes_um])
    focus_um = _find_minimum(planes_um, scores if settings.contrast == "lowest" else -scores)
    if focus_um is not None:
        offset_um = previous.z_um - focus_um if previous.offset_um is None else previous.offset_um
        if low_um <= focus_um + offset_um <= high_um:
            return FocusState(z_um=focus_um + offset_um, offset_um=offset_um)
    return previous.model_copy(update={"misses": previous.misses + 1})


def _find_minimum(planes_um: Floats, scores: Floats) -> float | None:
    """Return the z of the most prominent local minimum. Far from focus, contrast falls again."""
    bounds = np.minimum(np.maximum.accumulate(scores), np.maximum.accumulate(scores[::-1])[::-1])
    prominences = bounds - scores
    index = int(prominences.argmax())
    if prominences[index] <= _MIN_RELATIVE_PROMINENCE * abs(bounds[index]):
        return None
    left, middle, right = scores[index - 1 : index + 2]
    shift = (left - right) / (2 * (left - 2 * middle + right))
    return float(planes_um[index] + shift * (planes_um[1] - planes_um[0]))
