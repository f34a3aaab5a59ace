"""SendMessage, and its batch."""

from collections.abc import Sequence

from blizzard.actors.gateway.retries import retry_id
from blizzard.actors.gateway.sqs.calls import SqsCall
from blizzard.actors.gateway.sqs.cluster import Cluster
from blizzard.wire.sqs import limits, names, shapes
from blizzard.wire.sqs.batches import Outcome, Result, batch_result, single_result
from blizzard.wire.sqs.errors import SqsError, invalid
from blizzard.wire.sqs.messages import Prepared, check_fifo_batch, prepare


async def send(cluster: Cluster, call: SqsCall, request: shapes.SendMessage) -> Result:
    return single_result(await _send(cluster, call, request.queue_url, [request]))


async def send_batch(cluster: Cluster, call: SqsCall, request: shapes.SendMessageBatch) -> Result:
    entries = shapes.checked_batch(request.entries)
    return batch_result(entries, await _send(cluster, call, request.queue_url, entries, True))


async def _send(
    cluster: Cluster,
    call: SqsCall,
    url: str,
    entries: Sequence[shapes.Outgoing],
    is_batch: bool = False,
) -> list[Outcome]:
    queue = await cluster.describe_cached(names.name_in_url(url))
    if is_batch and queue.is_fifo:
        check_fifo_batch(queue, entries)
    retry = "" if queue.is_fifo else retry_id(call.access_key, call.invocation_id, call.body)
    checked: list[Prepared | SqsError] = []
    total = 0
    for index, entry in enumerate(entries):
        try:
            prepared = prepare(queue, entry, retry and f"{retry}{index}")
            total += prepared.size
            if prepared.size > queue.message_bytes_max:
                raise invalid(
                    f"The message is {prepared.size} bytes with its attributes, and the queue's "
                    f"MaximumMessageSize is {queue.message_bytes_max}."
                )
            checked.append(prepared)
        except SqsError as error:
            checked.append(error.detached())
    if is_batch and total > limits.MESSAGE_BYTES_MAX:
        raise SqsError(
            "BatchRequestTooLong",
            f"The batch's messages are {total} bytes, and the limit is {limits.MESSAGE_BYTES_MAX}.",
        )
    sound = [each for each in checked if isinstance(each, Prepared)]
    ids = iter(await cluster.enqueue(queue.name, sound) if sound else ())
    return [
        each.result(queue, next(ids), call.flags.uuid_ids) if isinstance(each, Prepared) else each
        for each in checked
    ]
