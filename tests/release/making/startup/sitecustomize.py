"""Python runs this first in each process of a cluster whose fixture is being made."""

import os
import socket
import time

socket.gethostname = lambda: "fixture-host"

if shift := float(os.environ.get("FIXTURE_CLOCK_SHIFT", 0)):
    real_time = time.time
    time.time = lambda: real_time() + shift

if os.environ.get("FIXTURE_NO_CHECKPOINTS"):
    from blizzard.actors.runtime.storage import Storage

    Storage._checkpoint_due = lambda *_: False
