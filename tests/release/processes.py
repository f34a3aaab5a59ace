"""Real processes of one checkout's code, which is today's or the release's."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import blizzard

PATIENCE_SECONDS = 60


def wait_until(condition):
    """Return the first true result of `condition()`."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, f"{condition} is still false"
        time.sleep(0.02)
    return result


@dataclass(frozen=True)
class Checkout:
    root: Path

    def python(self, *arguments):
        """Run Python to a successful end, and return what it printed."""
        ended = subprocess.run(
            **self._call(arguments), capture_output=True, timeout=PATIENCE_SECONDS
        )
        assert ended.returncode == 0, ended.stderr
        return ended.stdout

    def run(self, *arguments):
        """Like `python`, for the `blizzard` command."""
        return self.python("-m", "blizzard", *arguments)

    @contextmanager
    def running(self, *arguments):
        """The `blizzard` command as a process, which gets SIGTERM at the end."""
        call = self._call(["-m", "blizzard", *arguments])
        with subprocess.Popen(**call, stdout=subprocess.PIPE) as process:
            try:
                yield process
            finally:
                process.terminate()

    def start(self, log, *arguments):
        """The `blizzard` command as a process, which the caller must end. It prints to `log`."""
        return self.start_python(log, "-m", "blizzard", *arguments)

    def start_python(self, log, *arguments):
        with log.open("w") as output:
            return subprocess.Popen(**self._call(arguments), stdout=output, stderr=output)

    @contextmanager
    def up(self, directory, *flags):
        """A cluster of two nodes. Gives the master's address and the gateway's URL, if any."""
        place = "--dir", directory, "--nodes", 2, "--listen", "127.0.0.1:0"
        with self.running("up", *place, *flags) as process:
            address = process.stdout.readline().strip()
            assert address, "the cluster did not start; its standard error says why"
            yield address, None if "--no-gateway" in flags else process.stdout.readline().strip()

    def _call(self, arguments):
        inherited = {
            name: value for name, value in os.environ.items() if not name.startswith("BLIZZARD_")
        }
        return {
            # Without -P, the working directory could supply another checkout's package.
            "args": [sys.executable, "-P", *map(str, arguments)],
            "env": {**inherited, "PYTHONPATH": str(self.root)},
            "stdin": subprocess.DEVNULL,
            "text": True,
        }


CURRENT = Checkout(Path(blizzard.__file__).parent.parent)
"""The code that this process imports: today's in a test, the release's in `make_fixtures`."""
