"""Backups amid the faults. Each must fail cleanly, or be whole."""

import shutil
import subprocess
import tempfile
import threading
from collections import Counter
from pathlib import Path
from random import Random

from tests.chaos.faults import Crashed
from tests.harness.processes import BLIZZARD, ENVIRONMENT

# The backlog grows all through a run, and each backup copies it.
_PAUSE_SECONDS = 5.0, 15.0
_PAUSE_GROWTH = 1.5


def take_backups(
    address: str,
    key: Path | None,
    parent: Path,
    random: Random,
    stopping: threading.Event,
    counts: Counter[str],
) -> None:
    flags = "--master", address, *(("--key-file", key) if key else ())
    while not stopping.wait(random.uniform(*_PAUSE_SECONDS) * _PAUSE_GROWTH ** counts.total()):
        directory = Path(tempfile.mkdtemp(prefix="backup-", dir=parent))
        backup = _blizzard("backup", directory, *flags)
        if backup.returncode == 0:
            if (check := _blizzard("restore", directory, "--check")).returncode:
                raise Crashed(f"the backup in {directory} is not whole: {check.stderr}")
        elif backup.returncode != 1 or "Traceback" in backup.stderr or any(directory.iterdir()):
            raise Crashed(f"the backup to {directory} did not fail cleanly: {backup.stderr}")
        counts["failed" if backup.returncode else "whole"] += 1
        shutil.rmtree(directory)


def _blizzard(*arguments: object) -> subprocess.CompletedProcess[str]:
    """With no time limit: a backup yields to the load, and waits out faults."""
    command = [*BLIZZARD, *map(str, arguments)]
    return subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True)
