"""The operations of Amazon SQS, on ordinary Blizzard queues."""

from blizzard.actors.gateway.sqs.exchange import SqsCall, SqsReply, error_reply
from blizzard.actors.gateway.sqs.service import Sqs
from blizzard.wire.sqs.limits import REQUEST_BYTES_MAX

__all__ = ["REQUEST_BYTES_MAX", "Sqs", "SqsCall", "SqsReply", "error_reply"]
