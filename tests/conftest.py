"""Fixtures for tests that run real processes."""

import os
import uuid
from types import SimpleNamespace

import pytest

import blizzard
from tests.harness.forking import fork_child

# The tests start hundreds of processes, which should not each compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

# The other tests start their servers just as users do.
_FOLDERS_THAT_FORK = ("churn", "client", "decoder", "security", "sns", "sqs", "tasks")


@pytest.fixture(autouse=True)
def _fork_servers(request, monkeypatch):
    if request.path.parent.name in _FOLDERS_THAT_FORK:
        forking = SimpleNamespace(Popen=fork_child, DEVNULL=None)
        monkeypatch.setattr("blizzard.children.subprocess", forking)


@pytest.fixture
def cluster(tmp_path):
    """Three nodes of the test's own, which it may kill through `cluster._processes`."""
    with blizzard.LocalCluster(tmp_path / "cluster") as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with blizzard.Client(cluster.address) as client:
        yield client


@pytest.fixture(scope="session")
def shared_cluster(tmp_path_factory):
    """Three nodes that are started once, for tests that only use queues of their own."""
    with blizzard.LocalCluster(tmp_path_factory.mktemp("shared-cluster")) as cluster:
        yield cluster


@pytest.fixture
def shared_client(shared_cluster):
    with blizzard.Client(shared_cluster.address) as client:
        yield client


@pytest.fixture
def queue_name():
    """A name that no other test uses."""
    return f"queue-{uuid.uuid4().hex}"


@pytest.fixture
def queue(shared_client, queue_name):
    return shared_client.create_queue(queue_name)
