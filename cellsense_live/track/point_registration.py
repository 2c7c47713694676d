"""Statistics of point sets that need no links: neighbour spacing and the common translation."""

import numpy as np

from cellsense_live.core.arrays import Floats
from cellsense_live.track.neighbours import find_nearest

SAMPLE_SIZE = 200  # sufficient for a median
VOTING_SAMPLE_SIZE = 60


def subsample(points: Floats, max_count: int = SAMPLE_SIZE) -> Floats:
    """Return at most `max_count` rows of `points`, at a constant stride."""
    return points[:: max(1, -(-len(points) // max_count))]


def upper_median(values: Floats) -> float:
    """Return the upper median of `values` (n,), at a fifth of NumPy's cost on short arrays."""
    values = values.copy()
    values.partition(len(values) // 2)
    return float(values[len(values) // 2])


def estimate_spacing(points: Floats) -> float:
    """Return the median nearest-neighbour distance in `points` (n, 2); NaN if none is positive."""
    squared = find_nearest(points, subsample(points), 2)[1][:, 1]
    squared = squared[(squared > 0) & (squared < np.inf)]
    return upper_median(squared) ** 0.5 if len(squared) else np.nan


def estimate_translation(
    source: Floats, target: Floats, *, spacing: float, typical_residual: float
) -> tuple[Floats, float]:
    """Register two point sets by a translation.

    Parameters
    ----------
    source : (n, 2)
    target : (m, 2)
    spacing
        The nearest-neighbour spacing of the points.
    typical_residual
        The residual of earlier frames, or NaN. If the local fit is much worse, as after a dish
        was removed and replaced, translations of any size are searched.

    Returns
    -------
    translation : (2,)
        Maps `source` onto `target`.
    residual : float
        The median nearest-neighbour distance after the translation.
    """
    is_forward = len(source) <= len(target)
    moving, fixed = (subsample(source), target) if is_forward else (subsample(target), source)
    shift, residual = _refine_translation(moving, fixed, np.zeros(2))
    if len(moving) >= 4 and residual > np.fmax(0.25 * spacing, 1.5 * typical_residual):
        starts = _vote_for_translations(moving, fixed, spacing)
        fits = [_refine_translation(moving, fixed, start) for start in starts]
        min_residual = min(fit_residual for _, fit_residual in fits)
        # A regular pattern fits at many translations; the smallest is the most likely.
        global_shift, global_residual = min(
            (fit for fit in fits if fit[1] <= 1.2 * min_residual), key=lambda fit: np.hypot(*fit[0])
        )
        # With few points, some translation fits by chance.
        if global_residual < residual * min(0.75, 0.12 * len(moving) ** 0.5):
            shift, residual = global_shift, global_residual
    return (shift if is_forward else -shift), residual


def _refine_translation(moving: Floats, fixed: Floats, shift: Floats) -> tuple[Floats, float]:
    """Iterative closest point: add the median offset to `shift` while it is significant."""
    for _ in range(6):
        offsets = fixed[find_nearest(fixed, moving + shift, 1)[0][:, 0]] - moving - shift
        update = np.array([upper_median(offsets[:, 0]), upper_median(offsets[:, 1])])
        residual = upper_median(np.hypot(*(offsets - update).T))
        if len(moving) < 2 or np.hypot(*update) <= 4 * residual / len(moving) ** 0.5:
            return shift, upper_median(np.hypot(*offsets.T))
        shift = shift + update
        if np.hypot(*update) < 0.3 * residual:
            break
    return shift, residual


def _vote_for_translations(moving: Floats, fixed: Floats, spacing: float) -> Floats:
    """Return the (j, 2) most frequent offsets over all pairs of a moving and a fixed point."""
    offsets = (fixed[None] - subsample(moving, VOTING_SAMPLE_SIZE)[:, None]).reshape(-1, 2)
    peaks = []
    for phase in (0.0, 0.5):  # two grids, since a peak may lie on a bin edge
        bins = np.floor(offsets / (0.5 * spacing) + phase).astype(np.int64)
        keys = (bins[:, 0] << 32) + bins[:, 1]
        unique_keys, votes = np.unique(keys, return_counts=True)
        top_keys = unique_keys[np.argsort(-votes, kind="stable")[:4]]
        peaks += [offsets[keys == key].mean(axis=0) for key in top_keys]
    return np.array(peaks)
