from contextlib import closing

import pytest

from .rig import Rig


@pytest.fixture(scope="package")
def shared_rig(tmp_path_factory):
    with closing(Rig(tmp_path_factory.mktemp("keyed"))) as rig:
        yield rig


@pytest.fixture
def rig(shared_rig):
    """A cluster with keys, for tests that only use queues and keys of their own."""
    yield shared_rig
    shared_rig.hang_up()
