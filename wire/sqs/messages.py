"""An SQS message as a Blizzard one, and back."""

import base64
import hashlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from blizzard.wire.batch import NO_OPTIONS, Batch, Options
from blizzard.wire.ids import message_id, message_uuid, parse_message_id
from blizzard.wire.sqs import limits, names
from blizzard.wire.sqs import message_attributes as attributes
from blizzard.wire.sqs.batches import Result
from blizzard.wire.sqs.errors import invalid, missing
from blizzard.wire.sqs.queue_attributes import Description
from blizzard.wire.sqs.shapes import Outgoing, ReceiveMessage, in_range
from blizzard.wire.values import BRIEF_DEDUP_PREFIX, Span

ENCODING_ATTRIBUTE = "Blizzard.BodyEncoding"
_NO_DEDUP_ID = "Give a MessageDeduplicationId, or turn on the queue's ContentBasedDeduplication."

Content = tuple[bytes, Options]


class Prepared(NamedTuple):
    body: bytes
    options: Options | None
    size: int
    """As SQS counts it."""
    digests: Result

    @property
    def stored_size(self) -> int:
        """As Blizzard counts it, with the headers that stand for system attributes and types."""
        size = len(self.body)
        for name, value in ((self.options and self.options.headers) or {}).items():
            size += len(name.encode()) + len(value.encode() if isinstance(value, str) else value)
        return size

    def result(self, queue: Description, id: str, uuid_ids: bool) -> Result:
        shown = message_uuid(*parse_message_id(id)) if uuid_ids else id
        result = {"MessageId": shown, **self.digests}
        if queue.is_fifo:
            result["SequenceNumber"] = sequence_number(parse_message_id(id)[1])
        return result


class Reader(NamedTuple):
    """What a received message's form depends on, besides the request."""

    region: str
    uuid_ids: bool


def check_fifo_batch(queue: Description, messages: Sequence[Outgoing]) -> None:
    """Had only such an entry failed, those after it would overtake it."""
    for message in messages:
        if message.message_group_id is None:
            raise invalid("The request must contain the parameter MessageGroupId, in each entry.")
        if message.message_deduplication_id is None and not queue.dedups_by_content:
            raise invalid(_NO_DEDUP_ID)


def prepare(queue: Description, message: Outgoing, retry_id: str) -> Prepared:
    """Check and convert a message. `retry_id`, unless empty, is the same in each SDK retry."""
    if not message.message_body:
        raise missing("MessageBody")
    attributes.check_characters(message.message_body)
    body = message.message_body.encode()
    size, digests = len(body), {"MD5OfMessageBody": attributes.md5(body)}
    headers: attributes.Headers = {}
    if message.message_attributes:
        own = attributes.parse_attributes(message.message_attributes)
        size += attributes.size_of(own)
        headers = attributes.to_headers(own)
        digests["MD5OfMessageAttributes"] = attributes.digest(own)
    if message.message_system_attributes:
        system = attributes.parse_system_attributes(message.message_system_attributes)
        headers[attributes.TRACE_HEADER] = system["AWSTraceHeader"].value
        digests["MD5OfMessageSystemAttributes"] = attributes.digest(system)
    group = names.checked_token("MessageGroupId", message.message_group_id)
    delay = in_range("DelaySeconds", message.delay_seconds, 0, limits.DELAY_MAX, queue.delay)
    if queue.is_fifo:
        if not group:
            raise missing("MessageGroupId")
        if message.delay_seconds:
            raise invalid("A FIFO queue takes DelaySeconds as its own attribute, not a message's.")
        dedup_id = _dedup_id(queue, message, body, group)
        options = Options(group, float(queue.delay), 0.0, dedup_id, headers or None)
    else:
        if message.message_deduplication_id is not None:
            raise invalid("MessageDeduplicationId is only for FIFO queues.")
        if group:
            # Not a key, which would make the group's messages wait for each other. The header
            # keeps it on a cluster that cannot use tenants yet.
            headers[attributes.GROUP_HEADER] = group
        dedup_id = retry_id and BRIEF_DEDUP_PREFIX + retry_id
        options = Options("", float(delay), 0.0, dedup_id, headers or None, tenant=group or "")
    return Prepared(body, None if options == NO_OPTIONS else options, size, digests)


def contents_of(span: Span, batch: Batch) -> list[Content]:
    return [
        (batch.bodies[index], (batch.options and batch.options[index]) or NO_OPTIONS)
        for index in range(span.offset, span.offset + span.count)
    ]


def present(
    queue: Description,
    request: ReceiveMessage,
    reader: Reader,
    lease: int,
    span: Span,
    contents: list[Content],
) -> Iterator[Result]:
    """The span's messages, with the attributes that the request asks for."""
    wanted = (request.attribute_names or []) + (request.message_system_attribute_names or [])
    first_queue, first_position = span.first_id
    id_of = message_uuid if reader.uuid_ids else message_id
    for index, (body, options) in enumerate(contents):
        own: attributes.Attributes = {}
        if options.headers and request.message_attribute_names:
            own = attributes.from_headers(options.headers, request.message_attribute_names)
        try:
            text = body.decode()
        except UnicodeDecodeError:
            body = base64.b64encode(body)
            text = body.decode()
            # Sent even if not asked for, or the reader would take the base64 for the body.
            own[ENCODING_ATTRIBUTE] = attributes.Attribute("String", "base64")
        message: Result = {
            "MessageId": id_of(first_queue, first_position + index),
            "ReceiptHandle": names.receipt_handle(queue.name, lease, span.position + index),
            "MD5OfBody": attributes.md5(body),
            "Body": text,
        }
        if own:
            message["MessageAttributes"] = attributes.to_json(own)
            message["MD5OfMessageAttributes"] = attributes.digest(own)
        if wanted:
            system = _system_attributes(queue, reader.region, span, first_position + index, options)
            if chosen := {
                name: value
                for name, value in system.items()
                if value and isinstance(value, str) and (name in wanted or "All" in wanted)
            }:
                message["Attributes"] = chosen
        yield message


def _system_attributes(
    queue: Description, region: str, span: Span, position: int, options: Options
) -> dict[str, object]:
    headers = options.headers or {}
    found = {
        "SenderId": names.ACCOUNT,
        "SentTimestamp": str(span.enqueued_ms),
        "ApproximateReceiveCount": str(span.attempts),
        "ApproximateFirstReceiveTimestamp": str(span.first_leased_ms),
        "MessageGroupId": options.key or headers.get(attributes.GROUP_HEADER) or options.tenant,
        "AWSTraceHeader": headers.get(attributes.TRACE_HEADER),
        "DeadLetterQueueSourceArn": span.dead_from and names.queue_arn(region, span.dead_from),
    }
    if queue.is_fifo:
        found["SequenceNumber"] = sequence_number(position)
        found["MessageDeduplicationId"] = options.dedup_id.removeprefix(group_scope(options.key))
    return found


def _dedup_id(queue: Description, message: Outgoing, body: bytes, group: str) -> str:
    dedup_id = names.checked_token("MessageDeduplicationId", message.message_deduplication_id)
    if not dedup_id and not queue.dedups_by_content:
        raise invalid(_NO_DEDUP_ID)
    dedup_id = dedup_id or hashlib.sha256(body).hexdigest()
    return group_scope(group) + dedup_id if queue.dedups_by_group else dedup_id


def group_scope(group: str) -> str:
    """The group's prefix for dedup ids. It is hashed, or the two together could be too long."""
    return hashlib.sha256(group.encode()).hexdigest()[:32] + " "


def sequence_number(position: int) -> str:
    """A FIFO `SequenceNumber`. All have one length, so that they also sort as text."""
    return str(10**18 + position)
