"""Measure frame start delays while analysis is at full load and 20 clients poll the service.

Full-size frames of 1,000 simulated cells arrive faster than they can be analysed. A frame starts
when the driver process switches the light on.
"""

import argparse
import os
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import cycle
from pathlib import Path
from threading import Event

import httpx
import numpy as np

from benchmarks.still_camera import write_camera_config
from benchmarks.timing import print_table
from cellsense_hardware.acquisition import run_control
from cellsense_hardware.plan.schema import Plan
from cellsense_live import open_run
from cellsense_live.simulate.dish import Dish, DishSettings
from cellsense_live.store.journal import STORED, JournalReader
from tests.hardware.rigs import CHILD_ENVIRONMENT, wait_until

CLIENT_COUNT = 20
INTERVAL_S = 0.15
POLL_INTERVAL_S = 0.25


def poll_service(url: str, stop_event: Event) -> int:
    """Request the dashboard's endpoints until `stop_event`; return the number of successes."""
    response_count = 0
    with httpx.Client(base_url=f"{url}/runs/night", timeout=120, trust_env=False) as client:
        for path in cycle(("changes", "tracks", "clusters", "frames", "frames/0/image")):
            response_count += client.get(path).is_success
            if stop_event.wait(POLL_INTERVAL_S):
                break
    return response_count


def is_service_ready(url: str) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(f"{url}/health", trust_env=False).is_success
    return False


def main(data_directory: Path, frame_count: int) -> None:
    os.environ.update(CHILD_ENVIRONMENT)
    plan = Plan(
        microscope=str(
            write_camera_config(data_directory, Dish(DishSettings(cells=1000)).render())
        ),
        pixel_size_um=0.33,
        cell_diameter_um=16,
        light={"settle_ms": 0},
        sequence={"time_plan": {"interval": INTERVAL_S, "loops": frame_count}},
    )
    run_control.create_run(plan, data_directory / "night")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url, stop_event, journal = (
        f"http://127.0.0.1:{port}/api/v1",
        Event(),
        JournalReader(data_directory / "night"),
    )
    serve_command = [
        sys.executable,
        "-m",
        "cellsense_api",
        "serve",
        "--data",
        data_directory,
        "--port",
        str(port),
    ]
    with (
        subprocess.Popen(serve_command, stdout=subprocess.DEVNULL) as service,
        ThreadPoolExecutor(CLIENT_COUNT) as executor,
    ):
        try:
            wait_until(lambda: is_service_ready(url))
            clients = [executor.submit(poll_service, url, stop_event) for _ in range(CLIENT_COUNT)]
            httpx.post(f"{url}/runs/night/resume", timeout=60, trust_env=False).raise_for_status()
            while journal.read_state().active:
                time.sleep(1)
            analysed_count = (
                open_run(data_directory / "night").reader.results.read_last_frames().get(0, -1) + 1
            )
            stop_event.set()
            response_count = sum(client.result() for client in clients)
        finally:
            stop_event.set()
            service.terminate()
    rows = journal.read_rows()
    delays_ms = np.array(
        [1000 * (row.time_s - row.frame * INTERVAL_S) for row in rows if row.status == STORED]
    )
    print_table(
        [
            {"frames": frame_count, "stored": len(delays_ms), "analysed by then": analysed_count}
            | {"responses to clients": response_count, "median delay, ms": np.median(delays_ms)}
            | {"99th percentile": np.percentile(delays_ms, 99), "worst": delays_ms.max()}
            | {"within 50 ms": f"{(delays_ms < 50).sum() / frame_count:.1%}"}
        ]
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=300)
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory), parser.parse_args().frames)
