"""kbest.distributed, in local processes with uneven shards. sharded_cases.py has the checks."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

pytestmark = pytest.mark.processes


def run_processes(count, backend, device, folder):
    # Local processes need not listen to the network.
    variables = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    script = Path(__file__).with_name("sharded_cases.py")

    def run(rank):
        command = [sys.executable, script, folder / "store", str(rank), str(count), backend, device]
        return subprocess.run(
            command, env=os.environ | variables, capture_output=True, text=True, timeout=900
        )

    with ThreadPoolExecutor(count) as pool:
        ended = list(pool.map(run, range(count)))
    assert all(one.returncode == 0 for one in ended), "\n".join(one.stderr for one in ended)
    assert all(one.stdout.endswith("all agree\n") for one in ended)


@pytest.mark.on("torch-cpu")
@pytest.mark.parametrize("count", [2, 3, 4])
def test_gloo(xp, count, tmp_path):
    run_processes(count, "gloo", "cpu", tmp_path)


# NCCL takes only one process for each GPU, but Gloo lets several share one.
@pytest.mark.on("torch-gpu")
@pytest.mark.parametrize(("count", "backend"), [(1, "nccl"), (3, "gloo")])
def test_on_one_gpu(xp, count, backend, tmp_path):
    run_processes(count, backend, "cuda", tmp_path)
