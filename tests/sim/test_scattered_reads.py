"""Messages that leave out of order are read without the rest of their batches."""

from collections import Counter
from dataclasses import replace
from random import Random

import pytest

from blizzard.actors.client.core.calls import Draft, Write
from blizzard.actors.runtime.storage.log import segment_name
from blizzard.wire import batch as batch_codec
from blizzard.wire.batch import Options
from blizzard.wire.frames import encode_message
from blizzard.wire.messages import Fetch, FetchedParts, FetchMany, FetchParts
from tests.harness.simulator.stage import QUEUE, TUNING, staged

BATCHES, MESSAGES, SIZE, EARLY = 20, 500, 1024, 160


@pytest.fixture
def stage():
    # With a small cache, a few batches stand for more than a client could keep.
    tuning = replace(TUNING, segment_bytes=1 << 20, page_rows=128)
    with staged(tuning=tuning, sector_bytes=1 << 16, cache_bytes=1 << 20) as stage:
        stage.drain()
        yield stage


def enqueue(stage, delays):
    bodies = [(b"%d" % number).ljust(SIZE, b".") for number in range(len(delays))]
    for first in range(0, len(bodies), MESSAGES):
        options = [Options(delay=delay) for delay in delays[first : first + MESSAGES]]
        draft = Draft(QUEUE, bodies[first : first + MESSAGES], SIZE * MESSAGES, options)
        stage.finish(stage.begin(stage.admin, Write((draft,))))
    return bodies


def scatter(stage):
    """Returns the few bodies that are due, from all over the batches."""
    early = set(Random(0).sample(range(BATCHES * MESSAGES), EARLY))
    bodies = enqueue(stage, [0 if n in early else 3600 for n in range(BATCHES * MESSAGES)])
    return [bodies[number] for number in sorted(early)]


def watch(stage):
    """Counts from now on the messages of each kind, and the bytes that nodes send."""
    seen, nodes = Counter(), {node.name for node in stage.cluster.nodes}

    def on_send(sender, send):
        seen[type(send.message)] += 1
        if sender in nodes:
            seen["bytes"] += len(encode_message(send.message)) + len(send.payload)

    stage.cluster.network.on_send = on_send
    return seen


def consume(stage, messages, count, client=None):
    return [body for _ in range(messages // count) for body in stage.consume(count, client)]


@pytest.mark.parametrize("count", [1, 20])
def test_scattered_messages_soon_cost_under_20_times_their_size(stage, count):
    due = scatter(stage)
    assert consume(stage, 80, count) == due[:80]
    seen = watch(stage)
    assert consume(stage, 80, count) == due[80:]
    assert seen["bytes"] < 20 * 80 * SIZE


@pytest.mark.parametrize(("workers", "count"), [(1, 1), (4, 5), (2, MESSAGES)])
def test_draining_in_order_still_fetches_whole_batches(stage, workers, count):
    total = MESSAGES * (2 if count == 1 else 12)
    bodies = enqueue(stage, [0] * total)
    clients, seen = [stage.client() for _ in range(workers)], watch(stage)
    turns = range(total // count)
    assert [each for n in turns for each in stage.consume(count, clients[n % workers])] == bodies
    assert not seen[FetchParts]


@pytest.mark.parametrize(("size", "is_shared"), [(100, True), (8 * SIZE, False)])
def test_workers_that_take_turns_read_ahead_only_if_the_others_messages_are_small(
    stage, size, is_shared
):
    bodies = [(b"%d" % number).ljust(size, b".") for number in range(400)]
    for first in range(0, len(bodies), 10):
        draft = Draft(QUEUE, bodies[first : first + 10], 10 * size)
        stage.finish(stage.begin(stage.admin, Write((draft,))))
    # It forgets the bodies that it had at hand.
    stage.cluster.master.kill()
    stage.cluster.start()
    clients, seen = [stage.client() for _ in range(4)], watch(stage)
    assert [each for n in range(400) for each in stage.consume(1, clients[n % 4])] == bodies
    # Without reading ahead, each of the four fetches each of the forty batches by itself.
    assert (seen[Fetch] + seen[FetchMany] < 50) == is_shared
    assert bool(seen[FetchMany]) == is_shared


def test_batches_stored_without_a_table_are_served_whole(stage, monkeypatch):
    monkeypatch.setattr(batch_codec, "encode_in_pieces", lambda *_: None)
    due, seen = scatter(stage), watch(stage)
    assert stage.drain() == due
    assert seen[FetchParts] and seen[Fetch] + seen[FetchMany]


def test_damage_to_a_piece_is_never_delivered_and_is_repaired(stage):
    due = scatter(stage)
    node = stage.cluster.nodes[0]
    for _, copy in list(node.batch_store.index.items(0)):
        for offset in range(500, copy.length, 2 * SIZE):
            node.disk.flip_bit(segment_name(copy.segment), copy.offset + offset, 0)
    seen = watch(stage)
    assert stage.drain() == due
    assert seen[FetchParts]
    stage.until(lambda: node.batch_store.losses)
    stage.converge()


def test_a_lost_answer_costs_only_a_whole_fetch(stage):
    due, seen = scatter(stage), watch(stage)
    stage.lose(FetchedParts)
    assert stage.drain() == due
    assert seen[FetchedParts]
