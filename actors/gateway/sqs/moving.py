"""Move tasks. The master runs them, so one goes on when the gateway that started it is gone."""

from typing import Any

from blizzard.actors.gateway.sqs.calls import SqsCall
from blizzard.actors.gateway.sqs.cluster import Cluster
from blizzard.wire import commands
from blizzard.wire.errors import QueueConflict, QueueNotFound
from blizzard.wire.settings import DEAD_SUFFIX
from blizzard.wire.sqs import limits, names, shapes
from blizzard.wire.sqs.batches import Result
from blizzard.wire.sqs.errors import SqsError, invalid
from blizzard.wire.sqs.queue_attributes import Description


async def start(cluster: Cluster, _call: SqsCall, request: shapes.StartMessageMoveTask) -> Result:
    given = request.max_number_of_messages_per_second
    rate = shapes.in_range("MaxNumberOfMessagesPerSecond", given, 1, limits.MOVE_RATE_MAX, 0)
    source = (await _describe(cluster, "SourceArn", request.source_arn)).name
    if not source.endswith(DEAD_SUFFIX) and not any(
        each["dead_queue"] == source for each in await cluster.queues()
    ):
        raise invalid("SourceArn must name the dead-letter queue of some queue.")
    target = ""
    if request.destination_arn:
        target = (await _describe(cluster, "DestinationArn", request.destination_arn)).name
        if names.is_fifo(target) != names.is_fifo(source.removesuffix(DEAD_SUFFIX)):
            raise invalid("The source and the destination must both be FIFO, or both standard.")
    try:
        move = await cluster.command(commands.StartMove(source, target, rate))
    except QueueConflict:
        raise invalid(
            f"A task is running on {source} already; a queue has one at a time."
        ) from None
    return {"TaskHandle": names.task_handle(source, move)}


async def list_tasks(
    cluster: Cluster, call: SqsCall, request: shapes.ListMessageMoveTasks
) -> Result:
    count = shapes.in_range("MaxResults", request.max_results, 1, limits.MOVE_RESULTS_MAX, 1)
    source = await _describe(cluster, "SourceArn", request.source_arn)
    moves = source.report["moves"][:count]
    return {"Results": [_task(call.region, source.name, move) for move in moves]}


async def cancel(cluster: Cluster, _call: SqsCall, request: shapes.CancelMessageMoveTask) -> Result:
    command = commands.StopMove(*names.parse_task_handle(request.task_handle))
    try:
        moved = await cluster.command(command)
    except QueueNotFound:
        moved = None
    if moved is None:
        raise SqsError("ResourceNotFoundException", "No running task has that handle.")
    return {"ApproximateNumberOfMessagesMoved": moved}


async def _describe(cluster: Cluster, parameter: str, arn: str) -> Description:
    try:
        return await cluster.describe(names.name_in_arn(parameter, arn))
    except QueueNotFound:
        text = f"The queue that {parameter} names does not exist."
        raise SqsError("ResourceNotFoundException", text) from None


def _task(region: str, source: str, move: dict[str, Any]) -> Result:
    if_set = {
        "TaskHandle": move["state"] == "running" and names.task_handle(source, move["id"]),
        "DestinationArn": move["target"] and names.queue_arn(region, move["target"]),
        "MaxNumberOfMessagesPerSecond": move["rate"],
        "FailureReason": move["error"],
    }
    return {
        "Status": move["state"].upper(),
        "SourceArn": names.queue_arn(region, source),
        "ApproximateNumberOfMessagesMoved": move["moved"],
        "ApproximateNumberOfMessagesToMove": move["total"],
        "StartedTimestamp": move["started_ms"],
    } | {name: value for name, value in if_set.items() if value}
