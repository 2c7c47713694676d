import cv2
import numpy as np
import pytest
from pydantic import ValidationError
from scipy import ndimage

from cellsense_hardware.plan.resolved_plan import ResolvedPlan
from cellsense_hardware.plan.schema import parse_plan
from cellsense_hardware.virtual.simulator_settings import parse_simulator_settings
from cellsense_live.simulate import flat_cells
from cellsense_live.simulate.dish import Dish, DishSettings

SHEET = {
    "morphology": "flat",
    "shape_px": (400, 400),
    "pixel_size_um": 0.6,
    "cell_diameter_um": 36,
    "cells": 16,
    "loose_share": 0,
    "cycle_h": None,
    "deaths_per_day": 0,
    "debris_per_mm2": 0,
}
DIAMETER_PX = 60


def create_dish(time_s=1800, **settings):
    dish = Dish(DishSettings(**SHEET | settings))
    dish.advance_to(time_s)
    return dish


def compute_contrast(image):
    """Return the absolute band-pass response, which excludes the illumination gradient."""
    image = image.astype(np.float32)
    return np.abs(cv2.GaussianBlur(image, (0, 0), 1) - cv2.GaussianBlur(image, (0, 0), 4))


def compute_distance_to_centres(dish):
    """Return each pixel's distance to the nearest cell centre, in cell diameters."""
    pixels = np.moveaxis(np.indices(dish.settings.shape_px), 0, -1)
    return np.linalg.norm(pixels[:, :, None] - dish.yx_px, axis=-1).min(axis=-1) / DIAMETER_PX


@pytest.mark.parametrize("seed", range(4))
def test_each_centre_is_inside_its_own_label(seed):
    dish = create_dish(4 * 3600, seed=seed, cycle_h=6, deaths_per_day=1, spreading=0.4 * seed)
    indices = np.flatnonzero(dish.in_view)
    rows, columns = np.rint(dish.yx_px[indices]).astype(int).T
    assert len(indices) > 10
    np.testing.assert_array_equal(dish.labels()[rows, columns], indices + 1)


def test_a_cluster_forms_a_sheet_of_cells_with_the_stated_diameter():
    labels = create_dish().labels()
    components, _ = ndimage.label(labels > 0)
    assert np.bincount(components.ravel())[1:].max() > 0.9 * np.count_nonzero(labels)
    assert np.count_nonzero(ndimage.binary_fill_holes(labels)) < 1.02 * np.count_nonzero(labels)
    diameters_px = np.sqrt(4 * np.bincount(labels.ravel())[1:] / np.pi)
    assert np.median(diameters_px) == pytest.approx(DIAMETER_PX, rel=0.15)


def test_labels_cover_the_rendered_cells():
    dish = create_dish()
    thickness = dish.render_phase() - create_dish(cells=0).render_phase()
    is_cell = dish.labels() > 0
    assert np.mean(thickness[is_cell] > 0.05) > 0.98
    assert np.abs(thickness[~ndimage.binary_dilation(is_cell, iterations=4)]).max() < 0.01


def test_flat_cells_are_faint_but_above_the_noise():
    flat, compact = create_dish(), create_dish(morphology="compact", cell_diameter_um=16)
    contrast, is_cell = compute_contrast(flat.render()), flat.labels() > 0
    cell_contrast = np.median(contrast[is_cell])
    assert 2 < cell_contrast / np.median(contrast[~is_cell]) < 5
    assert cell_contrast < 0.3 * np.median(compute_contrast(compact.render())[compact.labels() > 0])


def test_granules_are_strongest_around_the_nucleus(monkeypatch):
    dish = create_dish()
    phase = dish.render_phase()
    monkeypatch.setattr(flat_cells, "_GRANULE_SD", 0)
    granularity = np.abs(phase - dish.render_phase())
    distance, is_cell = compute_distance_to_centres(dish), dish.labels() > 0
    nuclear, perinuclear, peripheral = (
        np.median(granularity[is_cell & (low <= distance) & (distance < high)])
        for low, high in ((0, 0.13), (0.24, 0.3), (0.5, 1))
    )
    assert perinuclear > 1.5 * max(nuclear, peripheral)


def test_nucleoli_are_the_thickest_part_of_a_cell():
    dish = create_dish()
    labels = np.flatnonzero(dish.in_view) + 1
    maxima = ndimage.maximum_position(dish.render_phase(), dish.labels(), labels)
    distances = np.linalg.norm(maxima - dish.yx_px[labels - 1], axis=1) / DIAMETER_PX
    assert 0.03 < np.median(distances) < 0.15


def test_dead_cells_are_small_and_have_high_contrast():
    dish = create_dish(3600, deaths_per_day=8)
    labels, contrast = dish.labels(), compute_contrast(dish.render())
    is_rounded, is_spread = (
        np.isin(labels, np.flatnonzero(dish.cells.rounding == value) + 1) for value in (1, 0)
    )
    assert contrast[is_rounded].mean() > 4 * contrast[is_spread].mean()
    mean_area_px = is_rounded.sum() / len(np.unique(labels[is_rounded]))
    assert mean_area_px < 0.3 * np.pi / 4 * DIAMETER_PX**2


def test_a_stage_shift_translates_the_sheet_up_to_the_image_border():
    settings = {"cells": 40, "drift_um_per_h": 0, "dosed_at_s": 60}
    reference, shifted = create_dish(**settings), create_dish(**settings, dosing_jump_um=(0, 60))
    assert np.mean(shifted.labels()[:, 100:] == reference.labels()[:, :-100]) > 0.999
    difference = shifted.render_phase()[:, 100:] - reference.render_phase()[:, :-100]
    assert np.mean(np.abs(difference) < 0.01) > 0.995


@pytest.mark.parametrize(
    "settings", [{"cells": 0}, {"cells": 1}, {"shape_px": (1, 7)}, {"pixel_size_um": 50}]
)
def test_degenerate_dishes_render(settings):
    dish = create_dish(**settings)
    assert dish.render().shape == dish.labels().shape == dish.settings.shape_px
    assert np.isfinite(dish.render_phase()).all()


def test_a_plan_selects_flat_cells():
    plan = parse_plan("microscope: simulator\nsimulator: {morphology: flat}")
    sample = ResolvedPlan(plan=plan).device_settings.virtual_sample
    assert parse_simulator_settings(sample).morphology == "flat"


def test_an_unknown_morphology_is_rejected():
    with pytest.raises(ValidationError, match="'compact' or 'flat'"):
        DishSettings(morphology="sheet")
