"""Other systems are played by a `sitecustomize`, which Python runs before anything else."""

import os
import sys
from pathlib import Path

import pytest

from tests.harness.processes import ENVIRONMENT, ROOT


@pytest.fixture
def pretend(monkeypatch):
    """Gives what makes the processes started from then on see that system."""
    if sys.platform != "linux":
        pytest.skip("the stand-ins for other systems need Linux")

    def be(system, **variables):
        path = os.pathsep.join([str(ROOT), str(Path(__file__).with_name(system))])
        for name, value in {"PYTHONPATH": path, **variables}.items():
            monkeypatch.setenv(name, str(value))
            monkeypatch.setitem(ENVIRONMENT, name, str(value))

    return be
