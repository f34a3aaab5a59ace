"""Another host name and clock, for this process and its children."""

# isort: skip_file
import os
import runpy
import socket
import time
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from blizzard.actors.runtime.storage import Storage

from ..processes import CURRENT

_STARTUP = Path(__file__).parent / "startup"


@contextmanager
def disguised(clock_shift=0.0, checkpoints=True):
    variables = {
        "PYTHONPATH": f"{CURRENT.root}{os.pathsep}{_STARTUP}",
        "FIXTURE_CLOCK_SHIFT": str(clock_shift),
        "FIXTURE_NO_CHECKPOINTS": "" if checkpoints else "1",
    }
    with (
        mock.patch.dict(os.environ, variables),
        # These three only put back what the next line replaces.
        mock.patch.object(time, "time", time.time),
        mock.patch.object(socket, "gethostname", socket.gethostname),
        mock.patch.object(Storage, "_checkpoint_due", Storage._checkpoint_due),
    ):
        runpy.run_path(str(_STARTUP / "sitecustomize.py"))
        yield
