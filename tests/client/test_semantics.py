"""Order, retries, options and tracking through the Python API, against real processes."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

import blizzard
from blizzard import Item
from tests.harness.processes import drain, wait_until


def bodies(messages):
    return [each.body for each in messages]


@pytest.fixture
def make(shared_client, queue_name):
    return lambda suffix="", **settings: shared_client.create_queue(queue_name + suffix, **settings)


def test_a_blocked_key_delays_only_itself_however_long_its_line(queue):
    queue.enqueue_many(Item(b"busy", key="busy", dedup_id=str(n)) for n in range(5000))
    queue.enqueue(b"other", key="other")
    first = queue.dequeue()
    assert bodies(queue.dequeue_many(10)) == [b"other"]
    assert queue.stats()["blocked_by"] == first.id
    first.ack()
    assert [each.key for each in queue.dequeue_many(10)] == ["busy"]


def test_a_window_of_one_is_strict_fifo(make):
    queue = make(window=1)
    first, _ = queue.enqueue_many([b"a", b"b"])
    held = queue.dequeue_many(2)
    assert (bodies(held), queue.dequeue(), queue.stats()["blocked_by"]) == ([b"a"], None, first)
    held[0].ack()
    assert queue.dequeue().body == b"b"


def test_a_delayed_message_waits_on_the_server_with_no_lease(shared_client, queue):
    far = queue.enqueue(b"far", delay=3600)
    queue.enqueue(b"near", delay=0.05)
    assert queue.dequeue(wait=30).body == b"near"
    assert queue.dequeue() is None
    tracking = shared_client.track(far)
    assert (tracking.state, tracking.attempts, queue.stats()["delayed"]) == ("delayed", 0, 1)
    assert tracking.ready_at == pytest.approx(tracking.enqueued_at + 3600)


def test_an_expired_message_is_never_handed_out(shared_client, queue):
    sent = queue.enqueue(b"stale", ttl=0.01)
    wait_until(lambda: shared_client.track(sent).state == "expired")
    assert queue.dequeue() is None


def test_options_come_back_with_their_own_message(queue):
    headers = {"text": "é", "data": b"\xff"}
    queue.enqueue_many([b"plain", Item("rich", key="k", headers=headers), b"plain too"])
    assert [(each.key, each.headers) for each in queue.dequeue_many(3)] == [
        (None, {}),
        ("k", headers),
        (None, {}),
    ]


def test_a_repeated_dedup_id_gives_the_first_id_even_after_it_is_done(queue):
    first, other, again = queue.enqueue_many(Item(name, dedup_id=name) for name in "aba")
    assert first == again != other
    assert drain(queue) == [b"a", b"b"]
    assert queue.enqueue(b"later", dedup_id="a") == first
    assert (queue.dequeue(), queue.track(dedup_id="a").state) == (None, "done")


def test_failures_back_off_then_dead_letter_with_the_reason_and_redrive(shared_client, make):
    queue = make(max_attempts=2, backoff=(0.05, 1))
    sent = queue.enqueue(b"poison", key="k")
    for attempt in (1, 2):
        with pytest.raises(ValueError), queue.dequeue(wait=30) as message:
            raise ValueError(f"try {message.attempts}")
        assert shared_client.track(sent).error == f"ValueError: try {attempt}"
    assert (shared_client.track(sent).state, queue.stats()["dead"]) == ("dead", 1)
    (letter,) = shared_client.queue(f"{queue.name}.dead").peek()
    assert (letter.id, letter.key, letter.error) == (sent, "k", "ValueError: try 2")
    queue.enqueue(b"newer")
    assert queue.redrive() == 1
    assert [(each.body, each.attempts) for each in queue.dequeue_many(9)] == [
        (b"newer", 1),
        (b"poison", 1),
    ]


def test_redrive_moves_all_that_dead_counts(shared_client, queue):
    chosen = shared_client.create_queue(f"{queue.name}-failed")
    queue.configure(dead_queue=chosen.name)
    queue.enqueue(b"chosen")
    queue.dequeue().reject("no")
    shared_client.queue(f"{queue.name}.dead").enqueue(b"twin")
    assert (queue.stats()["dead"], queue.redrive(), queue.stats()["dead"]) == (2, 2, 0)
    assert drain(queue) == [b"chosen", b"twin"]


def test_track_tells_every_state_apart_and_refuses_an_id_never_sent(shared_client, queue):
    ids = queue.enqueue_many([b"done", b"rejected", b"leased", b"cancelled", b"ready"])
    done, rejected, _ = queue.dequeue_many(3, lease=600)
    done.ack()
    rejected.reject("no such customer")
    assert [shared_client.cancel(ids[2]), shared_client.cancel(ids[3])] == [False, True]
    states = [shared_client.track(each).state for each in ids]
    assert states == ["done", "dead", "leased", "cancelled", "ready"]
    leased = shared_client.track(ids[2])
    assert leased.holder and leased.leased_until == pytest.approx(leased.leased_at + 600)
    assert set(leased.nodes) < {node["id"] for node in shared_client.status()["nodes"]}
    for never_sent in (ids[-1] + "0", "99999999-0", "order 17"):
        with pytest.raises(blizzard.MessageNotFound):
            shared_client.track(never_sent)


def test_history_ends_and_the_error_says_so(shared_client, make):
    queue = make(history=0)
    sent = queue.enqueue(b"a")
    drain(queue)
    with pytest.raises(blizzard.MessageNotFound, match="history"):
        shared_client.track(sent)


def test_a_receipt_outlives_its_client_and_works_in_another(shared_cluster, shared_client, queue):
    queue.enqueue_many([b"a", b"b"])
    with blizzard.Client(shared_cluster.address) as other:
        receipt = other.queue(queue.name).dequeue_many(2, lease=600)[1].receipt
    message = shared_client.message(receipt)
    assert (message.body, queue.dequeue()) == (b"b", None)
    message.ack()
    with pytest.raises(blizzard.LeaseLost):
        shared_client.message(receipt)


def test_extend_moves_the_deadline_of_one_message(shared_client, queue):
    queue.enqueue_many([b"a", b"b"])
    a, b = queue.dequeue_many(2, lease=600)
    a.extend(0.01)
    assert queue.dequeue(wait=30).body == b"a"
    with pytest.raises(blizzard.LeaseLost):
        a.ack()
    b.ack()


def test_max_hold_and_revoke_take_a_message_from_a_living_holder(shared_client, make):
    queue = make(max_hold=0.05)
    sent = queue.enqueue(b"a")
    hung = queue.dequeue()
    wait_until(lambda: shared_client.track(sent).state == "ready")
    queue.configure(max_hold=None)
    second = queue.dequeue()
    assert shared_client.revoke(sent) and not shared_client.revoke(sent)
    for message in (hung, second):
        with pytest.raises(blizzard.LeaseLost):
            message.ack()


def test_one_revoked_message_does_not_strand_the_rest_of_a_prefetch(shared_client, queue):
    ids = queue.enqueue_many([b"a", b"b", b"c"])
    consumer = queue.consume(prefetch=2)
    next(consumer).ack()
    shared_client.revoke(ids[1])
    retaken = queue.dequeue()
    consumer.close()
    assert [(each.body, each.attempts) for each in queue.dequeue_many(9)] == [(b"c", 1)]
    retaken.ack()


def test_then_happens_with_the_ack_or_not_at_all(make):
    source, results, small = make(), make("-results"), make("-small", max_bytes=1)
    source.enqueue(b"task")
    message = source.dequeue()
    with pytest.raises(blizzard.QueueFull):
        message.ack(then=[(results, b"one"), (small, b"too big")])
    message.ack(then=[(results, b"one"), (results.name, Item(b"two", key="k"))])
    with pytest.raises(blizzard.LeaseLost):
        message.ack(then=[(results, b"again")])
    assert (drain(results), source.join(0)) == ([b"one", b"two"], True)


def test_max_bytes_refuses_until_the_queue_drains(make):
    queue = make(max_bytes=10)
    first = queue.enqueue(b"0123456789", dedup_id="a")
    with pytest.raises(blizzard.QueueFull, match="max_bytes of 10"):
        queue.enqueue(b"x")
    assert queue.enqueue(b"0123456789", dedup_id="a") == first
    drain(queue)
    queue.enqueue(b"x")


def test_the_first_queue_with_a_message_wins(shared_client, make):
    urgent, normal = make("-urgent"), make()
    normal.enqueue(b"normal")
    urgent.enqueue(b"urgent")
    taken = [shared_client.dequeue([urgent, normal.name]) for _ in range(2)]
    assert [(each.queue, each.body) for each in taken] == [
        (urgent.name, b"urgent"),
        (normal.name, b"normal"),
    ]


def test_pause_peek_purge_and_join(queue):
    queue.enqueue_many(Item(b"%d" % n, key=str(n)) for n in range(2500))
    held = queue.dequeue()
    queue.pause()
    assert (queue.dequeue(), bodies(queue.peek(2)), queue.join(0.01)) == (None, [b"0", b"1"], False)
    queue.resume()
    assert queue.dequeue().body == b"1"
    assert (queue.purge(), queue.join(30), queue.stats()["bytes"]) == (2500, True, 0)
    with pytest.raises(blizzard.LeaseLost):
        held.ack()


def test_a_deleted_queue_ends_its_waits_and_its_name_starts_afresh(shared_client, make):
    queue = make()
    old = queue.enqueue(b"old", delay=3600)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(queue.dequeue, 30)
        wait_until(lambda: queue.stats()["waiting_consumers"])
        queue.delete()
        assert isinstance(waiting.exception(), blizzard.QueueNotFound)
    assert make().enqueue(b"new") != old
    assert (drain(queue), queue.stats()["delayed"]) == ([b"new"], 0)
    with pytest.raises(blizzard.MessageNotFound):
        shared_client.track(old)


def test_the_asyncio_client_has_the_same_calls(shared_cluster, queue_name):
    for blocking, awaited in [
        (blizzard.Client, blizzard.AsyncClient),
        (blizzard.Queue, blizzard.AsyncQueue),
        (blizzard.Message, blizzard.AsyncMessage),
    ]:
        names = [{name for name in dir(kind) if name[0] != "_"} for kind in (blocking, awaited)]
        assert names[0] == names[1]

    async def scenario():
        async with blizzard.AsyncClient(shared_cluster.address) as client:
            queue = await client.create_queue(queue_name)
            sent = await queue.enqueue(b"a", key="k", dedup_id="d")
            held = await client.message((await client.dequeue([queue], lease=60)).receipt)
            await held.extend(60)
            await held.reject("no")
            assert (await queue.redrive(), bodies(await queue.peek())) == (1, [b"a"])
            await (await queue.dequeue()).ack(then=[(queue, b"b")])
            assert (await client.track(sent)) == (await queue.track("d"))
            assert (await queue.purge(), await queue.join(30)) == (1, True)
            await queue.delete()

    asyncio.run(scenario())


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda q: q.enqueue(b"", delay=5, ttl=5), "expire before its delay"),
        (lambda q: q.enqueue(b"", delay=-1), "delay is a number"),
        (lambda q: q.enqueue(b"", key=""), "key is a str"),
        (lambda q: q.enqueue(b"", key=17), "key is a str"),
        (lambda q: q.enqueue(b"", headers={"a": 1}), "str or bytes"),
        (lambda q: q.enqueue(Item(b""), key="k"), "own options"),
        (lambda q: q.configure(window=0), "window is"),
        (lambda q: q.configure(backoff=(5, 1)), "cannot exceed"),
        (lambda q: q.dequeue(lease=0), "above 0"),
        (lambda q: (q.configure(max_hold=1), q.dequeue(lease=2)), "longer than the max_hold"),
        (lambda q: (q.enqueue(b""), q.peek()[0].ack()), "from peek"),
        (lambda q: q.ack_many([], then=[b"no queue"]), "pairs"),
        (lambda q: q._client.create_queue("mine.dead"), "kept for dead queues"),
        (lambda q: q._client.queue(q.name + ".dead").delete(), "is a dead queue"),
        (lambda q: q._client.message("17"), "not a receipt"),
    ],
)
def test_options_out_of_range_or_at_odds_are_refused_with_the_reason(queue, call, reason):
    with pytest.raises(blizzard.InvalidArgument, match=reason):
        call(queue)
