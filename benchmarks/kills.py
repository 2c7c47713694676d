"""Kill a run's processes at random times, and verify that no journalled frame is lost or changed.

The target is the driver, the recorder, the analysis, or all processes at once. Each stored frame is
compared with the simulator's image for that position and time, and the final results with a new
analysis. `--kills 200` is the full test.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from benchmarks.timing import print_table
from cellsense_api.demo.experiment import DEMO_MODEL_PATH
from cellsense_hardware.acquisition import run_control
from cellsense_hardware.plan.schema import Plan
from cellsense_live import CellSenseError, open_run
from cellsense_live.simulate.dish import Dish, DishSettings
from cellsense_live.store.frames import FrameReader
from cellsense_live.store.journal import STORED, JournalReader
from tests.runs import assert_same_results

PROCESS_MODULES = {
    "driver": "cellsense_hardware.devices.driver",
    "recorder": "cellsense_hardware.acquisition.process",
    "analysis": "cellsense_api.analysis_worker",
}
DISH_SETTINGS = {"shape_px": [192, 224], "cells": 24, "cycle_h": None}
DOSES = {"A1": 0, "A2": 10}
INITIAL_FRAME_COUNT = 20
PLAN = {
    "microscope": "simulator",
    "clock": "fast",
    "clock_speed": 300,
    "simulator": DISH_SETTINGS,
    "model": str(DEMO_MODEL_PATH),
    "control": "A1",
    "sequence": {
        "time_plan": {"interval": 60, "loops": INITIAL_FRAME_COUNT},
        "stage_positions": [
            {
                "x": 9000 * position_index,
                "y": 0,
                "name": name,
                "condition": f"dose {dose}",
                "dose": dose,
            }
            for position_index, (name, dose) in enumerate(DOSES.items())
        ],
    },
}


class SupervisedRun:
    """Keeps `cellsense resume` running, and tracks its descendant processes."""

    def __init__(self, run_directory: Path) -> None:
        self.run_directory, self.journal = run_directory, JournalReader(run_directory)
        self.results = open_run(run_directory).reader.results
        self.planned_frame_count = INITIAL_FRAME_COUNT
        self.resume_process = self._start_resume_command()
        self._descendants: set[psutil.Process] = set()

    def poll(self) -> None:
        if self.resume_process.poll() is not None:
            self.resume_process = self._start_resume_command()
        for parent in (psutil.Process(), *self._descendants):
            with suppress(psutil.Error):
                self._descendants.update(parent.children(recursive=True))
        self._descendants = {process for process in self._descendants if process.is_running()}

    def find_processes(self, target_kind: str) -> list[psutil.Process]:
        self.poll()
        matches = []
        for process in self._descendants:
            with suppress(psutil.Error):
                if target_kind == "everything" or PROCESS_MODULES[target_kind] in process.cmdline():
                    matches.append(process)
        return matches

    def count_completed_frames(self, target_kind: str) -> int:
        if target_kind == "analysis":
            return sum(self.results.read_last_frames().values())
        return sum(self.journal.count_statuses().values())

    def extend_if_nearly_done(self, target_kind: str) -> None:
        """Extend the run if the target has fewer than 6 frames left to process."""
        completed_count = self.count_completed_frames(target_kind) // len(DOSES)
        if self.planned_frame_count < completed_count + 6:
            run_control.extend_run(self.run_directory, frame_count=6)
            self.planned_frame_count += 6
        self._start_if_extended()

    def _start_if_extended(self) -> None:
        state = self.journal.read_state()
        if state.state == "completed" and state.frames_planned < self.planned_frame_count:
            with suppress(CellSenseError):  # the previous recorder has not exited yet
                run_control.start_acquisition(self.run_directory)

    def wait_for_completion(self) -> bool:
        """Wait for `cellsense resume`; return True if every frame is acquired and analysed."""
        self._start_if_extended()
        self.poll()
        succeeded = self.resume_process.wait() == 0
        return succeeded and sum(
            self.journal.count_statuses().values()
        ) == self.planned_frame_count * len(DOSES)

    def _start_resume_command(self) -> subprocess.Popen[bytes]:
        arguments = [sys.executable, "-m", "cellsense_api", "resume", self.run_directory]
        return subprocess.Popen(
            arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True
        )


def kill_at_random_time(
    supervised_run: SupervisedRun, target_kind: str, rng: random.Random
) -> None:
    """Kill the target: 75% of the time after it has made progress, otherwise also in start-up."""
    initial_count = (
        supervised_run.count_completed_frames(target_kind) if rng.random() < 0.75 else -1
    )
    deadline = time.monotonic() + 300
    while True:
        assert time.monotonic() < deadline, (
            f"the {target_kind} process did not restart within 300 s"
        )
        supervised_run.extend_if_nearly_done(target_kind)
        has_progressed = supervised_run.count_completed_frames(target_kind) > initial_count
        time.sleep(rng.uniform(0, 0.5))
        if (targets := supervised_run.find_processes(target_kind)) and has_progressed:
            break
    for send_signal in (
        psutil.Process.suspend,
        psutil.Process.kill,
    ):  # suspending first mimics a power failure
        for target in targets:
            with suppress(psutil.Error):
                send_signal(target)


def count_mismatched_frames(run_directory: Path) -> int:
    mismatch_count = 0
    for position_index, (name, dose) in enumerate(DOSES.items()):
        dish = Dish(
            DishSettings(**DISH_SETTINGS, pixel_size_um=1.3, seed=position_index, dose=dose)
        )
        reader, rows = (
            FrameReader(run_directory, name),
            JournalReader(run_directory).read_rows(position=position_index),
        )
        assert [row.frame for row in rows] == list(range(reader.frame_count))
        for row in rows:
            dish.advance_to(60 * row.frame)
            if row.status == STORED:
                mismatch_count += not np.array_equal(reader.read(row.frame), dish.render())
    return mismatch_count


def main(work_directory: Path, kill_count: int, seed: int) -> None:
    run_directory, rng, kill_counts = work_directory / "run", random.Random(seed), Counter[str]()
    run_control.create_run(Plan(**PLAN), run_directory)
    supervised_run, journalled = SupervisedRun(run_directory), []
    try:
        for kill_number in range(1, kill_count + 1):
            target_kind = rng.choice([*PROCESS_MODULES, "everything"])
            kill_at_random_time(supervised_run, target_kind, rng)
            kill_counts[target_kind] += 1
            rows = supervised_run.journal.read_rows()
            assert rows[: len(journalled)] == journalled, "a journalled row was lost or changed"
            journalled = rows
            print(
                f"Kill {kill_number}: {target_kind}, at {len(rows)} rows",
                file=sys.stderr,
                flush=True,
            )
        while not supervised_run.wait_for_completion():
            time.sleep(0.5)
    except BaseException:
        for process in supervised_run.find_processes("everything"):
            with suppress(psutil.Error):
                process.kill()
        raise
    reference_directory = work_directory / "fresh"
    analyze_command = [
        sys.executable,
        "-m",
        "cellsense_api",
        "analyze",
        run_directory,
        "--out",
        reference_directory,
    ]
    subprocess.run(analyze_command, check=True, capture_output=True)
    assert_same_results(open_run(run_directory), open_run(reference_directory))
    counts, mismatch_count = (
        supervised_run.journal.count_statuses(),
        count_mismatched_frames(run_directory),
    )
    stored_count = counts.pop(STORED)
    print_table(
        [
            {
                "kills": kill_count,
                **kill_counts,
                "frames stored": stored_count,
                "gaps": sum(counts.values()),
            }
            | {
                "lost, changed or misfiled": mismatch_count,
                "observations": len(open_run(run_directory).tracks),
            }
            | {"results": "equal a fresh analysis"}
        ]
    )
    assert not mismatch_count


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", dest="kill_count", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory), **vars(parser.parse_args()))
