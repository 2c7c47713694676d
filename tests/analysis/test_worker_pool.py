import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from cellsense_live import open_run
from cellsense_live.analysis.worker_pool import WorkerPool
from cellsense_live.ingest.analyze import analyze_files
from tests.runs import CALIBRATION, assert_same_results, save_video


def test_one_failure_does_not_stop_the_other_jobs():
    done = []
    with WorkerPool() as workers, pytest.raises(ZeroDivisionError):
        workers.map(lambda n: done.append(6 // n), [0, 1, 2, 3])
    assert sorted(done) == [2, 3, 6]


def test_a_dask_cluster_that_loses_a_worker_gives_the_same_results(tmp_path):
    from distributed import Client, LocalCluster

    videos = [save_video(tmp_path / f"{n}.tif", 12, seed=n) for n in range(4)]
    options = CALIBRATION | {"cell_diameter_um": 16}
    local_options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with ExitStack() as stack:
        cluster = stack.enter_context(LocalCluster(n_workers=0, scheduler_port=0, **local_options))
        client = stack.enter_context(Client(cluster, set_as_default=False))
        address, workers = cluster.scheduler_address, []
        for name in ("killed", "surviving"):
            command = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--name", name]
            command += ["--no-nanny", "--no-dashboard", "--nthreads", "1", "--host", "127.0.0.1"]
            workers.append(stack.enter_context(subprocess.Popen(command)))
            stack.callback(workers[-1].kill)
        client.wait_for_workers(2, timeout=120)
        with ThreadPoolExecutor() as background:
            job = background.submit(
                analyze_files, videos, tmp_path / "dask", scheduler=address, **options
            )
            while not all(client.processing().values()):
                assert not job.done(), job.exception()
                time.sleep(0.01)
            workers[0].kill()
            job.result()
    analyze_files(videos, tmp_path / "here", **options)
    assert_same_results(open_run(tmp_path / "dask"), open_run(tmp_path / "here"))
