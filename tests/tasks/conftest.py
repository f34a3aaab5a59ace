import json
import subprocess
from contextlib import ExitStack, contextmanager

import pytest

from tests.harness.processes import BLIZZARD, ENVIRONMENT, PATIENCE_SECONDS, wait_until
from tests.tasks import jobs

JOBS = "tests.tasks.jobs:app"


class Worker:
    def __init__(self, process, log_file):
        self.process = process
        self._log_file = log_file

    def logged(self, event):
        lines = self._log_file.read_text().split("\n")[:-1]
        entries = [json.loads(line) for line in lines if line.startswith("{")]
        return [entry for entry in entries if entry["event"].startswith(event)]

    def wait_for(self, event):
        return wait_until(lambda: self.logged(event))

    def wait(self):
        return self.process.wait(PATIENCE_SECONDS)


@contextmanager
def running_worker(address, log_file, *flags, app=JOBS):
    command = [*BLIZZARD, "worker", app, "--master", address, *map(str, flags)]
    with log_file.open("wb") as log:
        process = subprocess.Popen(command, env=ENVIRONMENT, stderr=log, cwd=log_file.parent)
    try:
        yield Worker(process, log_file)
    finally:
        process.kill()
        process.wait()
        print(log_file.read_text()[-5000:])


@pytest.fixture
def app(shared_cluster, monkeypatch):
    monkeypatch.setenv("BLIZZARD_MASTER", shared_cluster.address)
    with jobs.app:
        yield jobs.app


@pytest.fixture
def borrowed_cluster(shared_cluster, shared_client):
    """For the docs' programs, whose queues have common names. It is left with none of them."""

    def clear():
        for schedule in shared_client.schedules():
            if schedule["name"].startswith("task:"):
                shared_client.unschedule(schedule["name"])
        for name in {"default", "mail", "math"}.intersection(shared_client.queues()):
            shared_client.queue(name).delete()

    clear()
    yield shared_cluster
    clear()


@pytest.fixture(scope="module")
def shared_worker(shared_cluster, tmp_path_factory):
    """Serves the tasks' own queue, with two processes."""
    log_file = tmp_path_factory.mktemp("worker") / "log"
    with running_worker(shared_cluster.address, log_file, "--processes", 2) as worker:
        yield worker


@pytest.fixture
def start_worker(shared_cluster, app, queue_name, tmp_path):
    """Starts a worker, by default of one process, on the queue `queue_name`."""
    with ExitStack() as stack:
        started = []

        def start(*flags, app=JOBS, address=shared_cluster.address):
            log_file = tmp_path / f"log-{len(started)}"
            flags = "--queue", queue_name, "--processes", 1, *flags
            started.append(stack.enter_context(running_worker(address, log_file, *flags, app=app)))
            return started[-1]

        yield start


@pytest.fixture
def here(queue_name):
    """Sends a task's calls to the queue `queue_name`."""
    return lambda task, **options: task.options(queue=queue_name, **options)
