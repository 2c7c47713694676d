"""The properties of a study's wells, other than the treatment, that a model could learn."""

from collections.abc import Sequence

import numpy as np

from cellsense_live.core.covariates import measure_covariates, pool_covariates
from cellsense_live.core.steps import compute_steps, exclude_gaps
from cellsense_live.core.study import Recording
from cellsense_live.learn.algorithms.interface import Method
from cellsense_live.track.noise import estimate_localisation_noise_um

_NEGLIGIBLE_NOISE_STEPS = 0.25  # noise below this fraction of the study's mean step barely counts


def measure_well_covariates(
    wells: Sequence[Sequence[Recording]], method: Method, end_s: float
) -> list[dict[str, float]]:
    """Measure the covariates of each well.

    Parameters
    ----------
    wells
        The recordings of each well.
    method
        Its `tracking_covariates` are added to those of the images and the starting density.
    end_s
        The end of the study, in seconds after dosing.

    Returns
    -------
    list of dict
        For each well, positive values by key of `COVARIATES`.
    """
    recordings = [recording for well in wells for recording in well]
    values = [measure_covariates(item.tracks, item.imaging) for item in recordings]
    if method.tracking_covariates:
        noise_um, step_um, run_length = np.array([_measure_tracks(r, end_s) for r in recordings]).T
        # Noise is estimated before jitter is removed, so it includes the jitter.
        noise_um = np.hypot(noise_um, _NEGLIGIBLE_NOISE_STEPS * np.median(step_um) + 1e-9)
        columns = {"localisation_noise": noise_um, "track_length": run_length}
        for index, position_values in enumerate(values):
            position_values |= {name: columns[name][index] for name in method.tracking_covariates}
    ends = np.cumsum([len(well) for well in wells])
    return [
        pool_covariates(values[end - len(well) : end])
        for well, end in zip(wells, ends, strict=True)
    ]


def _measure_tracks(recording: Recording, end_s: float) -> tuple[float, float, float]:
    """Return the noise and the mean step in µm, and the mean frame count between breaks."""
    elapsed_s = recording.tracks.time_s - (recording.dosed_at_s or 0)
    tracks = recording.tracks.select_observations((elapsed_s >= 0) & (elapsed_s <= end_s))
    steps = exclude_gaps(compute_steps(tracks))
    step_count, observation_count = steps.frame_span.sum(), len(tracks.frame)
    return (
        estimate_localisation_noise_um(tracks),
        steps.length_um.sum() / max(step_count, 1),
        max(observation_count, 1) / max(observation_count - step_count, 1),
    )
