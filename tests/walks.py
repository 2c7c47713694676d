"""Synthetic tracks, fields and studies with known properties."""

import numpy as np
from scipy.signal import lfilter

from cellsense_live.core.field_of_view import FieldOfView
from cellsense_live.core.layout import Position
from cellsense_live.core.study import Recording
from cellsense_live.core.tracks import Tracks

INTERVAL_S = 300.0


def make_tracks(yx_um, interval_s=60.0):
    """Build tracks from (tracks, frames, 2) positions, in which NaN is a gap. IDs start at 1."""
    yx_um = np.asarray(yx_um, float)
    track, frame = np.nonzero(~np.isnan(yx_um[..., 0]))
    return Tracks.from_observations(track + 1, frame, frame * interval_s, yx_um[track, frame])


def simulate_walks(seed, cells=30, frames=37, step_um=3.0, gaps=0.0, width_um=400.0):
    """(cells, frames, 2) random walks; `step_um` is one number, or one for each frame."""
    rng = np.random.default_rng(seed)
    step_scale = np.reshape(step_um, (-1, 1)) * rng.lognormal(0, 0.15, (cells, 1, 1))
    yx_um = (rng.normal(size=(cells, frames, 2)) * step_scale).cumsum(axis=1)
    yx_um += rng.uniform(0, width_um, (cells, 1, 2))
    yx_um[:, 1:-1][rng.random((cells, frames - 2)) < gaps] = np.nan
    return yx_um


def simulate_autoregression(rng, shape, correlation):
    """Stationary AR(1) series of unit variance along axis 0."""
    innovations = rng.normal(size=shape)
    innovations[1:] *= np.sqrt(1 - correlation**2)
    return lfilter([1], [1, -correlation], innovations, axis=0)


def simulate_imaged_tracks(
    seed,
    *,
    cells=60,
    frames=181,
    interval_s=60.0,
    speed_um_min=0.5,
    persistence_min=10.0,
    noise_um=0.3,
    noise_correlation=0.0,
    jitter_um=0.0,
    max_track_frames=None,
    gaps=0.0,
):
    """Persistent walks with imaging errors. Equal seeds and sizes give the same true paths."""
    rng, shape = np.random.default_rng(seed), (frames, cells, 2)
    step_sd_um = speed_um_min * interval_s / 60 / np.sqrt(np.pi / 2)
    step_sd_um = step_sd_um * rng.lognormal(-0.045, 0.3, (cells, 1))
    velocity = simulate_autoregression(rng, shape, np.exp(-interval_s / 60 / persistence_min))
    yx_um = (velocity * step_sd_um).cumsum(axis=0) + rng.uniform(0, 600, (cells, 2))
    yx_um += noise_um * simulate_autoregression(rng, shape, noise_correlation)
    yx_um += rng.normal(0, jitter_um, (frames, 1, 2))
    frame, track_id = np.mgrid[:frames, :cells]
    if max_track_frames:
        offsets = rng.integers(0, max_track_frames, cells)
        track_id = track_id + cells * ((frame + offsets) // max_track_frames)
    kept = rng.random(frame.shape) >= gaps
    return Tracks.from_observations(
        track_id[kept] + 1, frame[kept], frame[kept] * interval_s, yx_um[kept]
    )


def make_field(tracks, position=None, interval_s=INTERVAL_S, **overrides):
    defaults = {
        "cluster_ids": np.full(len(tracks), -1),
        "cell_diameter_um": 16.0,
        "now_s": float(tracks.time_s.max(initial=0)),
    }
    return FieldOfView(
        position or Position(name="A1"), tracks, interval_s=interval_s, **defaults | overrides
    )


def make_recording(seed, condition, experiment, speed=1.0, *, frames=37, cells=30, **position):
    """Simulate one well, whose speed has a random well effect with an SD of 4%."""
    step_um = 3 * speed * np.random.default_rng([seed, 1]).lognormal(0, 0.04)
    tracks = make_tracks(simulate_walks(seed, cells, frames, step_um), INTERVAL_S)
    position_record = Position(
        **{"name": f"p{seed}", "well": f"w{seed}", "condition": condition} | position
    )
    return Recording(position_record, str(experiment), tracks, INTERVAL_S, 16.0)


def make_study(
    speeds, experiments=3, wells=2, *, day_factors=None, control=None, seed=0, **overrides
):
    """Each condition of `speeds` in each experiment. `day_factors` scale the speeds."""
    layout = [(e, name) for e in range(experiments) for name in speeds for _ in range(wells)]
    day_factors = day_factors or [1] * experiments
    return [
        make_recording(
            1000 * seed + i,
            name,
            e,
            speeds[name] * day_factors[e],
            control=name == control,
            **overrides,
        )
        for i, (e, name) in enumerate(layout)
    ]


def make_field_at(recording, hours, **overrides):
    tracks = recording.tracks.select_observations(recording.tracks.time_s <= hours * 3600)
    return make_field(
        tracks, recording.position, recording.interval_s, now_s=hours * 3600, **overrides
    )
