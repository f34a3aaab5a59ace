"""The steps of docs/upgrading.md, on a cluster that is in use."""

import shutil
from contextlib import ExitStack, closing

import pytest
from prometheus_client.parser import text_string_to_metric_families

import blizzard
from blizzard.actors.gateway.metrics import Metrics
from blizzard.wire.versions import FIRST_RELEASE, RANKING, RELEASE
from tests.harness.etcd import EtcdServer
from tests.harness.processes import drain

from .processes import CURRENT, PATIENCE_SECONDS, wait_until
from .released import needs_release, released
from .servers import Servers

pytestmark = needs_release
needs_etcd = pytest.mark.skipif(shutil.which("etcd") is None, reason="no etcd is on PATH")

NODES = ("node-1", "node-2", "node-3")


class Load:
    def __init__(self, servers, checkout, name):
        self.name = name
        self._log, self._stop = (servers.directory / f"{name}.{end}" for end in ("log", "stop"))
        program = CURRENT.root / "tests" / "release" / "load_program.py"
        self.process = checkout.start_python(self._log, program, servers.address, name, self._stop)

    def done(self):
        lines = self._log.read_text().splitlines()
        assert self.process.poll() in (None, 0) and all(map(str.isdigit, lines)), lines[-30:]
        return len(lines)

    def goes_on(self):
        target = self.done() + 10
        wait_until(lambda: self.done() >= target)

    def finish(self):
        self._stop.touch()
        self.process.wait(PATIENCE_SECONDS)
        return self.done()

    def close(self):
        self.process.kill()
        self.process.wait()


def metrics(status, name):
    families = text_string_to_metric_families(Metrics().render(status).decode())
    (family,) = (each for each in families if each.name == f"blizzard_{name}")
    return {tuple(sample.labels.values()): sample.value for sample in family.samples}


@pytest.mark.parametrize("count", [1, pytest.param(3, marks=needs_etcd)], ids=["single", "group"])
def test_a_loaded_cluster_is_upgraded_with_no_failed_call(tmp_path, count):
    masters, flags = [f"master-{number + 1}" for number in range(count)], ()
    with ExitStack() as stack:
        if count > 1:
            etcd = EtcdServer(tmp_path)
            stack.callback(etcd.kill)
            etcd.start()
            flags = "--etcd", etcd.url
        servers = stack.enter_context(closing(Servers(tmp_path, masters, flags)))
        servers.start(released(), *masters, *NODES)
        status = servers.wait_for(nodes=3, masters=count)
        loads = [
            stack.enter_context(closing(Load(servers, checkout, name)))
            for name, checkout in (("old", released()), ("new", CURRENT))
        ]
        ranked = servers.client.create_queue("ranked")

        def upgrade(name):
            servers.start(CURRENT, name)
            # Until then the status may still describe the process that was stopped.
            wait_until(lambda: "listening" in servers.log(name))
            for load in loads:
                load.goes_on()
            wait_until(lambda: servers.wait_for(nodes=3, masters=count)["safe"])

        def waits_for(*nodes):
            names = {f"node {servers.identity(node)['id']}" for node in nodes}
            wait_until(lambda: set(servers.client.status()["upgrade"]["waits_for"]) == names)
            return servers.client.status()

        leader = status["masters"][0]
        assert leader["release"] == FIRST_RELEASE
        assert status["upgrade"]["waits_for"] == [f"the master at {leader['address']}"]
        for load in loads:
            load.goes_on()
        for name in sorted(masters, key=lambda name: servers.masters[name] == leader["address"]):
            upgrade(name)
        upgrade("node-1")
        upgrade("node-2")

        wait_until(lambda: len(servers.client.status()["clients"]) == 2)
        status, last = waits_for("node-3"), servers.identity("node-3")["id"]
        assert [master["release"] for master in status["masters"]] == [RELEASE] * count
        assert [node["id"] for node in status["nodes"] if node["release"] != RELEASE] == [last]
        (old,) = (each for each in status["clients"] if each["release"] == FIRST_RELEASE)
        assert [name.rpartition(":")[2] for name in old["names"]] == [str(loads[0].process.pid)]
        assert metrics(status, "node_release")[last, FIRST_RELEASE] == 1
        assert metrics(status, "feature_waiting")[RANKING.name,] == 1
        assert metrics(status, "upgrade_waiting_servers") == {(): 1}
        shown = CURRENT.run("status", "--master", servers.address)
        assert f"waiting for the upgrade of: node {last}\n" in shown and RANKING.name in shown
        assert f"clients on release {FIRST_RELEASE}: 1, such as {old['names'][0]}\n" in shown
        with pytest.raises(blizzard.NotDone, match=RANKING.name):
            ranked.enqueue("too early", priority=1)

        upgrade("node-3")
        assert waits_for()["upgrade"] == {"version": 2, "features": [], "waits_for": []}
        ranked.enqueue("low")
        ranked.enqueue("high", priority=9)
        assert drain(ranked) == [b"high", b"low"]

        for load in loads:
            load.goes_on()
            done = load.finish()
            assert drain(servers.client.queue(f"{load.name}-in")) == []
            moved = drain(servers.client.queue(f"{load.name}-out"))
            assert list(map(int, moved)) == list(range(done))
        assert FIRST_RELEASE not in str(servers.client.status()["clients"])
