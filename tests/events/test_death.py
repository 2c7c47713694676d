"""Death detection on simulated images, with the true masks in place of a detector."""

from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

from cellsense_live import open_run
from cellsense_live.comparison.measurements import measure_position
from cellsense_live.core.measures import MEASURES
from cellsense_live.core.records import StageOutput
from cellsense_live.core.tracks import Tracks
from cellsense_live.detect.masks import cells_from_labels
from cellsense_live.events.death_log import LOG_DTYPE, Change, resolve_deaths
from cellsense_live.events.survival import DETECTION_DELAY_S
from cellsense_live.export.formats import export_run
from cellsense_live.runs.fields import iter_reliable_fields
from cellsense_live.runs.images import PositionImages
from cellsense_live.simulate.dish import Dish, DishSettings
from tests.runs import FakeAcquisition, run_analysis
from tests.serving import create_client, get_json

FRAME_COUNT = 44
DISHES = [
    {"cycle_h": 8},
    {"dose": 100, "motility_effect": 0, "shape_effect": 0, "lethal_effect_per_day": 9},
    {"dose": 100, "motility_effect": 1, "shape_effect": 1},
]


@pytest.fixture(scope="module")
def recordings():
    """The images, masks and last true states of a dividing, a dying and an arrested dish."""
    results = []
    for seed, overrides in enumerate(DISHES):
        settings = {"shape_px": (192, 224), "pixel_size_um": 1.3, "cells": 30, "deaths_per_day": 0}
        dish, images, masks = Dish(DishSettings(seed=seed, **settings, **overrides)), [], []
        for frame in range(FRAME_COUNT):
            dish.advance_to(frame * 300)
            images.append(dish.render())
            masks.append(dish.labels())
        results.append((images, masks, dish.cells))
    return results


def analyse_recordings(run_directory, recordings, batch_sizes):
    def detect_cells(images, frame, *_):
        return cells_from_labels(recordings[images._position][1][frame])

    acquisition = FakeAcquisition(run_directory, [images for images, _, _ in recordings])
    acquisition.journal.update_state(state="stopped")
    with patch.object(PositionImages, "detect_cells", detect_cells):
        for batch_size in batch_sizes:
            acquisition.acquire_frames(batch_size)
            run_analysis(run_directory)
    acquisition.finish()
    return open_run(run_directory)


@pytest.fixture(scope="module")
def run(recordings, tmp_path_factory):
    return analyse_recordings(tmp_path_factory.mktemp("death") / "run", recordings, [FRAME_COUNT])


def test_deaths_are_found_and_dated_in_the_dying_dish_only(run, recordings):
    deaths = run.events.query("event == 'death'")
    assert set(deaths["position"]) == {"A2"}
    truth = recordings[1][2].death
    knowable_count = (truth.settled_at_s < FRAME_COUNT * 300 - 3600).sum()
    assert 0.7 * knowable_count <= len(deaths) <= np.isfinite(truth.died_at_s).sum()
    errors_s = np.abs(deaths["time_s"].to_numpy()[:, None] - truth.died_at_s).min(axis=1)
    assert np.median(errors_s) <= 300


def test_census_splits_the_count(run):
    census = run.census
    assert (census["live_count"] + census["dead_count"] == census["count"]).all()
    dividing, dying, arrested = census.groupby("position")["dead_count"].last()
    assert dividing == arrested == 0
    assert dying >= 6


def test_killing_changes_death_and_growth_but_not_speed(run, recordings):
    end_s = (FRAME_COUNT - 1) * 300 - DETECTION_DELAY_S
    truth = recordings[1][2].death
    is_knowable = truth.settled_at_s <= end_s
    expected_rate = is_knowable.sum() / (np.minimum(truth.died_at_s, end_s).sum() / 86_400)
    dividing, dying, arrested = (
        {
            MEASURES[measure].column: estimate.value
            for measure, estimate in measure_position(field, experiment="").response.items()
        }
        for field in iter_reliable_fields(run.reader)
    )
    assert dying["deaths_per_cell_day"] == pytest.approx(expected_rate, rel=0.35)
    assert dividing["deaths_per_cell_day"] == arrested["deaths_per_cell_day"] == 0
    assert dying["doublings_per_day"] < -3
    assert dying["speed_um_min"] == pytest.approx(dividing["speed_um_min"], rel=0.3)
    assert arrested["area_um2"] == pytest.approx(np.pi * 8**2, rel=0.2)
    survival = run.survival.groupby("position")["survival"].last()
    assert survival["A1"] == 1
    assert survival["A2"] == pytest.approx(1 - is_knowable.mean(), abs=0.15)


def test_restarts_change_nothing_and_the_census_is_causal(run, recordings, tmp_path):
    partial = analyse_recordings(tmp_path / "run", recordings[:2], [11, 1, 18])
    expected = run.census.query("frame < 30 and position != 'A3'").reset_index(drop=True)
    assert expected["dead_count"].max() > 0
    pd.testing.assert_frame_equal(partial.census, expected, check_exact=True)


def test_export_has_events_and_effects(run, tmp_path):
    export_run(run, tmp_path)
    assert {"death", "division"} == set(pd.read_csv(tmp_path / "events.csv")["event"])
    assert {"death", "area"} <= set(pd.read_csv(tmp_path / "effects.csv")["measure"])
    assert pd.read_csv(tmp_path / "features.csv")["died_at_s"].notna().sum() == len(
        run.events.query("event == 'death'")
    )


def test_rest_agrees_with_the_tables(run):
    client = create_client(run.reader.directory.parent)
    for name, column in (("census", "dead_count"), ("survival", "survival"), ("events", "event")):
        items = get_json(client.get(f"runs/run/{name}?position=A2"))["items"]
        expected = getattr(run, name).query("position == 'A2'")[column]
        assert [item[column] for item in items] == expected.tolist()
    assert get_json(client.get("runs/run/proliferation"))["conditions"][0]["doubling_time_h"] > 0


def test_a_body_that_changes_track_dies_once_and_a_revoked_one_never():
    track_id, frame = (values.ravel() for values in np.mgrid[1:4, 0:10])
    tracks = Tracks.from_observations(track_id, frame, frame * 60.0, np.zeros((30, 2)))
    entries = {
        3: [(1, 2, 1, Change.OCCUPIED), (3, 1, 2, Change.OCCUPIED)],
        5: [(1, 5, 1, Change.DIED), (3, 5, 2, Change.DIED)],
        7: [(2, 7, 1, Change.OCCUPIED), (3, 7, 2, Change.REVOKED)],
    }
    outputs = [
        StageOutput("death", "event", frame, np.array(rows, LOG_DTYPE))
        for frame, rows in entries.items()
    ]
    deaths = resolve_deaths(outputs, tracks)
    assert (deaths.track_ids.tolist(), deaths.time_s.tolist()) == ([1], [120])
    assert np.flatnonzero(deaths.find_dead_or_dying(tracks)).tolist() == [2, 3, 4, 5, 6, 17, 18, 19]
    assert np.flatnonzero(deaths.find_known_dead(tracks)).tolist() == [5, 6, 17, 18, 19, 25, 26]
