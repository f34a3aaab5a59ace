"""Schedules, as a program sees them."""

import asyncio
import time
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

import blizzard
from blizzard import InvalidArgument, Item, MessageTooLarge, QueueNotFound
from tests.harness.ports import free_port
from tests.harness.processes import PATIENCE_SECONDS, wait_until


@pytest.fixture
def listed(shared_client, queue):
    """Gives the queue's schedules, and deletes them at the end."""

    def own():
        return [each for each in shared_client.schedules() if each["queue"] == queue.name]

    yield own
    for each in own():
        shared_client.unschedule(each["name"])


def test_an_interval_makes_each_due_time_once_until_it_is_deleted(shared_client, queue, listed):
    shared_client.schedule(queue.name, queue, "é", every=0.1, overlap=True, catch_up=100)
    messages = [queue.dequeue(wait=PATIENCE_SECONDS) for _ in range(3)]
    assert {(each.body, each.headers["schedule"]) for each in messages} == {
        ("é".encode(), queue.name)
    }
    first, second, third = (datetime.fromisoformat(each.headers["due"]) for each in messages)
    assert third - second == second - first == timedelta(seconds=0.1)
    assert first.utcoffset() == timedelta(0)
    assert shared_client.unschedule(queue.name) is True
    assert shared_client.unschedule(queue.name) is False
    assert listed() == []


def test_without_overlap_runs_are_skipped_while_the_last_is_held(shared_client, queue, listed):
    shared_client.schedule(queue.name, queue, b"", every=0.1)
    with queue.dequeue(wait=PATIENCE_SECONDS) as held:
        count, due = queue.stats()["enqueued"], listed()[0]["next_due"]
        wait_until(lambda: listed()[0]["next_due"] > due + 0.15)
        assert queue.stats()["enqueued"] == count == 1
        assert listed()[0]["last_message"] == held.id
    assert queue.dequeue(wait=PATIENCE_SECONDS)


def test_the_same_arguments_change_nothing_and_others_replace_it(shared_client, queue, listed):
    shared_client.schedule(queue.name, queue, b"", every=3600)
    before = listed()
    shared_client.schedule(queue.name, queue.name, b"", every=3600)
    assert listed() == before

    shared_client.schedule(queue.name, queue, b"new", cron="30 9 * * *", timezone="Asia/Tokyo")
    [after] = listed()
    assert (after["body"], after["cron"], after["every"]) == (b"new", "30 9 * * *", None)
    assert f"{datetime.fromtimestamp(after['next_due'], ZoneInfo('Asia/Tokyo')):%H:%M}" == "09:30"
    assert -60 < after["next_due"] - time.time() <= 86400


def test_a_sixth_field_of_cron_comes_first_and_is_the_second(shared_client, queue, listed):
    shared_client.schedule(queue.name, queue, b"", cron="15 30 9 * * *")
    assert time.gmtime(listed()[0]["next_due"])[3:6] == (9, 30, 15)


def test_a_schedule_whose_queue_is_deleted_says_so_and_waits_for_it(shared_client, queue, listed):
    shared_client.schedule(queue.name, queue, b"again", every=0.1)
    queue.delete()
    assert "no queue named" in wait_until(lambda: listed()[0]["error"])
    warning = f"the schedule {queue.name!r} is due but cannot run"
    assert any(warning in each for each in shared_client.status()["warnings"])
    assert shared_client.create_queue(queue.name).dequeue(wait=PATIENCE_SECONDS).body == b"again"
    assert listed()[0]["error"] is None


def test_the_asyncio_client_lists_many_pages_of_schedules(shared_cluster, queue):
    names = [f"{queue.name} {number:04}" for number in range(1100)]

    async def run():
        async with blizzard.AsyncClient(shared_cluster.address) as client:
            own = client.queue(queue.name)
            await asyncio.gather(*(client.schedule(name, own, b"", every=3600) for name in names))
            # A client that has no session yet.
            async with blizzard.AsyncClient(shared_cluster.address) as fresh:
                found = await fresh.schedules()
            assert all(await asyncio.gather(*map(client.unschedule, names)))
            return [each["name"] for each in found if each["queue"] == queue.name]

    assert asyncio.run(run()) == names


@pytest.mark.parametrize(
    ("arguments", "error", "reason"),
    [
        ({"every": None}, InvalidArgument, "either cron or every"),
        ({"cron": "* * * * *"}, InvalidArgument, "either cron or every"),
        ({"every": None, "cron": "61 * * * *"}, InvalidArgument, "not a cron .*minute"),
        ({"every": None, "cron": 5}, InvalidArgument, "cron is a str"),
        ({"every": "1h"}, InvalidArgument, "every is a number of seconds"),
        ({"every": 0.01}, InvalidArgument, "at least 0.1 s"),
        ({"timezone": "Mars/Olympus"}, InvalidArgument, "no time zone 'Mars/Olympus'"),
        ({"catch_up": 101}, InvalidArgument, "catch_up is .*0 to 100"),
        ({"overlap": "no"}, InvalidArgument, "True or False"),
        ({"name": ""}, InvalidArgument, "name is a str of 1 to"),
        ({"body": Item(b"", priority=1)}, InvalidArgument, "take no options"),
        ({"body": bytes(16385)}, MessageTooLarge, "limit is 16384"),
        ({"queue": "never-made"}, QueueNotFound, "never-made"),
    ],
)
def test_a_bad_schedule_is_refused_with_the_reason(
    shared_client, queue, listed, arguments, error, reason
):
    good = {"name": queue.name, "queue": queue, "body": b"", "every": 3600}
    with pytest.raises(error, match=reason):
        shared_client.schedule(**good | arguments)
    assert listed() == []


def test_listing_with_no_master_says_so():
    address = f"127.0.0.1:{free_port()}"
    with blizzard.Client(address, timeout=0.2) as client, pytest.raises(blizzard.Unreachable):
        client.schedules()
