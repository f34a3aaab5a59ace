"""ReceiveMessage."""

import asyncio

from blizzard.actors.client.core.calls import Delivery
from blizzard.actors.gateway.sqs.calls import SqsCall
from blizzard.actors.gateway.sqs.cluster import Cluster
from blizzard.actors.gateway.sqs.settling import for_visibility
from blizzard.wire import commands
from blizzard.wire.errors import OUTAGES
from blizzard.wire.sns.envelope import Route, as_delivered
from blizzard.wire.sqs import limits, names, shapes
from blizzard.wire.sqs.batches import Result
from blizzard.wire.sqs.errors import SqsError
from blizzard.wire.sqs.messages import Content, Reader, contents_of, present
from blizzard.wire.sqs.queue_attributes import Description
from blizzard.wire.topics import topic_in

# How long past a poll's wait the cluster may take to answer. Celery gives up after 30 s.
_GRACE_SECONDS = 3.0
# A visibility of 0 still needs a lease, until the bodies have been fetched.
_SHORTEST_TERM_SECONDS = 1.0


async def receive(cluster: Cluster, call: SqsCall, request: shapes.ReceiveMessage) -> Result:
    name, loop = names.name_in_url(request.queue_url), asyncio.get_running_loop()
    wait = shapes.in_range("WaitTimeSeconds", request.wait_time_seconds, 0, limits.WAIT_MAX, 0)
    started = loop.time()
    try:
        async with asyncio.timeout(wait + _GRACE_SECONDS) as timeout:
            queue = await cluster.describe_cached(name)
            if request.wait_time_seconds is None and queue.wait:
                wait = queue.wait
                timeout.reschedule(started + wait + _GRACE_SECONDS)
            deliveries = await _take(cluster, queue, request, max(0, started + wait - loop.time()))
    except (TimeoutError, *OUTAGES):
        # A single error here would end a Celery worker, and "nothing for now" is true enough.
        await asyncio.sleep(started + wait - loop.time())
        return {}
    reader = Reader(call.region, call.flags.uuid_ids)
    found = [
        message
        for each in deliveries
        for message in present(queue, request, reader, each.lease, each.span, _contents(call, each))
    ]
    return {"Messages": found} if found else {}


def _contents(call: SqsCall, delivery: Delivery) -> list[Content]:
    span = delivery.span
    contents = contents_of(span, delivery.batch)
    if span.published is None or not (topic := topic_in(delivery.batch.queue)):
        return contents
    subscriber = span.dead_from or delivery.queue
    return as_delivered(
        Route(topic, span.published, subscriber, call.region, call.endpoint), contents
    )


async def _take(
    cluster: Cluster, queue: Description, request: shapes.ReceiveMessage, wait: float
) -> list[Delivery]:
    count = shapes.in_range(
        "MaxNumberOfMessages", request.max_number_of_messages, 1, limits.RECEIVE_MESSAGES_MAX, 1
    )
    visibility = shapes.in_range(
        "VisibilityTimeout", request.visibility_timeout, 0, limits.VISIBILITY_MAX, queue.visibility
    )
    token = names.checked_token("ReceiveRequestAttemptId", request.receive_request_attempt_id)
    token = token if queue.is_fifo else ""
    if token and (deliveries := await cluster.replay(queue.name, token)):
        await _set_visibility(cluster, deliveries, visibility)
        return deliveries
    if queue.report["leased"] >= limits.IN_FLIGHT_MAX:
        if not wait and not queue.is_fifo:
            text = f"{limits.IN_FLIGHT_MAX} messages are in flight; delete some first."
            raise SqsError("OverLimit", text)
        await asyncio.sleep(wait)
        return []
    term = visibility or _SHORTEST_TERM_SECONDS
    term = min(term, queue.report["max_hold"] or term)
    deliveries = await cluster.take(queue.name, count, wait, term, queue.is_fifo, token)
    if deliveries and not visibility:
        await _set_visibility(cluster, deliveries, 0)
    return deliveries


async def _set_visibility(cluster: Cluster, deliveries: list[Delivery], seconds: int) -> None:
    settlements = tuple(
        for_visibility(each.lease, each.span.position, each.span.count, seconds)
        for each in deliveries
    )
    await cluster.command(
        commands.Settle(deliveries[0].queue, settlements, hold_max=limits.VISIBILITY_MAX)
    )
