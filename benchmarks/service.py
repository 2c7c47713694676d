"""Time the service and the dashboard: `python -m benchmarks.service [DIRECTORY]`.

The simulated runs have 96 positions, and one position of 720 frames x 1,000 tracks, all at
3636 x 3030 px. DIRECTORY caches them. Polls are timed while rows are appended to the journal, and
compared with a FastAPI service that returns a constant. Needs `chromium` on the PATH.
"""

import asyncio
import json
import random
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
from fastapi import FastAPI
from playwright.sync_api import Browser, sync_playwright

from benchmarks.timing import print_table

RUN_SIZES = {
    "plate": {"position_count": 96, "frame_count": 61, "cell_count": 50},
    "long": {"position_count": 1, "frame_count": 720, "cell_count": 1000},
}
CLIENT_COUNT = 20
POLL_DURATION_S = 2.0
PAUSES_S = {"10 a second each": 0.1, "unthrottled": 0.0}  # the dashboard polls twice a second

baseline_app = FastAPI()


@baseline_app.get("/api/v1/health")
async def _get_health() -> dict[str, str]:
    return {"status": "ok"}


# Both promises resolve after the frame is drawn and the browser has painted it.
_OBSERVER_SCRIPT = """
window.waitForFrame = (frame) => new Promise((resolve) => {
  new MutationObserver((changes, observer) => {
    const displayedFrame = document.querySelector("[data-frame]")?.dataset.frame;
    if (displayedFrame == null || (frame != null && displayedFrame != frame)) return;
    observer.disconnect();
    requestAnimationFrame(() => setTimeout(() => resolve(performance.now())));
  }).observe(document, { subtree: true, attributeFilter: ["data-frame"] });
});
window.firstImageTime = waitForFrame();
"""
_STEP_SCRIPT = """async (step) => {
  const endTime = waitForFrame(Number(document.querySelector("[data-frame]").dataset.frame) + step);
  const start = performance.now();
  const key = step > 0 ? "ArrowRight" : "ArrowLeft";
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  return (await endTime) - start;
}"""


@contextmanager
def _serve_in_subprocess(*arguments: object) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", *map(str, arguments), f"--port={port}"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            transport = httpx.HTTPTransport(retries=8)
            with httpx.Client(transport=transport, timeout=60) as client:
                client.get(f"http://127.0.0.1:{port}/api/v1/health").raise_for_status()
            yield port
        finally:
            process.terminate()


@contextmanager
def _simulate_recording(run_directory: Path, position_count: int) -> Iterator[None]:
    """Append ten journal rows a second, holding the supervisor's lock as `cellsense run` does."""
    from cellsense_api.run_supervisor import RunSupervisor
    from cellsense_live.store.journal import JournalReader, JournalRow, JournalWriter

    supervisor, stop_event = RunSupervisor(run_directory), threading.Event()
    with JournalWriter(run_directory) as journal:

        def append_rows() -> None:
            row_count = len(JournalReader(run_directory).read_rows())
            while not stop_event.wait(0.1):
                frame, position_index = divmod(row_count, position_count)
                journal.add_row(JournalRow(position_index, frame, 60.0 * frame, "missed"))
                row_count += 1

        journal.update_state(state="running")
        thread = threading.Thread(target=append_rows)
        thread.start()
        try:
            yield
        finally:
            stop_event.set()
            thread.join()
            journal.update_state(state="stopped")
    supervisor.close()


async def _run_client(port: int, path: str, pause_s: float) -> list[float]:
    """Return request latencies in seconds. Raw sockets minimize the client's CPU use."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    latencies_s, query, deadline = [], "", time.perf_counter() + POLL_DURATION_S
    while time.perf_counter() < deadline:
        await asyncio.sleep(random.uniform(0, 2 * pause_s))
        start = time.perf_counter()
        writer.write(f"GET {path}{query} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        headers = await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(int(headers.split(b"content-length: ")[1].split()[0]))
        latencies_s.append(time.perf_counter() - start)
        assert headers.startswith(b"HTTP/1.1 200"), body
        if path.endswith("/changes"):
            query = f"?since={json.loads(body)['cursor']}"
    writer.close()
    return latencies_s


def _measure_p95_latency_ms(port: int, path: str, pause_s: float) -> float:
    async def run_clients() -> list[list[float]]:
        return await asyncio.gather(
            *(_run_client(port, path, pause_s) for _ in range(CLIENT_COUNT))
        )

    httpx.get(f"http://127.0.0.1:{port}{path}", timeout=60).raise_for_status()
    return 1000 * float(np.percentile(np.concatenate(asyncio.run(run_clients())), 95))


def _iter_poll_results(
    data_directory: Path, port: int, baseline_port: int
) -> Iterator[dict[str, object]]:
    baseline_ms = {
        rate_label: _measure_p95_latency_ms(baseline_port, "/api/v1/health", baseline_pause_s)
        for rate_label, baseline_pause_s in PAUSES_S.items()
    }
    for name, size in RUN_SIZES.items():
        live_directory = data_directory / f"{name}-live"
        shutil.copytree(
            data_directory / name, live_directory, ignore=shutil.ignore_patterns("*.ome.zarr")
        )
        with _simulate_recording(live_directory, size["position_count"]):
            for rate_label, pause_s in PAUSES_S.items():
                path = f"/api/v1/runs/{live_directory.name}"
                status_ms, changes_ms = (
                    _measure_p95_latency_ms(port, path + suffix, pause_s)
                    for suffix in ("", "/changes")
                )
                yield {
                    "run": name,
                    f"{CLIENT_COUNT} clients": rate_label,
                    "status, p95 (ms)": status_ms,
                    "changes, p95 (ms)": changes_ms,
                    "bare FastAPI (ms)": baseline_ms[rate_label],
                    "worse one / bare": max(status_ms, changes_ms) / baseline_ms[rate_label],
                }
        shutil.rmtree(live_directory, ignore_errors=True)


def _time_image_display(browser: Browser, port: int, name: str) -> dict[str, object]:
    first_image_ms = []
    for _ in range(3):
        page = browser.new_page(viewport={"width": 1440, "height": 860})  # with an empty cache
        page.add_init_script(_OBSERVER_SCRIPT)
        page.goto(f"http://127.0.0.1:{port}/#/runs/{name}", wait_until="commit")
        first_image_ms.append(page.evaluate("firstImageTime"))
        page.wait_for_timeout(1000)
        if len(first_image_ms) < 3:
            page.close()
    step_ms = [
        page.evaluate(_STEP_SCRIPT, -1) for _ in range(40)
    ]  # backwards, where nothing is cached
    page.close()
    return {
        "run": name,
        "first image, first visit (ms)": round(first_image_ms[0]),
        "first image, later (ms)": round(min(first_image_ms[1:])),
        "step, median (ms)": float(np.median(step_ms)),
        "step, p95 (ms)": float(np.percentile(step_ms, 95)),
    }


def main(data_directory: Path) -> None:
    from benchmarks.service_runs import create_large_run

    for name, size in RUN_SIZES.items():
        if not (data_directory / name).exists():
            create_large_run(data_directory / name, **size)
    with _serve_in_subprocess("cellsense_api", "serve", f"--data={data_directory}") as port:
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            print_table([_time_image_display(browser, port, name) for name in RUN_SIZES])
        with _serve_in_subprocess(
            "uvicorn", "benchmarks.service:baseline_app", "--log-level=error"
        ) as baseline_port:
            print_table(list(_iter_poll_results(data_directory, port, baseline_port)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary_directory:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else temporary_directory))
