"""Routes each SQS request to its operation, and turns whatever goes wrong into SQS's error."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import msgspec

from blizzard.actors.gateway.access.grants import EVERYTHING
from blizzard.actors.gateway.action_log import logged
from blizzard.actors.gateway.http.exchange import HttpReply
from blizzard.actors.gateway.sqs import moving, queues, receiving, sending, settling
from blizzard.actors.gateway.sqs.calls import (
    TARGET_PREFIX,
    SqsCall,
    error_reply,
    result_reply,
)
from blizzard.actors.gateway.sqs.cluster import Cluster
from blizzard.actors.gateway.sqs.limiting import READS, check_allowed
from blizzard.wire import errors
from blizzard.wire.sqs import shapes
from blizzard.wire.sqs.batches import Result
from blizzard.wire.sqs.errors import SqsError

Operation = Callable[[Cluster, SqsCall, Any], Awaitable[Result]]

OPERATIONS: dict[str, tuple[type[shapes.Shape], Operation]] = {
    "CreateQueue": (shapes.CreateQueue, queues.create),
    "GetQueueUrl": (shapes.GetQueueUrl, queues.get_url),
    "ListQueues": (shapes.ListQueues, queues.list_all),
    "ListDeadLetterSourceQueues": (shapes.ListDeadLetterSourceQueues, queues.list_sources),
    "GetQueueAttributes": (shapes.GetQueueAttributes, queues.get_attributes),
    "SetQueueAttributes": (shapes.SetQueueAttributes, queues.set_attributes),
    "PurgeQueue": (shapes.OnQueue, queues.purge),
    "DeleteQueue": (shapes.OnQueue, queues.delete),
    "TagQueue": (shapes.TagQueue, queues.tag),
    "UntagQueue": (shapes.UntagQueue, queues.untag),
    "ListQueueTags": (shapes.OnQueue, queues.list_tags),
    "AddPermission": (shapes.Shape, queues.refuse_permissions),
    "RemovePermission": (shapes.Shape, queues.refuse_permissions),
    "SendMessage": (shapes.SendMessage, sending.send),
    "SendMessageBatch": (shapes.SendMessageBatch, sending.send_batch),
    "ReceiveMessage": (shapes.ReceiveMessage, receiving.receive),
    "DeleteMessage": (shapes.OnMessage, settling.delete),
    "DeleteMessageBatch": (shapes.OnMessages, settling.delete_batch),
    "ChangeMessageVisibility": (shapes.OnMessage, settling.change),
    "ChangeMessageVisibilityBatch": (shapes.OnMessages, settling.change_batch),
    "StartMessageMoveTask": (shapes.StartMessageMoveTask, moving.start),
    "ListMessageMoveTasks": (shapes.ListMessageMoveTasks, moving.list_tasks),
    "CancelMessageMoveTask": (shapes.CancelMessageMoveTask, moving.cancel),
}

# The traffic of messages is too much to log.
_CHANGES = {name for name in OPERATIONS if name not in READS} - {
    "SendMessage",
    "SendMessageBatch",
    "ReceiveMessage",
    "DeleteMessage",
    "DeleteMessageBatch",
    "ChangeMessageVisibility",
    "ChangeMessageVisibilityBatch",
}

# SQS's code for each error. Any other error is reported as an outage, which SDKs retry.
_CODES: dict[type[errors.BlizzardError], str] = {
    errors.QueueNotFound: "QueueDoesNotExist",
    errors.TopicNotFound: "ResourceNotFoundException",
    errors.NotSubscribed: "ResourceNotFoundException",
    errors.InvalidArgument: "InvalidParameterValue",
    errors.MessageTooLarge: "InvalidParameterValue",
    errors.QueueConflict: "InvalidParameterValue",
    errors.LeaseLost: "MessageNotInflight",
    errors.MessageNotFound: "ResourceNotFoundException",
    errors.QueueFull: "OverLimit",
    errors.NotAllowed: "AccessDenied",
}


async def perform(cluster: Cluster, call: SqsCall) -> HttpReply:
    try:
        shape, operation = _find(call)
        request = shapes.decode(call.body, shape)
        if call.operation in _CHANGES:
            checked = partial(_checked, operation, cluster, call, request)
            return result_reply(await logged(call.operation, call.author, _about(request), checked))
        return result_reply(await _checked(operation, cluster, call, request))
    except SqsError as error:
        refusal = error.detached()
    except errors.BlizzardError as error:
        refusal = SqsError(_CODES.get(type(error), "ServiceUnavailable"), str(error))
    return error_reply(refusal.status, refusal.code, refusal.text)


def _checked(
    operation: Operation, cluster: Cluster, call: SqsCall, request: shapes.Shape
) -> Awaitable[Result]:
    if call.grants is not EVERYTHING:
        check_allowed(call, request)
    return operation(cluster, call, request)


def _about(request: shapes.Shape) -> dict[str, str]:
    fields = {name: value for name, value in msgspec.structs.asdict(request).items() if value}
    queue = fields.pop("queue_url", "").rstrip("/").rpartition("/")[2]
    about = {"queue": fields.pop("queue_name", queue)}
    for name, value in fields.items():
        about[name] = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    return about


def _find(call: SqsCall) -> tuple[type[shapes.Shape], Operation]:
    if not call.target.startswith(TARGET_PREFIX) or call.operation not in OPERATIONS:
        raise SqsError(
            "InvalidAction",
            f"X-Amz-Target is {call.target!r:.80}, not an operation like AmazonSQS.SendMessage.",
        )
    return OPERATIONS[call.operation]
