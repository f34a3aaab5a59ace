"""The requests behind the dashboard, without a browser: who may act, the log, and bad input."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import pytest

from blizzard.actors.gateway.console.actions import ACTIONS
from blizzard.actors.gateway.console.bodies import readable
from blizzard.actors.gateway.console.survey import Survey
from blizzard.wire.versions import RELEASE
from tests.gateway.calls import KEY, SECRET, basic, fetch
from tests.harness.processes import PATIENCE_SECONDS, wait_until


def act(gateway, action, key, headers=None, **query):
    path = f"/api/{action}?{urlencode(query)}"
    return fetch(gateway.url, path, "POST", basic(key, SECRET) | (headers or {}))


def logged(gateway, queue):
    return [json.loads(line) for line in gateway.log.splitlines() if queue.name in line]


@pytest.mark.parametrize("action", ACTIONS)
def test_no_action_is_open_to_a_read_only_key_another_site_or_a_link(locked_gateway, queue, action):
    target = {"queue": queue.name, "id": queue.enqueue("stays")}
    refusal = act(locked_gateway, action, "viewer", **target)
    assert (refusal.status, "read-only" in refusal.text) == (403, True)
    for headers in [
        {"Origin": "http://other.test"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
    ]:
        assert act(locked_gateway, action, KEY, headers, **target).status == 403
    link = f"/api/{action}?{urlencode(target)}"
    assert fetch(locked_gateway.url, link, headers=basic(KEY, SECRET)).status == 404
    assert queue.dequeue().body == b"stays"


def test_an_action_is_logged_with_who_did_it_and_how_it_ended(locked_gateway, queue):
    queue.enqueue_many(["one", "two"])
    act(locked_gateway, "purge", "viewer", queue=queue.name)
    assert act(locked_gateway, "purge", KEY, queue=queue.name).json == {"cancelled": 2}
    lines = logged(locked_gateway, queue)
    assert [(line["event"], line["key"]) for line in lines] == [
        ("action asked for", "viewer"),
        ("action failed", "viewer"),
        ("action asked for", KEY),
        ("action ended", KEY),
    ]
    assert lines[-1].items() >= {"action": "purge", "address": "127.0.0.1", "cancelled": 2}.items()
    assert SECRET not in locked_gateway.log


@pytest.mark.parametrize("limits", ["", "[]", '{"tolerate":0}', '{"rate":5}', '{"concurrency":0}'])
def test_only_well_formed_limits_are_set(gateway, queue, limits):
    assert act(gateway, "limit", KEY, queue=queue.name, limits=limits).status == 400


@pytest.mark.parametrize("query", ["page=-1", "page=%C2%B2", "sort=x", "order=up", "show=x"])
def test_a_bad_view_is_explained(gateway, query):
    answer = fetch(gateway.url, f"/api/queues?{query}")
    assert (answer.status, answer.text.split()[0]) == (400, query.partition("=")[0])


def test_a_page_past_the_end_is_the_last(gateway, queue):
    answer = fetch(gateway.url, f"/api/queues?page=99&q={queue.name}").json
    assert answer["page"] == 1


def test_every_dead_letter_is_reached_by_pages_though_earlier_ones_go(
    gateway, shared_client, queue
):
    ids = queue.enqueue_many(["letter"] * 45)
    for message in queue.dequeue_many(45):
        message.reject(message.id)
    seen, after = [], ""
    while after is not None:
        page = fetch(gateway.url, f"/api/peek?queue={queue.name}&only=dead&after={after}").json
        seen += [each["id"] for each in page["messages"]]
        after = page["next"]
        shared_client.cancel(seen[-1])
    assert seen == ids


def test_a_worker_is_a_process_that_holds_or_waits(gateway, shared_client, queue):
    idle = shared_client.create_queue(f"{queue.name}-idle")
    queue.enqueue_many(["one", "two"])
    holder = shared_client.track(queue.dequeue_many(2)[0].id).holder

    def waiting():
        rows = fetch(gateway.url, f"/api/workers?q={holder}").json["rows"]
        return [row for row in rows if idle.name in row["awaits"] and row["release"]]

    with ThreadPoolExecutor() as pool:
        pool.submit(idle.dequeue, wait=PATIENCE_SECONDS)
        (worker,) = wait_until(waiting)
        idle.enqueue("ends the wait")
    assert [queue.name, 2] in worker["holds"]
    assert worker["release"] == RELEASE


def test_a_body_is_only_ever_a_download(gateway, queue):
    answer = fetch(gateway.url, f"/api/body?id={queue.enqueue('<script></script>')}")
    assert answer.text == "<script></script>"
    assert answer.headers["Content-Type"] == "application/octet-stream"
    assert answer.headers["Content-Disposition"] == "attachment"


@pytest.mark.parametrize(
    ("body", "form"),
    [
        (b"", "text"),
        (b"{not json", "text"),
        (b"[" * 400 + b"]" * 400, "text"),
        (b'{"a":1}', "json"),
        (b"\x00\x00\x00\x01", "hex"),
        ("雪".encode()[:2], "hex"),
    ],
)
def test_a_body_is_shown_in_the_form_that_suits_it(body, form):
    assert readable(body, 1_000_000, indent=True)["form"] == form


def test_pages_share_one_reading_but_never_one_from_before_a_change():
    async def scenario():
        readings = []

        async def read():
            readings.append(asyncio.get_running_loop().create_future())
            return await readings[-1]

        async def ask():
            asking = asyncio.create_task(survey.latest())
            for _ in range(3):
                await asyncio.sleep(0)
            return asking

        survey = Survey(read)
        early = [await ask(), await ask()]
        survey.forget()
        late = await ask()
        assert len(readings) == 2
        readings[1].set_result("after")
        readings[0].set_result("before")
        assert await asyncio.gather(*early, late) == ["before", "before", "after"]

    asyncio.run(scenario())
