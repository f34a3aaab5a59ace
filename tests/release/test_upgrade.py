"""Today's servers and clients beside released ones: what is new waits until all can use it."""

import asyncio
import itertools
import shutil
from contextlib import closing

import pytest

import blizzard
from tests.harness.etcd import EtcdServer
from tests.harness.processes import drain, is_in_log

from .processes import CURRENT, wait_until
from .released import needs_release, released
from .servers import Servers

pytestmark = needs_release

_numbers = itertools.count()


@pytest.fixture
def servers(tmp_path):
    with closing(Servers(tmp_path)) as servers:
        yield servers


def passes_through(servers, master, queue, sent):
    """Enqueue one more small message, and tell whether that master saw its body."""
    sent.append(b"small message %d." % next(_numbers))
    queue.enqueue(sent[-1])
    return is_in_log(servers.directory / master, sent[-1])


def upgrade_warnings(servers):
    return [each for each in servers.client.status()["warnings"] if "upgrade Blizzard" in each]


def files_of(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


def test_todays_clients_fall_back_on_released_servers(servers, caplog):
    async def ack_together():
        async with blizzard.AsyncClient(servers.address) as client:
            own = client.queue("q")
            await asyncio.gather(*map(own.enqueue, sent))
            messages = await own.dequeue_many(len(sent))
            assert await client.revoke(messages[5].id)
            return await asyncio.gather(*(each.ack() for each in messages), return_exceptions=True)

    servers.start(released(), "master", "node-1", "node-2")
    queue, target = servers.client.create_queue("q"), servers.client.create_queue("target")
    for if_exists, attempts in (("keep", 10), ("update", 7)):
        servers.client.create_queue("target", if_exists=if_exists, max_attempts=7)
        assert target.stats()["max_attempts"] == attempts
    sent = []
    for _ in range(20):
        assert not passes_through(servers, "master", queue, sent)
    for number, message in enumerate(queue.consume(idle=0, prefetch=5, confirm=False)):
        message.ack(then=[(target, message.body)] if number % 2 else [])
    assert queue.stats()["done"] == len(sent)
    assert drain(target) == sent[1::2]

    errors = asyncio.run(ack_together())
    assert {n: type(each) for n, each in enumerate(errors) if each} == {5: blizzard.LeaseLost}
    assert not caplog.records
    for name in ("master", "node-1", "node-2"):
        assert "dropped" not in servers.log(name)


def test_queues_are_listed_by_a_master_that_knows_no_pages(servers):
    servers.start(released(), "master")
    for name in ("b2", "a", "b1"):
        servers.client.create_queue(name)
    for _ in range(2):
        assert servers.client.queues() == ["a", "b1", "b2"]
        assert servers.client.queues("b") == ["b1", "b2"]
        status = servers.client.status()
        assert [queue["name"] for queue in status["queues"]] == ["a", "b1", "b2"]
        assert "next" not in status
        servers.start(CURRENT, "master")


def test_a_cluster_moves_on_once_its_last_node_is_upgraded_and_never_back(servers):
    servers.start(released(), "master", "node-1", "node-2")
    queue, sent = servers.client.create_queue("q"), []
    assert not passes_through(servers, "master", queue, sent)

    servers.start(CURRENT, "master", "node-1")
    servers.wait_for(nodes=2)
    behind = servers.identity("node-2")["id"]
    wait_until(lambda: ["node " + behind in each for each in upgrade_warnings(servers)] == [True])
    assert not passes_through(servers, "master", queue, sent)
    assert servers.identity("master")["format"] == 1

    # Until the cluster has moved on, there is a way back.
    servers.start(released(), "master")
    assert not passes_through(servers, "master", queue, sent)

    servers.start(CURRENT, "master", "node-2")
    wait_until(lambda: passes_through(servers, "master", queue, sent))
    assert upgrade_warnings(servers) == []
    assert servers.identity("master")["format"] == 2

    servers.start(released(), "node-2", "node-3")
    for name in ("node-2", "node-3"):
        assert "this node supports only 1; upgrade Blizzard" in servers.refusal(name)

    servers.stop("master")
    before = files_of(servers.directory / "master")
    servers.start(released(), "master")
    refusal = servers.refusal("master")
    assert "format version 2" in refusal and "upgrade Blizzard" in refusal
    assert files_of(servers.directory / "master") == before

    servers.start(CURRENT, "master", "node-2")
    assert drain(queue) == sent


@pytest.mark.skipif(shutil.which("etcd") is None, reason="no etcd is on PATH")
def test_a_group_waits_for_a_released_standby_and_later_refuses_one(tmp_path, request):
    etcd = EtcdServer(tmp_path)
    request.addfinalizer(etcd.kill)
    etcd.start()
    servers = Servers(tmp_path, ("master-1", "master-2", "master-3"), ("--etcd", etcd.url))
    request.addfinalizer(servers.close)
    servers.start(CURRENT, "master-1")
    servers.wait_for(nodes=0)
    servers.start(released(), "master-2")
    servers.wait_for(nodes=0, masters=2)
    servers.start(CURRENT, "node-1", "node-2")
    servers.wait_for(nodes=2, masters=2)

    queue, sent = servers.client.create_queue("q"), []
    assert not passes_through(servers, "master-1", queue, sent)
    (warning,) = upgrade_warnings(servers)
    assert f"the master at {servers.masters['master-2']}" in warning

    servers.start(CURRENT, "master-2")
    wait_until(lambda: passes_through(servers, "master-2", queue, sent))
    assert servers.identity("master-2")["format"] == 2

    servers.start(released(), "master-3")
    wait_until(lambda: "this master supports only 1; upgrade Blizzard" in servers.log("master-3"))
    servers.wait_for(nodes=2, masters=2)
    servers.stop("master-1")
    assert drain(queue) == sent
    assert not is_in_log(tmp_path / "master-3", sent[-1])
