"""A group of masters that the release ran, and its record in etcd."""

import base64
import json
import re
import shutil
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import msgspec
import pytest

import blizzard
from blizzard.actors.master.failover.group_record import GroupRecord
from tests.harness.etcd import EtcdServer
from tests.harness.ports import free_port

from .compare import assert_kept
from .processes import CURRENT, PATIENCE_SECONDS, wait_until
from .stored import manifest, unpack
from .survey import survey_queues, survey_tracking

OLD = manifest("group")
NODES = ("node-1", "node-2", "node-3")


def test_the_record_is_read_and_written_as_it_was():
    record = msgspec.json.decode(OLD["record"], type=GroupRecord)
    assert_kept(json.loads(OLD["record"]), json.loads(msgspec.json.encode(record)))


@pytest.mark.skipif(shutil.which("etcd") is None, reason="no etcd is on PATH")
def test_the_group_elects_a_leader_and_survives_it(tmp_path):
    unpack("group", tmp_path)
    addresses = {name: f"tcp://127.0.0.1:{free_port()}" for name in OLD["masters"]}
    everyone = ",".join(addresses.values())
    # Masters dial the addresses in the record, and by now the old ports may be a stranger's.
    moved = {OLD["masters"][name]: address for name, address in addresses.items()}
    moved[json.loads(OLD["record"])["publisher"]] = f"tcp://127.0.0.1:{free_port()}"
    record = re.sub(r'tcp://[^"]+', lambda found: moved[found[0]], OLD["record"])

    with ExitStack() as stack:
        etcd = EtcdServer(tmp_path)
        stack.callback(etcd.kill)
        etcd.start()
        call_etcd(etcd, "put", value=record)

        def start(role, name, *flags):
            return stack.enter_context(CURRENT.running(role, "--dir", tmp_path / name, *flags))

        masters = {
            address: start("master", name, "--listen", address, "--etcd", etcd.url)
            for name, address in addresses.items()
        }
        for name in NODES:
            start("node", name, "--master", everyone)
        client = stack.enter_context(blizzard.Client(everyone, timeout=PATIENCE_SECONDS))
        leader = wait_until(lambda: leader_once_settled(client))

        assert_kept(OLD["queues"], survey_queues(client, OLD["queues"]))
        assert_kept(OLD["tracking"], survey_tracking(client, OLD["tracking"]))
        old = json.loads(record)
        new = json.loads(base64.b64decode(call_etcd(etcd, "range")["kvs"][0]["value"]))
        assert new["cluster"] == old["cluster"]
        assert new["epoch"] > old["epoch"]

        orders = client.queue("orders")
        orders.enqueue(b"order 3")
        masters[leader].terminate()
        masters[leader].wait()
        assert [each.body for each in orders.peek()] == [b"order 1", b"order 2", b"order 3"]


def leader_once_settled(client):
    status = client.status()
    in_sync = [master["address"] for master in status["masters"] if master["in_sync"]]
    up = [node for node in status["nodes"] if node["state"] == "up"]
    return (len(in_sync), len(up)) == (len(OLD["masters"]), len(NODES)) and in_sync[0]


def call_etcd(etcd, operation, **fields):
    fields["key"] = "/blizzard/blizzard/roll"
    body = {name: base64.b64encode(text.encode()).decode() for name, text in fields.items()}
    host = etcd.url.removeprefix("http://")
    with closing(HTTPConnection(host, timeout=PATIENCE_SECONDS)) as connection:
        connection.request("POST", f"/v3/kv/{operation}", json.dumps(body))
        reply = connection.getresponse()
        assert reply.status == 200
        return json.load(reply)
