import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellsense_hardware import clock
from cellsense_hardware.acquisition.schedule import Schedule
from cellsense_hardware.plan.resolved_plan import ImagingSite, ResolvedPlan
from cellsense_hardware.plan.schema import Plan
from cellsense_live.core.layout import Position


def simulate_schedule(get_capture_s, *, positions=3, frames=12, interval_s=60):
    """Run the recorder's loop without devices. The nth capture takes `get_capture_s(n, p)`."""
    sites = [ImagingSite(position=Position(name=str(p))) for p in range(positions)]
    resolved_plan = ResolvedPlan(plan=Plan(microscope="demo"), interval_s=interval_s, sites=sites)
    schedule, rows, now, capture_count = (
        Schedule(resolved_plan, frames, [0] * positions),
        [],
        0.0,
        0,
    )
    while True:
        rows += schedule.skip_past_slots(now, "missed")
        if schedule.is_done:
            return rows
        now = max(now, schedule.start_s)
        pending_positions = schedule.begin_time_point(now)
        while pending_positions:
            rows.append(schedule.pop_slot(pending_positions.pop(0), now)._replace(time_s=now))
            now, capture_count = (
                now + get_capture_s(capture_count, rows[-1].position),
                capture_count + 1,
            )
            if pending_positions and now > schedule.deadline_s:
                rows += schedule.skip_positions(pending_positions, "missed", now)
                break


def select_stored_rows(rows, position):
    return [row for row in rows if row.position == position and row.status == "stored"]


def test_slots_stay_on_the_grid():
    assert [row.time_s for row in select_stored_rows(simulate_schedule(lambda n, p: 7), 0)] == [
        60 * k for k in range(12)
    ]


def test_a_stall_is_recorded_and_skipped():
    rows = simulate_schedule(lambda n, p: 200 if n == 2 else 1, positions=1, frames=8)
    assert [row.frame for row in rows if row.status == "missed"] == [3, 4]
    assert [row.time_s for row in select_stored_rows(rows, 0)] == [0, 60, 120, 320, 360, 420]


def test_a_position_that_always_hangs_starves_no_other():
    rows = simulate_schedule(lambda n, p: 70 if p == 0 else 1)
    assert min(len(select_stored_rows(rows, position)) for position in (1, 2)) >= 8


def test_jitter_costs_no_slot_at_a_short_interval():
    rows = simulate_schedule(
        lambda n, p: 0.9 if n == 3 else 0.02, positions=1, frames=20, interval_s=0.2
    )
    assert len(select_stored_rows(rows, 0)) == 20
    assert rows[-1].time_s == pytest.approx(19 * 0.2)


@given(st.lists(st.sampled_from([1, 1, 1, 25, 50, 100, 400]), min_size=36, max_size=36))
def test_any_delays_give_each_slot_one_row_and_no_frame_in_a_wrong_slot(delays):
    rows = simulate_schedule(lambda n, p: delays[n])
    assert [row.frame for row in rows] == sorted(row.frame for row in rows)
    for position in range(3):
        assert [row.frame for row in rows if row.position == position] == list(range(12))
        assert all(
            0 <= row.time_s - 60 * row.frame <= 61 for row in select_stored_rows(rows, position)
        )


@given(st.lists(st.floats(0, 400), min_size=12, max_size=12))
def test_no_delay_leads_to_a_burst(delays):
    times = [
        row.time_s
        for row in select_stored_rows(simulate_schedule(lambda n, p: delays[n], positions=1), 0)
    ]
    assert (np.diff(times) > 29.999).all()


def test_setting_the_wall_clock_moves_no_slot(monkeypatch):
    real = clock.RealClock(100.0)
    monkeypatch.setattr(time, "time", lambda: 0.0)
    monkeypatch.setattr(clock, "datetime", None)
    assert real.advance_towards(160) == pytest.approx(60, abs=5)


def test_the_virtual_clock_jumps_no_faster_than_its_cap(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(clock, "get_monotonic_s", lambda: now[0])
    capped = clock.VirtualClock(0.0, max_speed=600)
    assert (capped.advance_towards(60), capped.get_time_s(0)) == (pytest.approx(0.1), 0)
    now[0] = 5.0
    assert capped.advance_towards(60) < 0
    assert capped.get_time_s(5) == 60
    assert capped.advance_towards(120) == pytest.approx(0.1)  # time lost is not made up in a burst
