"""More queues than fit a page, through every way of listing them."""

import asyncio

import pytest

import blizzard
from blizzard.wire.limits import PAGE_QUEUES_MAX
from tests.gateway.calls import fetch, sqs_client
from tests.gateway.running import Gateway
from tests.harness.processes import run_blizzard

MANY = [f"many-{number:04}" for number in range(2 * PAGE_QUEUES_MAX)]
NAMES = ["Zebra", "man", *MANY, "other"]


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    async def create():
        async with blizzard.AsyncClient(cluster.address) as client:
            await asyncio.gather(*map(client.create_queue, ["many-gone", *reversed(NAMES)]))
            await client.queue("many-gone").delete()

    with blizzard.LocalCluster(tmp_path_factory.mktemp("listing"), nodes=2) as cluster:
        asyncio.run(create())
        yield cluster.address


def test_the_blocking_client_gets_every_queue_once_and_in_order(address):
    with blizzard.Client(address) as client:
        assert client.queues() == NAMES
        assert client.queues("many-") == MANY
        assert client.queues(prefix="other") == ["other"]
        for prefix in ("others", "zebra", "é\ud800", "m" * 1000):
            assert client.queues(prefix) == []
        with pytest.raises(blizzard.InvalidArgument, match="must be a str"):
            client.queues(None)
        status = client.status()
        assert [queue["name"] for queue in status["queues"]] == NAMES
        assert status["queues"][-1] == client.queue("other").stats()
        assert status["safe"] and "next" not in status


def test_so_does_the_asyncio_client(address):
    async def main():
        async with blizzard.AsyncClient(address) as client:
            assert await client.queues("many-") == MANY
            assert [queue["name"] for queue in (await client.status())["queues"]] == NAMES

    asyncio.run(main())


def test_so_does_the_command(address):
    def listed(*flags):
        ended = run_blizzard("queue", "list", "--master", address, *flags)
        return [line.split()[0] for line in ended.stdout.decode().splitlines()]

    assert listed("--names") == NAMES
    assert listed("--prefix", "many-000") == ["QUEUE", *MANY[:10]]


def test_so_does_the_gateway(address):
    with Gateway(address) as gateway:
        pages = sqs_client(gateway.url).get_paginator("list_queues")
        for size, sizes in {None: [1000], 600: [600, 400], 500: [500, 500]}.items():
            found = pages.paginate(QueueNamePrefix="many-", PaginationConfig={"PageSize": size})
            urls = [page["QueueUrls"] for page in found]
            assert list(map(len, urls)) == sizes
            assert [url.rpartition("/")[2] for page in urls for url in page] == MANY
        assert [each["name"] for each in fetch(gateway.url, "/api/status").json["queues"]] == NAMES
        assert fetch(gateway.url, "/metrics").text.count("\nblizzard_queue_bytes{") == len(NAMES)
