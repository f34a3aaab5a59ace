"""Real gateway processes. Other test packages import the `gateway` fixture from here."""

import os
import select
import subprocess
import tempfile

import pytest

from tests.harness.forking import Forked
from tests.harness.processes import BLIZZARD, ENVIRONMENT, PATIENCE_SECONDS


class Gateway:
    """A `blizzard gateway` that listens at `url`. As a context manager, it stops on exit."""

    def __init__(self, master, *flags, listen="127.0.0.1:0", wrapper=()):
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        arguments = ["gateway", "--master", master, "--listen", listen, *map(str, flags)]
        reader, writer = os.pipe()
        self._output = open(reader)  # noqa: SIM115
        with open(writer, "w") as output:
            streams = {"stdout": output, "stderr": self._log}
            if wrapper:
                command = [*wrapper, *BLIZZARD, *arguments]
                self.process = subprocess.Popen(command, env=ENVIRONMENT, **streams)
            else:
                self.process = Forked(*arguments, **streams)
        if not select.select([self._output], [], [], PATIENCE_SECONDS)[0]:
            self.process.kill()
        self.url = self._output.readline().strip()
        assert self.url, f"the gateway did not start: {self.log}"

    @property
    def log(self):
        # Seeking would move the gateway's own place in the file.
        return os.pread(self._log.fileno(), os.fstat(self._log.fileno()).st_size, 0).decode()

    def stop(self):
        """Send SIGTERM, and return the exit status."""
        self.process.terminate()
        try:
            return self.process.wait(PATIENCE_SECONDS)
        finally:
            self.process.kill()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        self._output.close()
        with self._log:
            assert "Traceback" not in self.log, self.log


@pytest.fixture(scope="session")
def gateway(shared_cluster):
    """A gateway without keys, in front of `shared_cluster`."""
    with Gateway(shared_cluster.address) as gateway:
        yield gateway
