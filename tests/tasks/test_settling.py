"""How a worker takes calls ahead and hands them back, without its processes."""

import asyncio

from blizzard import AsyncClient, Unreachable
from blizzard.tasks import policy
from blizzard.tasks.worker import settling
from blizzard.tasks.worker.held import Held
from blizzard.tasks.worker.pace import Pace
from blizzard.tasks.worker.pipes import Job


def test_a_slow_cluster_is_waited_for_and_calls_go_back_in_one_write(
    shared_cluster, queue, monkeypatch
):
    writes = []

    async def main():
        async with AsyncClient(shared_cluster.address) as client, asyncio.TaskGroup() as tasks:
            failed, *others = [
                Held(each, Job(0, each.id, queue.name, 1, b"", {}), "task", policy.DEFAULT)
                for each in await client.dequeue_many([queue.name], 50)
            ]
            write = client._operations.write

            def write_late_at_first(*arguments):
                writes.append(arguments)
                if writes.count(arguments) == 1:
                    raise Unreachable("the writes before this one took all of its 5 s")
                return write(*arguments)

            monkeypatch.setattr(client._operations, "write", write_late_at_first)
            settler = settling.Settler(client, tasks, lambda: None)
            settler.fail(failed, "KeyError", may_retry=False)
            settler.release(others)
        assert settler.unsettled == 0

    monkeypatch.setattr(settling, "RETRY_SECONDS", 0)
    ids = queue.enqueue_many([b""] * 50)
    asyncio.run(main())
    assert (len(writes), queue.stats()["dead"], queue.stats()["ready"]) == (4, 1, 49)
    assert [(each.id, each.attempts) for each in queue.peek(1)] == [(ids[1], 0)]


def test_threads_take_no_more_ahead_than_they_can_be_handed():
    pace = Pace(concurrency=8)
    pace.on_ended(1000, 0.001)
    assert 100 <= pace.ahead <= 250
