"""DeleteMessage, ChangeMessageVisibility and their batches. None of them reads a body."""

from collections.abc import Callable, Sequence

from blizzard.actors.gateway.sqs.calls import SqsCall
from blizzard.actors.gateway.sqs.cluster import Cluster
from blizzard.wire.sqs import limits, names, shapes
from blizzard.wire.sqs.batches import Outcome, Result, batch_result, single_result
from blizzard.wire.sqs.errors import SqsError, invalid, missing
from blizzard.wire.values import Settlement, SettleResult, Verdict

_BAD_HANDLE = "The parameter ReceiptHandle is invalid. Reason:"


async def delete(cluster: Cluster, _call: SqsCall, request: shapes.OnMessage) -> Result:
    return single_result(await _settle(cluster, request.queue_url, [request], _deletion))


async def delete_batch(cluster: Cluster, _call: SqsCall, request: shapes.OnMessages) -> Result:
    entries = shapes.checked_batch(request.entries)
    return batch_result(
        entries, await _settle(cluster, request.queue_url, entries, _deletion, True)
    )


async def change(cluster: Cluster, _call: SqsCall, request: shapes.OnMessage) -> Result:
    return single_result(await _settle(cluster, request.queue_url, [request], _change))


async def change_batch(cluster: Cluster, _call: SqsCall, request: shapes.OnMessages) -> Result:
    entries = shapes.checked_batch(request.entries)
    return batch_result(entries, await _settle(cluster, request.queue_url, entries, _change, True))


def for_visibility(lease: int, position: int, count: int, seconds: int) -> Settlement:
    if seconds:
        return Settlement(lease, position, count, Verdict.EXTEND, float(seconds))
    # Not a release, since SQS counts the receive all the same.
    return Settlement(lease, position, count, Verdict.NACK, 0.0, "its visibility was set to 0")


def _deletion(queue: str, entry: shapes.Held) -> Settlement:
    return Settlement(*names.parse_receipt_handle(queue, entry.receipt_handle), 1)


def _change(queue: str, entry: shapes.Held) -> Settlement:
    if entry.visibility_timeout is None:
        raise missing("VisibilityTimeout")
    seconds = shapes.in_range(
        "VisibilityTimeout", entry.visibility_timeout, 0, limits.VISIBILITY_MAX, 0
    )
    return for_visibility(*names.parse_receipt_handle(queue, entry.receipt_handle), 1, seconds)


async def _settle(
    cluster: Cluster,
    url: str,
    entries: Sequence[shapes.Held],
    parse: Callable[[str, shapes.Held], Settlement],
    is_batch: bool = False,
) -> list[Outcome]:
    queue = names.name_in_url(url)
    is_fifo = names.is_fifo(queue)
    parsed: list[Settlement | SqsError] = []
    for entry in entries:
        try:
            parsed.append(parse(queue, entry))
        except SqsError as error:
            parsed.append(error.detached())
    sound = [each for each in parsed if isinstance(each, Settlement)]
    results = iter(await cluster.receipts.settle(queue, sound) if sound else ())
    return [
        _outcome(each.verdict, next(results), is_fifo, is_batch)
        if isinstance(each, Settlement)
        else each
        for each in parsed
    ]


def _outcome(verdict: Verdict, result: int, is_fifo: bool, is_batch: bool) -> Outcome:
    """In Amazon's own words, which some libraries look for."""
    if result == SettleResult.SETTLED:
        return {}
    if result == SettleResult.TOO_LONG:
        return invalid(
            f"That VisibilityTimeout would end more than {limits.VISIBILITY_MAX} seconds, or the "
            "queue's max_hold, after the message was received."
        )
    if result == SettleResult.FINISHED:
        if verdict == Verdict.ACK:
            return {}
        return invalid(
            f"{_BAD_HANDLE} Message does not exist or is not available for visibility timeout "
            "change."
        )
    if not is_fifo:
        return {}
    code = "ReceiptHandleIsInvalid" if is_batch else "InvalidParameterValue"
    return SqsError(code, f"{_BAD_HANDLE} The receipt handle has expired.")
