"""False alarm rate and power of the live comparison with a control, on simulated plates.

Each plate is a random sample from a pool of simulated dishes, whose speeds vary at random. It is
compared every 30 minutes; after the first hour, that is more frequent than the hypothesis tests.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.stats import binomtest

from benchmarks.timing import print_table
from cellsense_live.comparison.control import compare_with_control
from cellsense_live.comparison.measurements import PositionMeasurements, measure_position
from cellsense_live.core.comparison import Comparison
from cellsense_live.core.field_of_view import FieldOfView
from cellsense_live.core.layout import Position
from cellsense_live.simulate.dish import DishSettings, simulate_tracks

DISH_SETTINGS = DishSettings(cells=100, shape_px=(1500, 1500))
POOL_SIZE = 40
MeasurementHistory = Sequence[PositionMeasurements]


def simulate_history(
    seed: int, hours: int, dosed_at_s: float | None = None, **setting_overrides: float
) -> MeasurementHistory:
    """Return one dish's measurements at every 30 minutes after dosing."""
    start_s = dosed_at_s or 0
    settings = DISH_SETTINGS.model_copy(
        update={"seed": seed, "dosed_at_s": start_s, **setting_overrides}
    )
    end_s = start_s + hours * 3600
    tracks = simulate_tracks(settings, frames=round(end_s / 60) + 1, interval_s=60)
    field = FieldOfView(
        Position(name="A"), tracks, np.full(len(tracks), -1), 60, 16, end_s, dosed_at_s
    )
    return [
        measure_position(
            replace(field, tracks=tracks.truncate_after_frame(now_s // 60), now_s=now_s),
            experiment="",
        )
        for now_s in np.arange(start_s + 1800, end_s + 1, 1800)
    ]


def compare_plate(
    groups: Sequence[Sequence[MeasurementHistory]],
    *,
    separate_runs: bool = False,
    has_final_test: bool = True,
) -> list[Comparison]:
    """Return a plate's comparisons, in order. `groups[0]` holds the control dishes."""
    wells = [
        (
            Position(
                name="A",
                well=f"{group_index}-{well_index}",
                condition=str(group_index),
                control=group_index == 0,
            ),
            dish,
        )
        for group_index, group in enumerate(groups)
        for well_index, dish in enumerate(group)
    ]
    comparisons: list[Comparison] = []
    test_count = min(len(dish) for _, dish in wells)
    for time_index in range(test_count):
        measurements = [
            dish[time_index].model_copy(
                update={"position": position, "experiment": position.well if separate_runs else ""}
            )
            for position, dish in wells
        ]
        is_final = has_final_test and time_index == test_count - 1
        comparisons.append(
            compare_with_control(
                measurements, previous=comparisons[-1] if comparisons else None, is_final=is_final
            )
        )
    return comparisons


def format_proportion(successes: Sequence[bool]) -> str:
    """Format the proportion of True values with its 95% Wilson interval."""
    low, high = binomtest(int(sum(successes)), len(successes)).proportion_ci(method="wilson")
    return f"{np.mean(successes):.1%} ({low:.1%} to {high:.1%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plates", type=int, default=200)
    plate_count = parser.parse_args().plates
    rng = np.random.default_rng(0)

    def draw_groups(
        pool: Sequence[MeasurementHistory], *sizes: int
    ) -> list[list[MeasurementHistory]]:
        order = iter(rng.permutation(len(pool)))
        return [[pool[next(order)] for _ in range(size)] for size in sizes]

    untreated_pool = [simulate_history(seed, 12) for seed in range(POOL_SIZE)]
    baseline_pool = [simulate_history(100 + seed, 6, dosed_at_s=3600) for seed in range(POOL_SIZE)]
    designs = {
        "control and 1 condition, 4 wells each, 12 h": (untreated_pool, (4, 4), False),
        "control and 3 conditions, 4 wells each, 12 h": (untreated_pool, (4, 4, 4, 4), False),
        "control and 3 conditions, 2 wells each, 1 h baseline, 6 h": (
            baseline_pool,
            (2, 2, 2, 2),
            False,
        ),
        "1 dish against 3 earlier control runs, 12 h": (untreated_pool, (3, 1), True),
    }
    rows = []
    for name, (pool, sizes, separate_runs) in designs.items():
        histories = [
            compare_plate(draw_groups(pool, *sizes), separate_runs=separate_runs)
            for _ in range(plate_count)
        ]
        covers_zero = [
            candidate.interval[0] <= 0 <= candidate.interval[1]
            for history in histories
            for candidate in history[-2].effects
            if candidate.interval
        ]
        alarms = format_proportion(
            [any(e.differs for item in history for e in item.effects) for history in histories]
        )
        rows.append({"No drug": name, "any false alarm": alarms, "coverage": np.mean(covers_zero)})
    print_table(rows)

    treated_pool = [
        simulate_history(200 + seed, 3, dose=1e6, motility_effect=0.3) for seed in range(POOL_SIZE)
    ]
    rows = []
    for name, other_group_sizes in (
        ("control and 1 condition", ()),
        ("control and 3 conditions", (4, 4)),
    ):
        comparisons = [
            compare_plate(
                draw_groups(untreated_pool, 4, *other_group_sizes) + draw_groups(treated_pool, 4),
                has_final_test=False,
            )[-1]
            for _ in range(plate_count)
        ]
        effects = [
            [
                candidate
                for candidate in comparison.effects
                if candidate.condition == str(1 + len(other_group_sizes))
            ]
            for comparison in comparisons
        ]
        successes = format_proportion(
            [any(effect.differs for effect in plate_effects) for plate_effects in effects]
        )
        mean_effect = np.mean([plate_effects[0].effect for plate_effects in effects])
        rows.append(
            {"30% slowdown": name, "detected by 3 h": successes, "measured speed, %": mean_effect}
        )
    print_table(rows)


if __name__ == "__main__":
    main()
