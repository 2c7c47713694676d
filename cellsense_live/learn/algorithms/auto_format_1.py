"""The features on which `auto` models of format 1 were trained, and from which they predict."""

import numpy as np

from cellsense_live.core.arrays import Bools
from cellsense_live.core.field_of_view import FieldOfView
from cellsense_live.learn.algorithms.auto import build_samples
from cellsense_live.learn.dataset.samples import TrackSamples
from cellsense_live.motility.multiscale_features import (
    MULTISCALE_FEATURES,
    compute_multiscale_features,
)
from cellsense_live.motility.neighbour_features import compute_neighbour_features
from cellsense_live.motility.temporal_features import compute_temporal_features
from cellsense_live.motility.track_grid import TrackGrid

_OUTLIER_COLUMNS = [
    MULTISCALE_FEATURES.index(name) for name in ("log_speed_1", "log_speed_4", "turn_cosine_1")
]


def extract_features(field: FieldOfView, selected: Bools) -> TrackSamples:
    """Extract multiscale, neighbour, temporal and image features of the (k,) `selected` tracks."""
    tracks = field.tracks.select_tracks(selected)
    multiscale = compute_multiscale_features(TrackGrid.from_tracks(tracks))
    values = [
        multiscale,
        compute_neighbour_features(field.tracks, cell_diameter_um=field.cell_diameter_um)[selected],
        np.tile(compute_temporal_features(field.tracks), (len(tracks), 1)),
    ]
    return build_samples(field, selected, np.hstack(values), multiscale[:, _OUTLIER_COLUMNS])
