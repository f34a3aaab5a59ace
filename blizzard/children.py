"""One run of a supervised process: starting it, and learning where it listens."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from blizzard.wire.errors import CannotStart

START_SECONDS_MAX = 120
START_POLL_SECONDS = 0.01
_URL_LINE = re.compile(r"^(https?://\S+)\n", re.MULTILINE)


class Child:
    """A `blizzard` subprocess, whose output goes to `<directory>.log`."""

    def __init__(self, directory: Path, arguments: Sequence[str]) -> None:
        self.name = directory.name
        self._log_file = directory.with_suffix(".log")
        own_flags = ["--parent-pid", str(os.getpid())]
        with self._log_file.open("ab") as log:
            self._log_start = log.tell()
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "blizzard", *arguments, *own_flags],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=environment_with_this_package(),
                # Ctrl-C is for the parent, which may need the cluster while it cleans up.
                start_new_session=True,
            )

    def wait_for_address(self) -> str:
        deadline = time.monotonic() + START_SECONDS_MAX
        while (address := self._address()) is None:
            self.check_starting(deadline)
            time.sleep(START_POLL_SECONDS)
        return address

    def check_starting(self, deadline: float) -> None:
        """Raise `CannotStart`, with the child's own reason, if it has ended or taken too long."""
        if self.process.poll() is not None:
            raise CannotStart(f"{self.name} could not start: {self._last_words()}")
        if time.monotonic() > deadline:
            raise CannotStart(
                f"{self.name} was not up after {START_SECONDS_MAX} s; see {self._log_file}"
            )

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def _address(self) -> str | None:
        """The gateway has no directory, and prints its URL."""
        printed = _URL_LINE.search(self._output())
        return None if printed is None else printed[1]

    def _output(self) -> str:
        with self._log_file.open("rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")

    def _last_words(self) -> str:
        lines = self._output().splitlines()
        if lines and lines[-1].startswith("blizzard: "):
            return lines[-1].removeprefix("blizzard: ")
        return f"it ended with status {self.process.returncode}; see {self._log_file}"


class ChildWithData(Child):
    """A master or a node, which writes its address into its directory."""

    def __init__(self, directory: Path, arguments: Sequence[str]) -> None:
        self._address_file = directory / "address"
        # An old address file is ignored, not deleted: it may belong to a process that still runs.
        self._stale_address = self._address_version()
        super().__init__(directory, [*arguments, "--dir", str(directory)])

    def _address(self) -> str | None:
        if self._address_version() == self._stale_address:
            return None
        return self._address_file.read_text().strip()

    def _address_version(self) -> tuple[int, int] | None:
        try:
            stat = self._address_file.stat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        return stat.st_ino, stat.st_mtime_ns


def environment_with_this_package() -> dict[str, str]:
    """Children must import the same `blizzard`, however the parent came to find it."""
    search_path = [str(Path(__file__).parent.parent), os.environ.get("PYTHONPATH", "")]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, search_path))}
