"""The decoder and the demo as real processes, reading a queue on a real cluster."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from examples.demo.orders import order_history
from examples.demo.replay import differences, replay
from tests.harness.processes import ROOT, wait_until

from .running import body, consume, terminate, tied_history
from .samples import record, select_all

BAD = json.dumps(record(image={"n": {"N": "ten"}}), separators=(",", ":"))


def counts(queue):
    stats = queue.stats()
    return stats["ready"] + stats["delayed"], stats["leased"]


@pytest.fixture
def source(decoders, shared_cluster, queue):
    decoders.configure("blizzard", queue.name)
    decoders.options = ["--master", shared_cluster.address]
    return queue


@pytest.fixture
def target(decoders, shared_client, queue_name):
    target = shared_client.create_queue(f"{queue_name}-rows")
    decoders.sink = ["--to-queue", target.name]
    return target


def test_changes_shared_by_two_decoders_match_a_replay(source, decoders):
    decoders.configure("blizzard", source.name, **{"realtime.segment.flush.threshold.rows": "500"})
    both = [decoders.start(), decoders.start()]
    records = list(order_history(20_000, 1_000))
    source.enqueue_many(records)
    expected = replay(map(json.loads, records))
    wait_until(lambda: any(each.poll() for each in both) or counts(source) == (0, 0))
    assert 800 < len(expected) < 1_000
    assert differences(expected, decoders.database, "mirror") == []
    for each in both:
        terminate(each)
        assert "lag_messages" in each.log()


def test_decoder_outwaits_a_missing_queue_and_master_and_exits_on_sigterm(
    cluster, client, decoders
):
    decoders.configure("blizzard", "orders")
    decoders.options = ["--master", cluster.address]
    decoder = decoders.start(until="waiting for the queue")
    queue = client.create_queue("orders")
    queue.enqueue(body("a"))
    wait_until(lambda: counts(queue) == (0, 0))
    assert decoders.values() == {"a": "x"}

    cluster._processes.kill("master")
    wait_until(lambda: decoder.log().count("waiting for the queue") >= 2)
    cluster._processes.start("master")
    queue.enqueue(body("b"))
    wait_until(lambda: decoders.values() == {"a": "x", "b": "x"})

    cluster._processes.kill("master")
    terminate(decoder)


def test_records_unwritten_at_a_kill_are_applied_before_later_ones(source, decoders):
    decoder = decoders.start()
    with closing(sqlite3.connect(decoders.database)) as blocker:
        blocker.execute("begin immediate")
        source.enqueue(f"[{body('a', 'first')}, {body('b', 'first')}]")
        wait_until(lambda: counts(source) == (0, 1))
        # With no time or sequence number, only the queue's order says that this one stands.
        source.enqueue(body("a", "second"))
        decoder.kill()
        decoder.wait()
    decoders.drain()
    assert decoders.values() == {"a": "second", "b": "first"}
    assert counts(source) == (0, 0)


def test_a_decoder_joins_a_consumer_that_is_seen_to_work(source, decoders):
    source.enqueue_many([body(f"k{number}") for number in range(5_000)] + [body("last")])
    held = source.dequeue_many(5_000)
    decoder = decoders.start(until="waiting for messages")
    wait_until(lambda: held.pop().ack() or "sharing the queue" in decoder.log())
    wait_until(lambda: "last" in decoders.values())


def test_bad_records_go_to_the_dead_queue_and_their_neighbours_do_not(
    source, shared_client, decoders
):
    ids = source.enqueue_many([BAD, f"[{body('b')}, {BAD}, {body('c')}]", b"\xff", body("d")])
    assert '"rejected": 3' in decoders.drain().stderr
    assert decoders.values() == {"b": "x", "c": "x", "d": "x"}
    whole, binary, part = shared_client.queue(f"{source.name}.dead").peek()
    assert (whole.id, binary.body, part.body) == (ids[0], b"\xff", BAD.encode())
    assert "attribute 'n'" in whole.error
    assert part.headers["error"].startswith("record 2: attribute 'n'")
    assert part.headers["message"] == ids[1]


def test_an_input_that_loses_to_later_changes_is_counted_and_reported(source, decoders):
    export = '{"Item": {"id": {"S": "a"}, "v": {"S": "exported"}}}'
    source.enqueue(f"{body('a')} {export}")
    log = decoders.drain().stderr
    assert '"outdated": 1' in log and "changed nothing" not in log
    source.enqueue_many([export] * 2)
    log = decoders.drain().stderr
    assert '"outdated": 2' in log and "changed nothing" in log


def test_a_failing_sink_costs_the_messages_no_attempts(source, decoders):
    output = decoders.directory / "out" / "rows.jsonl"
    output.parent.mkdir()
    decoders.sink = ["--jsonl", output]
    decoder = decoders.start()
    output.unlink()
    output.parent.rmdir()
    source.enqueue(body("a"))
    assert decoder.wait(timeout=60) == 1
    assert f"cannot write {output}" in decoder.log()
    assert source.dequeue().attempts == 1


def test_rows_reach_a_queue_exactly_once_and_in_order_despite_a_kill(source, target, decoders):
    decoders.configure("blizzard", source.name, **{"realtime.segment.flush.threshold.rows": "10"})
    messages, _ = tied_history(300, keys=300)
    decoders.kill_at_random([lambda: source.enqueue_many(text for _, text in messages)])
    decoders.drain()
    rows = target.peek(1_000)
    sent = [json.loads(text)["dynamodb"].get("NewImage") for _, text in messages]
    assert [json.loads(row.body).get("v") for row in rows] == [x and x["v"]["S"] for x in sent]
    assert len({(row.key, json.loads(row.body)["id"]) for row in rows}) == len(dict(messages))
    assert len({row.key for row in rows}) == len(dict(messages))


def test_more_rows_than_one_ack_carries_are_split_or_set_aside(source, target, decoders):
    def event(count):
        return f"[{','.join(body(f'k{number}') for number in range(count))}]"

    source.enqueue_many([event(6_000), event(6_000), event(10_001), body("k" * 2_000)])
    decoders.drain()
    assert (target.stats()["enqueued"], source.stats()["dead"]) == (12_001, 1)


def test_rows_are_published_once_to_each_subscriber_that_wants_them(
    source, shared_client, decoders
):
    decoders.sink = ["--publish", source.name]
    source.enqueue(body("early"))
    decoder = decoders.start(until="waiting for")
    topic = shared_client.create_topic(source.name, retention=600)
    wait_until(lambda: topic.stats()["published"] == 1)
    terminate(decoder)
    *all_rows, deletions = (shared_client.create_queue(f"{source.name}-{n}") for n in range(6))
    for queue in all_rows:
        topic.subscribe(queue)
    topic.subscribe(deletions, where={"_deleted": [True]}, scope="body")
    # The first two messages are too much for one step together, and the third is alone.
    keys = [f"k{number}" for number in range(4_200)]
    events = [keys[:2_100], keys[2_100:], keys]
    source.enqueue_many(
        [*("".join(map(body, each)) for each in events), json.dumps(record("k0", "REMOVE"))]
    )
    decoders.drain()
    assert [queue.stats()["enqueued"] for queue in all_rows] == [4_201] * 5
    assert [row.key for row in deletions.peek()] == ['{"id":"k0"}']
    assert source.stats()["dead"] == 1


def test_rows_pass_through_a_queue_that_is_smaller_than_a_flush(source, target, decoders):
    target.configure(max_bytes=500)
    keys = [f"k{number}" for number in range(20)]
    source.enqueue_many(map(body, keys))
    decoders.start()
    assert [json.loads(row)["id"] for row in consume(target, len(keys))] == keys


@pytest.mark.parametrize("message", [body("a"), '{"Item": {"id": {"S": "a"}}}'])
def test_a_mistyped_key_stops_the_decoder_and_rejects_nothing(source, target, decoders, message):
    source.enqueue(message)
    decoders.options += ["--key", "typo"]
    for sink in (decoders.sink, ["--sqlite", decoders.database]):
        decoders.sink = sink
        result = decoders.run()
        assert result.returncode == 1 and "--key" in result.stderr
        assert (counts(source), source.stats()["dead"]) == ((1, 0), 0)


def test_a_stray_key_is_only_a_bad_record_once_the_key_has_fitted(source, decoders):
    stray = json.dumps(record(Keys={"sku": {"S": "a"}}))
    decoders.options += ["--key", "id"]
    # The last run has only the stray, but its table has a key by then.
    runs = [(["--jsonl", "-"], [body("a")]), (decoders.sink, [body("a")]), (decoders.sink, [])]
    for sink, good in runs:
        decoders.sink = sink
        source.enqueue_many([*good, stray, '{"Item": {"sku": {"S": "a"}}}'])
        assert '"rejected": 2' in decoders.drain().stderr


@pytest.mark.parametrize(
    ("stream_type", "sink", "complaint"),
    [
        ("pulsar", ["--jsonl", "-"], '"pulsar" is not supported'),
        ("blizzard", [], "exactly one of"),
        ("blizzard", ["--to-queue", "orders"], "names the queue that is read"),
        ("blizzard", ["--to-topic", "rows"], "needs --to-brokers"),
        ("blizzard", ["--sqlite", "postgresql://127.0.0.1/shop"], "--postgres"),
        ("blizzard", ["--jsonl", "-", "--snapshot"], '"streamType" is "dynamodb"'),
    ],
)
def test_what_cannot_work_is_refused_by_name(
    decoders, shared_cluster, stream_type, sink, complaint
):
    decoders.configure(stream_type, "orders")
    decoders.sink = [*sink, "--master", shared_cluster.address]
    result = decoders.run()
    assert result.returncode != 0
    assert complaint in result.stderr
    assert "Traceback" not in result.stderr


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
