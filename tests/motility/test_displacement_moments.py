import numpy as np
import pytest

from cellsense_live.motility.displacement_moments import compute_msd, fit_moment_scaling
from cellsense_live.motility.track_grid import TrackGrid
from tests.walks import make_tracks, simulate_walks


def compute_moment(yx_um, lag, order):
    distances = np.linalg.norm(yx_um[lag:] - yx_um[:-lag], axis=1)
    return np.mean(distances[~np.isnan(distances)] ** order)


def test_msd_excludes_pairs_with_a_gap():
    yx_um = simulate_walks(0, cells=3, gaps=0.2)
    expected = [[compute_moment(track, lag, 2) for lag in (1, 2, 9)] for track in yx_um]
    assert compute_msd(
        TrackGrid.from_tracks(make_tracks(yx_um)), np.array([1, 2, 9])
    ) == pytest.approx(np.array(expected))


def test_msd_is_missing_beyond_the_track():
    assert np.isnan(
        compute_msd(TrackGrid.from_tracks(make_tracks(simulate_walks(0, 2, 5))), np.array([5, 80]))
    ).all()


def test_slope_and_diffusion_match_the_two_fits_of_the_paper():
    track = simulate_walks(1, cells=1, frames=60, gaps=0.1)[0]
    lags = np.arange(1, np.isfinite(track[:, 0]).sum() // 3 + 1)
    fits = [
        np.polyfit(np.log(lags * 2), np.log([compute_moment(track, lag, order) for lag in lags]), 1)
        for order in range(7)
    ]
    slope, diffusion = fit_moment_scaling(
        TrackGrid.from_tracks(make_tracks([track], 120)), interval_s=120
    )
    assert slope[0] == pytest.approx(np.polyfit(range(7), [fit[0] for fit in fits], 1)[0])
    assert diffusion[0] == pytest.approx(np.exp(fits[2][1]) / 4)


def test_a_line_has_slope_one_and_a_resting_cell_zero():
    line = np.outer(np.arange(30), [3, 4])
    slope, diffusion = fit_moment_scaling(
        TrackGrid.from_tracks(make_tracks([line, 0 * line])), interval_s=60
    )
    assert slope == pytest.approx([1, 0])
    assert diffusion == pytest.approx([25 / 4, 0])
