from contextlib import ExitStack, closing

import pytest

from tests.churn.rig import Rig


@pytest.fixture
def start_rig(tmp_path):
    """Starts clusters of the test's own, and stops them after it."""
    with ExitStack() as stack:

        def start(nodes, node_flags=(), directory=tmp_path / "cluster"):
            rig = stack.enter_context(closing(Rig(directory, node_flags)))
            rig.start(nodes)
            return rig

        yield start
