"""Holds a limited access key to its queues, and a read-only one to looking."""

from blizzard.actors.gateway.sqs.calls import SqsCall
from blizzard.wire.sqs import names, shapes

# ReceiveMessage is not among them: it hides a message from others, and uses up an attempt.
READS = frozenset(
    {
        "GetQueueUrl",
        "GetQueueAttributes",
        "ListQueues",
        "ListQueueTags",
        "ListDeadLetterSourceQueues",
        "ListMessageMoveTasks",
    }
)


def check_allowed(call: SqsCall, request: shapes.Shape) -> None:
    """An operation that is not known to keep to one queue is refused."""
    if call.operation not in READS:
        call.grants.check_may_change(call.operation)
    if isinstance(request, shapes.CreateQueue | shapes.GetQueueUrl):
        call.grants.check_queue(request.queue_name[:200])
    elif isinstance(request, shapes.OnQueue | shapes.SendMessage | shapes.OnMessage):
        call.grants.check_queue(names.name_in_url(request.queue_url))
    elif not isinstance(request, shapes.ListQueues):
        call.grants.check_unlimited(call.operation)
