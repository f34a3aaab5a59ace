"""The decoder and the demo as real processes, on a real cluster."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest

from examples.demo.orders import order_history
from examples.demo.replay import differences, replay

from .support import BLIZZARD, ROOT, record, run_blizzard, select_all, write_config


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)


def counts(client):
    [queue] = [queue for queue in client.status()["queues"] if queue["name"] == "orders"]
    return queue["ready"], queue["leased"]


def body(key, value="x"):
    return json.dumps(record(key, image={"v": {"S": value}}))


class Decoders:
    """Starts decoders that mirror the queue `orders` into one file."""

    def __init__(self, directory, master):
        self.database = directory / "table.sqlite"
        self.log = directory / "decoder.log"
        self.started = []
        settings = {"streamType": "blizzard", "stream.blizzard.topic.name": "orders"}
        config = write_config(directory / "config.json", settings)
        self.arguments = ["decoder", "--config", config, "--sqlite", self.database]
        self.arguments += ["--master", master]

    def start(self):
        with self.log.open("w") as log:
            self.started.append(subprocess.Popen(BLIZZARD + self.arguments, stderr=log, cwd=ROOT))
        wait_until(lambda: "decoder started" in self.log.read_text())
        return self.started[-1]

    def drain(self):
        return run_blizzard(*self.arguments, "--until-idle")

    def values(self):
        return {row["id"]: row["v"] for row in select_all(self.database, "orders")}


@pytest.fixture
def decoders(tmp_path, cluster):
    decoders = Decoders(tmp_path, cluster.address)
    yield decoders
    for process in decoders.started:
        process.kill()
        process.wait()


def test_100_000_changes_to_5_000_keys_match_a_replay(client, decoders):
    queue = client.create_queue("orders", tolerate=1)
    decoder = decoders.start()
    records = list(order_history(100_000, 5_000))
    queue.enqueue_many(records)
    expected = replay(map(json.loads, records))
    wait_until(lambda: decoder.poll() is not None or counts(client) == (0, 0))
    assert 4_000 < len(expected) < 5_000
    assert differences(expected, decoders.database, "orders") == []


def test_decoder_outwaits_a_missing_queue_and_master_and_exits_on_sigterm(
    cluster, client, decoders
):
    decoder = decoders.start()
    wait_until(lambda: "waiting for the queue" in decoders.log.read_text())
    queue = client.create_queue("orders")
    queue.enqueue(body("a"))
    wait_until(lambda: counts(client) == (0, 0))
    assert decoders.values() == {"a": "x"}

    cluster._processes.kill("master")
    wait_until(lambda: decoders.log.read_text().count("waiting for the queue") >= 2)
    cluster._processes.start("master")
    queue.enqueue(body("b"))
    wait_until(lambda: decoders.values() == {"a": "x", "b": "x"})

    decoder.send_signal(signal.SIGTERM)
    assert decoder.wait(timeout=30) == 0
    assert counts(client) == (0, 0)


def test_records_unwritten_at_a_kill_are_applied_before_later_ones(client, decoders):
    queue = client.create_queue("orders")
    decoder = decoders.start()
    with closing(sqlite3.connect(decoders.database)) as blocker:
        blocker.execute("begin immediate")
        queue.enqueue(f"[{body('a', 'first')}, {body('b', 'first')}]")
        wait_until(lambda: counts(client) == (0, 1))
        # With no time or sequence number, only the queue's order says that this one stands.
        queue.enqueue(body("a", "second"))
        decoder.kill()
        decoder.wait()
    result = decoders.drain()
    assert result.returncode == 0, result.stderr
    assert decoders.values() == {"a": "second", "b": "first"}
    assert counts(client) == (0, 0)


def test_malformed_record_stops_the_decoder_and_stays_first_in_the_queue(client, decoders):
    queue = client.create_queue("orders")
    event = json.dumps({"Records": [record(key, image={"v": {"S": "x"}}) for key in "ab"]})
    ids = queue.enqueue_many([event, json.dumps(record(image={"n": {"N": "ten"}})), body("c")])
    result = decoders.drain()
    assert result.returncode == 1
    assert f"message {ids[1]} of queue orders: attribute 'n'" in result.stderr
    assert "Traceback" not in result.stderr
    assert decoders.values() == {"a": "x", "b": "x"}
    assert [message.id for message in queue.dequeue_many(10)] == ids[1:]


def test_unsupported_stream_type_is_refused_by_name(tmp_path):
    config = write_config(tmp_path / "config.json", {"streamType": "pulsar"})
    result = run_blizzard("decoder", "--config", config, "--sqlite", tmp_path / "table.sqlite")
    assert result.returncode == 1
    assert '"pulsar" is not supported' in result.stderr


def test_demo_mirrors_the_files_it_is_given(tmp_path):
    source = tmp_path / "event.json"
    records = [record(key, image={"v": {"S": f"[{key}]"}}) for key in "abc"]
    source.write_text(json.dumps({"Records": [*records, record("b", "REMOVE")]}, indent=2))
    result = subprocess.run(
        [sys.executable, "-m", "examples.demo", source],
        capture_output=True,
        text=True,
        cwd=ROOT,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        timeout=120,
    )
    assert result.returncode == 0, result.stderr
    assert "Killed node-1" in result.stdout
    assert "[c]" in result.stdout
    [database] = tmp_path.glob("*/table.sqlite")
    assert [row["id"] for row in select_all(database, "changes")] == ["a", "c"]
