"""A published SNS message as a Blizzard one."""

import base64
import hashlib
import re
from typing import NamedTuple

from blizzard.wire.batch import NO_OPTIONS, Options
from blizzard.wire.filters.candidate import spells_json
from blizzard.wire.ids import message_uuid, parse_message_id
from blizzard.wire.sns import limits, values
from blizzard.wire.sns.envelope import SUBJECT_HEADER
from blizzard.wire.sns.errors import SnsError, invalid
from blizzard.wire.sns.query import Form, Result
from blizzard.wire.sns.topic_attributes import TopicDescription
from blizzard.wire.sqs import message_attributes as attributes
from blizzard.wire.sqs.errors import SqsError
from blizzard.wire.sqs.messages import Prepared, group_scope, sequence_number
from blizzard.wire.sqs.names import checked_token
from blizzard.wire.sqs.shapes import AttributeValue, batch_fault
from blizzard.wire.values import BRIEF_DEDUP_PREFIX

_SUBJECT = re.compile(rf"[^\x00-\x1f\x7f]{{1,{limits.SUBJECT_LENGTH_MAX}}}")


class Checked(NamedTuple):
    """A message with none of the faults that fail a whole batch."""

    form: Form
    own: attributes.Attributes
    group: str
    dedup_id: str
    size: int
    """As SNS counts it."""


def checked_batch(form: Form) -> list[Form]:
    entries = form.listed("PublishBatchRequestEntries.member")
    if fault := batch_fault([entry.get("Id", "") for entry in entries]):
        raise SnsError(*fault)
    return entries


def check(topic: TopicDescription, form: Form, retry_id: str) -> Checked:
    """`retry_id`, unless empty, is the same in each SDK retry."""
    own, message = _attributes(form), form.get("Message", "").encode()
    group = checked_token("MessageGroupId", form.get("MessageGroupId"))
    dedup_id = checked_token("MessageDeduplicationId", form.get("MessageDeduplicationId"))
    if topic.is_fifo:
        if not group:
            raise invalid("The MessageGroupId parameter is required for FIFO topics.")
        if not dedup_id and not topic.dedups_by_content:
            raise invalid(
                "give a MessageDeduplicationId, or turn on the topic's ContentBasedDeduplication."
            )
        dedup_id = dedup_id or hashlib.sha256(message).hexdigest()
        dedup_id = group_scope(group) + dedup_id if topic.dedups_by_group else dedup_id
    elif dedup_id:
        raise invalid("MessageDeduplicationId is only for FIFO topics.")
    else:
        dedup_id = retry_id and BRIEF_DEDUP_PREFIX + retry_id
    return Checked(form, own, group, dedup_id, len(message) + attributes.size_of(own))


def prepare(topic: TopicDescription, message: Checked) -> Prepared:
    body = _body(message.form)
    # To a filter, the plain header "5" would be a number too.
    ambiguous = [
        name
        for name, each in message.own.items()
        if isinstance(each.value, str) and spells_json(each.value)
    ]
    headers = attributes.to_headers(message.own, ambiguous)
    if (subject := message.form.get("Subject")) is not None:
        if not _SUBJECT.fullmatch(subject):
            raise invalid(
                f"Subject is 1 to {limits.SUBJECT_LENGTH_MAX} characters, none a control character."
            )
        headers[SUBJECT_HEADER] = subject
    key, tenant = (message.group, "") if topic.is_fifo else ("", message.group)
    options = Options(key, 0.0, 0.0, message.dedup_id, headers or None, tenant=tenant)
    return Prepared(body, None if options == NO_OPTIONS else options, message.size, {})


def published_result(topic: TopicDescription, id: str) -> Result:
    number, position = parse_message_id(id)
    result = {"MessageId": message_uuid(number, position)}
    return result | {"SequenceNumber": sequence_number(position)} if topic.is_fifo else result


def _body(form: Form) -> bytes:
    text = form.required("Message")
    if structure := form.get("MessageStructure"):
        values.choice("MessageStructure", structure, "json")
        by_protocol = values.json_object("With MessageStructure json, Message", text)
        if not isinstance(by_protocol.get("default"), str):
            raise invalid('with MessageStructure json, Message must have a string at "default".')
        chosen = by_protocol.get("sqs")
        text = chosen if isinstance(chosen, str) else by_protocol["default"]
    return text.encode()


def _attributes(form: Form) -> attributes.Attributes:
    given: dict[str, AttributeValue] = {}
    try:
        for entry in form.listed("MessageAttributes.entry"):
            binary = entry.get("Value.BinaryValue")
            given[entry.get("Name", "")] = AttributeValue(
                data_type=entry.get("Value.DataType", ""),
                string_value=entry.get("Value.StringValue"),
                binary_value=base64.b64decode(binary, validate=True) if binary else None,
            )
        return attributes.parse_attributes(given, limits.MESSAGE_ATTRIBUTES_MAX)
    except ValueError:
        raise SnsError("ParameterValueInvalid", "A BinaryValue must be base64.") from None
    except SqsError as error:
        raise SnsError("ParameterValueInvalid", error.text) from None
