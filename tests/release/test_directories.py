"""Today's servers on directories that the release wrote, with every record type and state."""

import json

import pytest

import blizzard

from .compare import assert_kept
from .gateway_calls import Gateway, arn
from .processes import CURRENT, PATIENCE_SECONDS, wait_until
from .stored import manifest, unpack
from .survey import ALL, describe_message, survey_queues, survey_sqs, survey_tracking

OLD = manifest("cluster")


@pytest.mark.parametrize("fixture", ["cluster-log", "cluster-checkpoint"])
def test_everything_is_found_and_work_goes_on(fixture, tmp_path):
    unpack(fixture, tmp_path)
    names = list(OLD["deliveries"])
    # Half of the queues are emptied before the restart, and half after it.
    emptied, kept = names[: len(names) // 2], names[len(names) // 2 :]

    with CURRENT.up(tmp_path) as (address, url), blizzard.Client(address) as client:
        gateway = Gateway(url)
        check_members(client)
        assert_kept(OLD["queues"], survey_queues(client, OLD["queues"]))
        assert_kept(OLD["tracking"], survey_tracking(client, OLD["tracking"]))
        check_sqs(gateway)
        check_dedup_ids(client)
        check_deliveries(client, emptied)
        added = {name: client.create_queue(name).enqueue(name) for name in ("ended", "new")}
        assert OLD["tracking"].keys().isdisjoint(added.values())
        check_orphan_returns(client)
        check_move_goes_on(client, gateway)
        check_no_copy_was_lost(client, tmp_path)

    with blizzard.LocalCluster(tmp_path, 2) as cluster, blizzard.Client(cluster.address) as client:
        check_dedup_ids(client)
        for name, id in added.items():
            message = client.queue(name).dequeue(wait=PATIENCE_SECONDS)
            assert (message.id, message.body) == (id, name.encode())
        check_deliveries(client, kept)
        for name in emptied:
            assert {client.track(id).state for id in OLD["deliveries"][name]} <= {"done"}
        check_receipts(client)
        client.queue("paused").resume()
        assert client.queue("paused").dequeue(wait=PATIENCE_SECONDS).body == b"waits for resume"
        check_no_copy_was_lost(client, tmp_path)


def test_a_master_can_be_recovered_from_the_nodes(tmp_path):
    unpack("cluster-checkpoint", tmp_path)
    (tmp_path / "master").rename(tmp_path / "lost")
    CURRENT.run("recover", "--dir", tmp_path / "master", tmp_path / "node-1", tmp_path / "node-2")
    with blizzard.LocalCluster(tmp_path, 2) as cluster, blizzard.Client(cluster.address) as client:
        for name in ("salvaged", "long"):
            found = map(describe_message, client.queue(name).peek(ALL))
            old = OLD["queues"][name]["messages"]
            assert [each | {"id": ""} for each in found] == [each | {"id": ""} for each in old]


def check_members(client):
    status = client.status()
    assert status["masters"][0]["id"] == OLD["master"]
    assert sorted(node["id"] for node in status["nodes"]) == OLD["nodes"]
    move = OLD["running move"]
    busy = {OLD["orphan"]["queue"], move["source"], move["target"], move["user"]}
    still = {name for name in OLD["queues"] if not name.endswith(".dead")}
    assert {queue["name"] for queue in status["queues"]} == still | busy


def check_sqs(gateway):
    assert_kept(OLD["sqs"], survey_sqs(gateway, OLD["sqs"]))
    # Its attempt id brings the same messages again, under the same receipt handles.
    receive = OLD["sqs receive"]
    assert_kept(receive["answer"], gateway.sqs("ReceiveMessage", **receive["request"]))


def check_dedup_ids(client):
    for name, dedup_id, id in OLD["dedup ids"]:
        assert client.queue(name).track(dedup_id).id == id
        assert client.queue(name).enqueue(b"a repeat", dedup_id=dedup_id) == id


def check_deliveries(client, names):
    for name in names:
        queue = client.queue(name)
        waiting = {each["id"]: each for each in OLD["queues"][name]["messages"]}
        for id in OLD["deliveries"][name]:
            message = queue.dequeue(wait=PATIENCE_SECONDS)
            expected = waiting[id] | {"attempts": waiting[id]["attempts"] + 1}
            assert describe_message(message) == expected
            message.ack()
        assert queue.dequeue() is None


def check_receipts(client):
    for receipt, old in OLD["receipts"].items():
        message = client.message(receipt)
        assert describe_message(message) == old
        message.ack()
        assert client.track(message.id).state == "done"
    assert client.queue("held").dequeue(wait=PATIENCE_SECONDS).body == b"behind a held key"
    assert client.queue("window").dequeue(wait=PATIENCE_SECONDS).body == b"outside the window"


def check_orphan_returns(client):
    """Its lease was bound to a connection, which the new master never hears from."""
    old = OLD["orphan"]
    message = client.queue(old["queue"]).dequeue(wait=PATIENCE_SECONDS)
    assert (message.id, message.attempts) == (old["id"], old["attempts"] + 1)
    assert "died" in message.error


def check_move_goes_on(client, gateway):
    move = OLD["running move"]
    source, target = client.queue(move["source"]), client.queue(move["target"])
    moved = target.stats()["ready"]
    wait_until(lambda: target.stats()["ready"] > moved)
    [task] = gateway.sqs("ListMessageMoveTasks", SourceArn=arn(source.name))["Results"]
    gateway.sqs("CancelMessageMoveTask", TaskHandle=task["TaskHandle"])
    bodies = [message.body for message in target.peek(ALL) + source.peek(ALL)]
    assert bodies == [b"%d" % number for number in range(move["count"])]


def check_no_copy_was_lost(client, directory):
    """A node that cannot read its files mends them, and only these signs would show it."""
    status = client.status()
    assert (status["safe"], status["warnings"]) == (True, [])
    assert status["repair"]["bytes_copied"] == 0
    lines = [line for log in directory.glob("*.log") for line in log.read_text().splitlines()]
    events = [json.loads(line) for line in lines if line.startswith("{")]
    assert events
    assert [event for event in events if event["level"] == "error"] == []
