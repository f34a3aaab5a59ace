"""Tasks while servers and workers are killed. `tests/failover` has them while the leader is."""

import random

import pytest

from bench.tasks import fan_in
from blizzard import LocalCluster
from tests.harness.processes import PATIENCE_SECONDS, required, wait_until
from tests.tasks import jobs
from tests.tasks.jobs import add


@pytest.fixture(scope="module")
def shared_cluster():
    """One for this file alone, as its tests kill servers. They start each again."""
    with LocalCluster() as cluster:
        yield cluster


def test_a_worker_rides_out_an_outage_and_is_not_deaf_after_it(
    shared_cluster, here, start_worker, tmp_path
):
    # With a thread to spare, it is waiting for more work when the master goes.
    worker = start_worker("--concurrency", 2)
    running = here(jobs.gated).submit(tmp_path / "marks", tmp_path / "gate")
    wait_until((tmp_path / "marks").exists)
    shared_cluster._processes.kill("master")
    (tmp_path / "gate").touch()
    with pytest.raises(TimeoutError):
        running.result(timeout=0.1)
    worker.wait_for("waiting for the cluster")
    shared_cluster._processes.start("master")
    assert running.result(PATIENCE_SECONDS) == 1
    assert here(add).submit(running, 1).result(PATIENCE_SECONDS) == 2
    worker.process.terminate()
    assert worker.wait() == 0


def test_a_fan_in_is_exact_whatever_is_killed(shared_cluster):
    """`bin/bench fan-in` is the same at full size."""
    required("pgrep")
    seed = random.randrange(1000)
    print("seed", seed)
    figures = fan_in.run(shared_cluster, calls=200, seconds=0.05, rounds=1, seed=seed)
    assert figures["the answer's error"] == 0
    assert figures["calls that were handed out again"] > 0
