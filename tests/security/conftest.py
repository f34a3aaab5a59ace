from contextlib import closing

import pytest

from tests.harness.ports import free_port
from tests.harness.processes import wait_until

from .rig import Rig


@pytest.fixture(scope="package")
def shared_rig(tmp_path_factory):
    """Its second node publishes on a known port."""
    with closing(Rig(tmp_path_factory.mktemp("keyed"), nodes=1)) as rig:
        port = free_port()
        rig.processes.start("node-2", node_flags=["--publish-port", str(port)])
        wait_until(lambda: len(rig.nodes()) == 2)
        rig.publisher = f"tcp://127.0.0.1:{port}"
        yield rig


@pytest.fixture
def rig(shared_rig):
    """A cluster with keys, for tests that only use queues and keys of their own."""
    yield shared_rig
    shared_rig.hang_up()
