import os
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil

from cellsense_api.demo.experiment import DOSES_UM
from cellsense_api.service.server import TERMINATION_SIGNAL
from tests.cli.commands import run_failing_command, start_command

REPOSITORY_ROOT = Path(__file__).parents[2]


@contextmanager
def start_demo(cwd):
    arguments = ["demo", "--port", "0", "--no-browser"]
    temporary_directory = cwd / "temporary"
    temporary_directory.mkdir()
    environment = os.environ | {"TMPDIR": str(temporary_directory)}
    options = {"cwd": cwd, "env": environment, "stdout": subprocess.PIPE, "text": True}
    with start_command(*arguments, **options) as (process, send_signal):
        try:
            url = next(
                match[0] for line in process.stdout if (match := re.search(r"http://[\d.:]+", line))
            )
            with httpx.Client(base_url=f"{url}/api/v1", trust_env=False, timeout=60) as client:
                yield client
        finally:
            descendants = psutil.Process(process.pid).children(recursive=True)
            send_signal(TERMINATION_SIGNAL)
            process.wait()
    assert psutil.wait_procs(descendants, timeout=10)[1] == []
    assert list(temporary_directory.glob("*/simulated-demo*")) == []


def test_installed_wheel_predicts_demo_clusters(tmp_path):
    """The wheel precedes the checkout on sys.path, so a file missing from it fails the test."""
    uv, site_packages = [sys.executable, "-m", "uv"], tmp_path / "site"
    subprocess.run([*uv, "build", "-q", "--wheel", "-o", tmp_path, REPOSITORY_ROOT], check=True)
    wheel = next(tmp_path.glob("*.whl"))
    subprocess.run(
        [*uv, "pip", "install", "-q", "--no-deps", "--target", site_packages, wheel], check=True
    )
    with start_demo(site_packages) as client:
        (run,) = client.get("/runs").json()["items"]
        assert run["simulated"]
        deadline, labelled = time.monotonic() + 240, []
        while len({cluster["position"] for cluster in labelled}) < len(DOSES_UM):
            assert time.monotonic() < deadline
            time.sleep(0.5)
            clusters = client.get(f"/runs/{run['id']}/clusters").json()["items"]
            labelled = [cluster for cluster in clusters if cluster["prediction"]]
    expected_labels = dict(zip(("A1", "A2", "A3", "A4"), DOSES_UM, strict=True))
    is_correct = [
        cluster["prediction"]["label"] == expected_labels[cluster["position"]]
        for cluster in labelled
    ]
    assert sum(is_correct) > len(is_correct) / 2


def test_port_in_use_is_reported():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        assert str(port) in run_failing_command("demo", "--port", port, "--no-browser")
