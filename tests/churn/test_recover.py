"""`blizzard recover` on batches that the master gathered from several clients."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import blizzard
from tests.harness.processes import drain, large, run_blizzard

WRITERS, CALLS = 6, 40


def test_recover_keeps_each_clients_order_and_options_across_both_routes(start_rig):
    rig = start_rig(2)
    rig.client.create_queue("orders")

    def produce(writer):
        labels = (b"%d %d" % (writer, number) for number in range(CALLS))
        sent = [label if number % 10 else large(label) for number, label in enumerate(labels)]
        with blizzard.Client(rig.processes.address) as client:
            for body in sent:
                client.queue("orders").enqueue(body, headers={"label": body.strip()})
        return sent

    with ThreadPoolExecutor(WRITERS) as pool:
        sent = list(pool.map(produce, range(WRITERS)))
    peeked = rig.client.queue("orders").peek(WRITERS * CALLS)
    assert len({each._delivery.span.batch for each in peeked}) < len(peeked), "none was shared"
    ranked = rig.client.create_queue("a-ranked")
    ranked.enqueue(b"low", priority=-1, tenant="a")
    ranked.enqueue(large(b"high"), priority=1, tenant="b")
    rig.close()

    master, nodes = rig.directory / "master", [rig.directory / f"node-{n}" for n in (1, 2)]
    shutil.rmtree(master)
    result = run_blizzard("recover", "--dir", master, *nodes)
    assert result.stdout.split()[-3:] == [b"orders", b"1", b"%d" % (WRITERS * CALLS)], result

    rig = start_rig(2)
    queue = rig.client.queue("orders")
    queue.enqueue(b"after")
    assert all(each.headers == {"label": each.body.strip()} for each in queue.peek(len(peeked)))
    *recovered, last = drain(queue)
    assert last == b"after"
    ranked = rig.client.queue("a-ranked")
    assert {each["name"] for each in ranked.stats()["tenants"]} == {"a", "b"}
    assert [(each.priority, each.tenant) for each in ranked.dequeue_many(2)] == [
        (1, "b"),
        (-1, "a"),
    ]
    for writer, own in enumerate(sent):
        assert [body for body in recovered if body.startswith(b"%d " % writer)] == own
    rig.wait_for(lambda status: status["safe"] and not status["warnings"])
