import numpy as np
import pytest
from pydantic import ValidationError

from cellsense_live.detect.masks import cells_from_labels
from cellsense_live.simulate.culture import MotionState
from cellsense_live.simulate.dish import Dish, DishSettings, simulate_tracks

SMALL_DISH = {"shape_px": (200, 260), "pixel_size_um": 1.3, "cells": 40}


def create_dish(time_min, **settings):
    dish = Dish(DishSettings(**{**SMALL_DISH, **settings}))
    dish.advance_to(60 * time_min)
    return dish


def simulate_steps(time_min=60, **settings):
    """Return each cell's displacement in the minute before `time_min`, in a sparse culture."""
    sparse = {"shape_px": (2000, 2000), "cells": 400, "cluster_size": 1, "cycle_h": None}
    dish = create_dish(time_min - 1, **{**sparse, **settings})
    before = dish.cells.yx_um
    dish.advance_to(60 * time_min)
    return dish.cells.yx_um - before


def simulate_mean_speed(**settings):
    return np.linalg.norm(simulate_steps(**settings), axis=1).mean()


def test_a_frame_is_independent_of_the_order_of_requests():
    dish = create_dish(50, jitter_um=0.5)
    dish.render()
    for time_s in (10, 700, 1830):
        dish.advance_to(time_s)
    np.testing.assert_array_equal(dish.render(), create_dish(30.5, jitter_um=0.5).render())
    assert (dish.render() != create_dish(30.5, jitter_um=0.5, seed=1).render()).mean() > 0.5


def test_true_centres_match_the_centroids_of_the_true_mask():
    dish = create_dish(
        20, pixel_size_um=0.6, shape_px=(500, 500), cells=15, cluster_size=1, spreading=1
    )
    labels = dish.labels()
    errors = cells_from_labels(labels).yx - dish.yx_px[np.unique(labels)[1:] - 1]
    assert np.median(np.linalg.norm(errors, axis=1)) < 0.2


def test_dose_slows_motion_and_shape_change_from_the_time_of_dosing():
    assert (
        simulate_mean_speed()
        > 1.1 * simulate_mean_speed(dose=0.5)
        > 1.3 * simulate_mean_speed(dose=10)
    )
    assert simulate_mean_speed(dose=10, dosed_at_s=7200) == simulate_mean_speed()
    assert (
        create_dish(90, dose=10).cells.shape_clock.mean()
        < 0.7 * create_dish(90).cells.shape_clock.mean()
    )


def test_dishes_differ_without_a_dose_and_experiments_share_a_factor():
    assert (
        np.std(
            [np.log(simulate_mean_speed(time_min=2, seed=seed, variation=0.3)) for seed in range(8)]
        )
        > 0.12
    )
    common_settings = {"time_min": 2, "variation": 0, "experiment_variation": 0.5}
    within = [np.log(simulate_mean_speed(seed=seed, **common_settings)) for seed in range(5)]
    between = [
        np.log(simulate_mean_speed(experiment=index, **common_settings)) for index in range(5)
    ]
    assert np.std(within) < 0.3 * np.std(between)


def test_displacement_increases_from_confined_to_random_to_directed():
    dish = create_dish(30, shape_px=(3000, 3000), cells=400, cluster_size=1, cycle_h=None)
    before = dish.cells
    dish.advance_to(3600)
    distance = np.linalg.norm(dish.cells.yx_um - before.yx_um, axis=1)
    same_state = before.motion == dish.cells.motion
    confined, random, directed = (
        np.median(distance[same_state & (before.motion == state)]) for state in MotionState
    )
    assert 4 * confined < 2 * random < directed
    assert 0.1 < np.mean(~same_state) < 0.4


def test_flow_moves_cells_and_drift_moves_only_the_image():
    np.testing.assert_allclose(
        simulate_steps(flow_um_per_min=(0, 1)).mean(axis=0), [0, 1], atol=0.15
    )
    reference = create_dish(60, drift_um_per_h=0)
    shifted = create_dish(60, drift_um_per_h=0, dosed_at_s=600, dosing_jump_um=(13, 0))
    np.testing.assert_allclose(shifted.yx_px - reference.yx_px - [10, 0], 0, atol=1e-9)
    np.testing.assert_allclose(
        shifted.render_phase()[30:], reference.render_phase()[20:-10], atol=0.05
    )
    assert np.linalg.norm(create_dish(120, drift_um_per_h=3).drift_um) == pytest.approx(6)


def test_cells_repel_each_other_and_stay_in_their_cluster():
    cells = create_dish(240, cells=25, loose_share=0).cells
    distance = np.linalg.norm(cells.yx_um[:, None] - cells.yx_um, axis=2)
    assert 11 < np.median(np.sort(distance)[:, 1]) < 20
    assert distance.max() < 170


def test_dead_cells_round_up_and_stop_moving():
    dish = create_dish(60, dose=100, lethal_effect_per_day=30, death_modes=["rounding"])
    before = dish.cells
    dish.advance_to(5400)
    is_dead = np.isin(dish.cells.ids, before.ids[~before.alive])
    assert is_dead.sum() > 10
    np.testing.assert_array_equal(dish.cells.yx_um[is_dead], before.yx_um[~before.alive])
    assert (dish.cells.rounding[is_dead] == 1).all()


def test_a_division_replaces_the_parent_with_two_daughters():
    cells = create_dish(60, cycle_h=5).cells
    parent_ids, daughter_counts = np.unique(cells.parent_ids[cells.ids > 40], return_counts=True)
    assert len(parent_ids) > 2
    assert set(daughter_counts) == {2}
    assert not np.isin(parent_ids, cells.ids).any()


def test_contrast_vanishes_in_focus_and_reverses_beyond():
    dish = create_dish(10, photons=1e7)
    near, focused, far = (dish.render(defocus_um=z).astype(float) for z in (0, -9, -18))
    is_cell = dish.labels() > 0
    assert focused[is_cell].std() < 0.7 * near[is_cell].std()
    assert np.corrcoef((near - focused)[is_cell], (far - focused)[is_cell])[0, 1] < -0.7
    assert dish.render(light=0).mean() < 5
    assert dish.render(light=9).mean() > 254


@pytest.mark.parametrize("settings", [{"cells": 0}, {"cells": 1}, {"shape_px": (1, 7)}])
def test_degenerate_dishes_render(settings):
    dish = create_dish(3, **settings)
    assert dish.render().shape == dish.labels().shape == dish.settings.shape_px


def test_tracks_are_the_cells_in_view_with_the_stated_noise():
    settings = DishSettings(**SMALL_DISH, drift_um_per_h=0)
    exact, noisy = (
        simulate_tracks(settings, frames=20, interval_s=90, noise_um=noise_um)
        for noise_um in (0, 0.3)
    )
    dish = create_dish(19 * 1.5, drift_um_per_h=0)
    np.testing.assert_allclose(exact.yx_um[exact.frame == 19], dish.cells.yx_um[dish.in_view])
    assert (noisy.yx_um - exact.yx_um).std() == pytest.approx(0.3, rel=0.1)


def test_an_unknown_setting_is_rejected():
    with pytest.raises(ValidationError, match="sped"):
        DishSettings(sped=1)
