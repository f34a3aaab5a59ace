"""A cluster in which each server runs either today's code or the release's."""

import json

import blizzard
from tests.harness.ports import free_port

from .processes import PATIENCE_SECONDS, wait_until


class Servers:
    def __init__(self, directory, masters=("master",), master_flags=()):
        self.directory = directory
        self.masters = {name: f"tcp://127.0.0.1:{free_port()}" for name in masters}
        self.address = ",".join(self.masters.values())
        self.client = blizzard.Client(self.address, timeout=PATIENCE_SECONDS)
        self._master_flags = master_flags
        self._processes = {}

    def start(self, checkout, *names):
        """Stops them first if they run, as an upgrade does."""
        self.stop(*names)
        for name in names:
            role = "node", "--master", self.address
            if name in self.masters:
                role = "master", "--listen", self.masters[name], *self._master_flags
            place = self.directory / name
            self._processes[name] = checkout.start(place.with_suffix(".log"), *role, "--dir", place)

    def stop(self, *names):
        for process in filter(None, map(self._processes.get, names)):
            process.terminate()
            process.wait(PATIENCE_SECONDS)

    def refusal(self, name):
        """The last words of a server that must fail to start."""
        assert self._processes[name].wait(PATIENCE_SECONDS) == 1
        assert "Traceback" not in self.log(name)
        return self.log(name).splitlines()[-1]

    def log(self, name):
        """Since its last start."""
        return (self.directory / f"{name}.log").read_text()

    def identity(self, name):
        return json.loads((self.directory / name / "identity.json").read_text())

    def wait_for(self, nodes, masters=1):
        """The first status with that many nodes up and masters in sync."""

        def settled():
            status = self.client.status()
            up = sum(node["state"] == "up" for node in status["nodes"])
            in_sync = sum(master["in_sync"] for master in status["masters"])
            return (up, in_sync) == (nodes, masters) and status

        return wait_until(settled)

    def close(self):
        self.client.close()
        for process in self._processes.values():
            process.kill()
            process.wait()
