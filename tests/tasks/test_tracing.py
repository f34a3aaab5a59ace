"""With OpenTelemetry, a trace runs from whoever sends to whoever does the work."""

import asyncio
import json
import subprocess
import sys

import pytest
from opentelemetry import baggage, context, trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from blizzard import AsyncClient, Item, QueueNotFound
from blizzard.tasks import App
from blizzard.wire.limits import HEADERS_MAX
from tests.harness.processes import ENVIRONMENT, PATIENCE_SECONDS, wait_until
from tests.tasks import jobs


@pytest.fixture
def spans(monkeypatch):
    """Gives the ended spans by operation. The public way to set a provider works only once."""
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
    return lambda word: [it for it in exporter.get_finished_spans() if it.name.startswith(word)]


def request():
    return trace.get_tracer("shop").start_as_current_span("request")


@pytest.fixture
def topic(shared_client, queue):
    (topic := shared_client.create_topic(f"topic-{queue.name}")).subscribe(queue)
    yield topic
    topic.delete()


def send_and_process(_, queue, topic):
    with request():
        queue.enqueue(b"", headers={"own": b"kept"})
        queue.enqueue_many([b"", b""])
        topic.publish(b"")
        topic.publish_many(iter([Item(b"", key="k")]))
    for message in queue.dequeue_many(5):
        with message:
            assert trace.get_current_span().attributes["messaging.message.id"] == message.id
        yield message


def send_and_process_with_asyncio(address, queue, topic):
    async def main():
        async with AsyncClient(address) as client:
            ours, theirs = client.queue(queue.name), client.topic(topic.name)
            with request():
                await ours.enqueue(b"", headers={"own": b"kept"})
                await ours.enqueue_many([b"", b""])
                await theirs.publish(b"")
                await theirs.publish_many(iter([Item(b"", key="k")]))
            for message in (messages := await ours.dequeue_many(5)):
                async with message:
                    assert trace.get_current_span().name == f"process {queue.name}"
            return messages

    return asyncio.run(main())


@pytest.mark.parametrize("run", [send_and_process, send_and_process_with_asyncio])
def test_from_enqueue_or_publish_to_the_with_block(run, spans, shared_cluster, queue, topic):
    messages = list(run(shared_cluster.address, queue, topic))
    assert (messages[0].headers["own"], messages[4].key) == (b"kept", "k")
    [root], sends, processes = spans("request"), spans("send"), spans("process")
    assert [it.name for it in sends] == [f"send {queue.name}"] * 2 + [f"send {topic.name}"] * 2
    assert [(it.parent, it.kind.name) for it in sends] == [(root.context, "PRODUCER")] * 4
    assert sends[0].attributes["messaging.message.id"] == messages[0].id
    assert sends[1].attributes["messaging.batch.message_count"] == 2
    parents = [sends[index].context.span_id for index in (0, 1, 1, 2, 3)]
    assert [it.parent.span_id for it in processes] == parents
    assert {it.context.trace_id for it in processes} == {root.context.trace_id}
    assert not trace.get_current_span().is_recording() and queue.stats()["done"] == 5


def test_errors_baggage_and_then(spans, shared_client, queue):
    with pytest.raises(QueueNotFound):
        shared_client.queue("no-such-queue").enqueue(b"")
    assert spans("send")[0].attributes["error.type"].endswith(".QueueNotFound")
    token = context.attach(baggage.set_baggage("tenant", "acme"))
    queue.enqueue(b"")
    context.detach(token)
    with queue.dequeue() as message:
        message.ack(then=[(queue, b"next")])
    with pytest.raises(KeyError), queue.dequeue():
        raise KeyError(baggage.get_baggage("tenant"))
    first, second = spans("process")
    assert second.parent.span_id == first.context.span_id
    assert (first.status.is_ok, second.status.is_ok) == (True, False)
    assert second.events[0].attributes["exception.message"] == "'acme'"


def test_headers_that_are_full_or_have_a_context_stay_as_they_are(spans, queue):
    cases = [{"traceparent": "nonsense"}, {"Traceparent": b"\xff"}]
    cases.append({str(number): "" for number in range(HEADERS_MAX)})
    queue.enqueue_many(Item(b"", headers=headers) for headers in cases)
    for headers in cases:
        with queue.dequeue() as message:
            assert message.headers == headers
    assert [it.parent for it in spans("process")] == [None] * 3


def test_it_can_be_turned_off(spans, queue, monkeypatch):
    monkeypatch.setenv("OTEL_PYTHON_DISABLED_INSTRUMENTATIONS", "flask, blizzard")
    queue.enqueue(b"")
    with queue.dequeue() as message:
        assert message.headers == {}
    assert spans("") == []


UNTRACED = """
import sys, blizzard, blizzard.tasks
queue = blizzard.Client(sys.argv[1]).queue(sys.argv[2])
for is_imported in (False, True):
    queue.enqueue(b"")
    with queue.dequeue() as message:
        assert message.headers == {}
    assert ("opentelemetry" in sys.modules) == is_imported
    assert "blizzard.actors.client.api.spans" not in sys.modules
    import opentelemetry.trace
"""


def test_with_no_provider_nothing_is_imported_or_added(shared_cluster, queue):
    subprocess.run(
        [sys.executable, "-c", UNTRACED, shared_cluster.address, queue.name],
        env=ENVIRONMENT,
        check=True,
    )
    assert queue.stats()["done"] == 2


def test_from_submit_through_a_worker_and_on(spans, app, here, start_worker, queue_name, tmp_path):
    def written():
        lines = (tmp_path / "spans").read_text().split("\n")[:-1]
        return len(lines) == 4 and list(map(json.loads, lines))

    async def relay(queue: str) -> str: ...

    with request(), App() as caller:
        here(jobs.refuse).map(["no"])
        call = here(caller.task(name="relay")(relay)).submit(queue_name)
        start_worker("--concurrency", 2, app="tests.tasks.traced_jobs")
        assert app.call(call.result(PATIENCE_SECONDS)).result(PATIENCE_SECONDS) == 1
    by_task = {it["attributes"].get("blizzard.task"): it for it in wait_until(written)}
    refused, relayed, sent, added = map(
        by_task.get, [jobs.refuse.name, "relay", None, jobs.add.name]
    )
    parents = [int(it["parent_id"], 16) for it in (refused, relayed)]
    assert parents == [it.context.span_id for it in spans("send")]
    assert sent["parent_id"] == relayed["context"]["span_id"]
    assert added["parent_id"] == sent["context"]["span_id"]
    assert (added["name"], added["status"]["status_code"]) == (f"process {queue_name}", "UNSET")
    assert refused["attributes"]["error.type"] == "tests.tasks.jobs.Refusal"
