"""The rates of missed detections and of track births, estimated online from the links.

A track is born when a cell enters over the edge, divides, or was missed before. Only the last can
happen far from other cells, so an isolated new detection is more likely a long step of a track
that is now unmatched.
"""

from dataclasses import dataclass

import numpy as np

from cellsense_live.core.arrays import Bools, Floats, Ints
from cellsense_live.core.checkpoints import checkpoint_field
from cellsense_live.track.track_state import TENTATIVE_ID, ActiveTracks

FORGETTING_FACTOR = 0.9
# The probability of detection after 0, 1, 2 or more misses, and after a single observation.
DETECTION_PRIOR = np.array([0.97, 0.6, 0.4, 0.15, 0.7])
DETECTION_PRIOR_WEIGHT = 10.0
ISOLATED, ADJACENT, UNCERTAIN = range(3)  # the birth types
BIRTH_PRIOR = np.array([0.005, 0.02, 0.3])  # the fraction of new cells in each birth type
BIRTH_PRIOR_WEIGHT = 50.0
BIRTH_AREA = np.array([12.0, 2.0, 6.0])  # per detection of each birth type, in squared spacings
ENTRY_DENSITY = 0.05  # per squared spacing and unit of crossing probability
MAX_INTERIOR_CROSSING_PROBABILITY = 0.02


@dataclass
class EventRates:
    """Exponentially weighted counts. Each array has a row of successes and a row of trials."""

    detection_counts: Floats = checkpoint_field(
        "rates_seen", default_factory=lambda: np.zeros((2, len(DETECTION_PRIOR)))
    )
    birth_counts: Floats = checkpoint_field(
        "rates_born", default_factory=lambda: np.zeros((2, len(BIRTH_PRIOR)))
    )

    def compute_miss_odds(self, tracks: ActiveTracks, p_exit: Floats) -> Floats:
        """Return the (n,) odds that each track is undetected, given its exit probability (n,)."""
        successes, trials = self.detection_counts
        prior_successes = DETECTION_PRIOR_WEIGHT * DETECTION_PRIOR
        p_detection = (successes + prior_successes) / (trials + DETECTION_PRIOR_WEIGHT)
        # The lower bound keeps a series of bad frames from disabling linking.
        p_detection = np.maximum(p_detection, 0.5 * DETECTION_PRIOR**3)[_classify_tracks(tracks)]
        odds: Floats = 1 / (p_detection * (1 - p_exit)) - 1
        return odds

    def compute_birth_density(self, birth_types: Ints, p_entry: Floats, spacing: float) -> Floats:
        """Return the (m,) expected number of new cells per unit area at each detection."""
        successes, trials = self.birth_counts
        fraction = (successes + BIRTH_PRIOR_WEIGHT * BIRTH_PRIOR) / (trials + BIRTH_PRIOR_WEIGHT)
        type_density = np.minimum(fraction, 0.3) / BIRTH_AREA
        density: Floats = np.maximum(type_density, type_density[ISOLATED]).take(birth_types)
        return (density + ENTRY_DENSITY * p_entry) / spacing**2

    def update_detection_counts(
        self, tracks: ActiveTracks, is_linked: Bools, p_exit: Floats
    ) -> None:
        """Count which of n tracks were linked in this frame; the arrays are (n,)."""
        counts = _count_outcomes(_classify_tracks(tracks), is_linked, p_exit, len(DETECTION_PRIOR))
        self.detection_counts = FORGETTING_FACTOR * self.detection_counts + counts

    def update_birth_counts(self, birth_types: Ints, is_new: Bools, p_entry: Floats) -> None:
        """Count which of m detections started a track in this frame; the arrays are (m,)."""
        counts = _count_outcomes(birth_types, is_new, p_entry, len(BIRTH_PRIOR))
        self.birth_counts = FORGETTING_FACTOR * self.birth_counts + counts


def classify_births(is_confident: Bools, neighbours: Ints, is_close: Bools) -> Ints:
    """Classify m detections by how they could start a track.

    Parameters
    ----------
    is_confident : (m,)
    neighbours : (n, k)
        The nearest detections of each track.
    is_close : (n, k)
        Whether each of those lies within one spacing of the track.

    Returns
    -------
    (m,)
        ISOLATED, ADJACENT or UNCERTAIN.
    """
    birth_types = np.full(len(is_confident), ISOLATED)
    birth_types[neighbours[:, 1:][is_close[:, 1:]]] = ADJACENT
    birth_types[~is_confident] = UNCERTAIN
    return birth_types


def _count_outcomes(category: Ints, success: Bools, p_cross: Floats, category_count: int) -> Floats:
    """Return the (2, category_count) successes and trials of the items away from the edge."""
    is_interior = p_cross < MAX_INTERIOR_CROSSING_PROBABILITY
    counts = np.bincount((2 * category + success)[is_interior], minlength=2 * category_count)
    return np.array([counts[1::2], counts[1::2] + counts[::2]], np.float64)


def _classify_tracks(tracks: ActiveTracks) -> Ints:
    """Return the (n,) index of each track into DETECTION_PRIOR."""
    is_new = (tracks.observation_count == 1) | (tracks.ids == TENTATIVE_ID)
    return np.where(is_new & (tracks.miss_count == 0), 4, np.minimum(tracks.miss_count + is_new, 3))
