"""A topic's message as SQS receives it. The body is stored once, so its envelope is made here."""

import base64
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from blizzard.wire.batch import Options
from blizzard.wire.ids import message_uuid
from blizzard.wire.sns import names
from blizzard.wire.sns.values import format_time
from blizzard.wire.sqs import message_attributes as attributes
from blizzard.wire.sqs.messages import ENCODING_ATTRIBUTE, Content, sequence_number
from blizzard.wire.sqs.names import is_fifo
from blizzard.wire.values import Published

# A subscription's mark, which the master puts on all that it delivers. So a backlog keeps its form
# when the subscription changes or ends.
ENVELOPED = "sns.envelope"
SUBJECT_HEADER = "AWS.Subject"
_REPLAYED = "Replayed"


class Route(NamedTuple):
    """How some neighbouring messages came to a reader."""

    topic: str
    published: Published
    queue: str
    region: str
    endpoint: str


def as_delivered(route: Route, contents: list[Content]) -> list[Content]:
    if route.published.mark == ENVELOPED:
        return [_enveloped(route, index, *each) for index, each in enumerate(contents)]
    if route.published.is_replay:
        return [
            (body, replace(options, headers={_REPLAYED: "true", **(options.headers or {})}))
            for body, options in contents
        ]
    return contents


def _enveloped(route: Route, index: int, body: bytes, options: Options) -> Content:
    published, headers = route.published, options.headers or {}
    position = published.position + index
    own = attributes.from_headers(headers, ["All"])
    try:
        text = body.decode()
    except UnicodeDecodeError:
        text = base64.b64encode(body).decode()
        own[ENCODING_ATTRIBUTE] = attributes.Attribute("String", "base64")
    envelope: dict[str, Any] = {
        "Type": "Notification",
        "MessageId": message_uuid(published.topic, position),
        "TopicArn": names.topic_arn(route.region, route.topic),
    }
    if isinstance(subject := headers.get(SUBJECT_HEADER), str):
        envelope["Subject"] = subject
    envelope |= {"Message": text, "Timestamp": format_time(published.time_ms)}
    if is_fifo(route.topic):
        envelope["SequenceNumber"] = sequence_number(position)
    else:
        # Parsers want these fields. Nothing is signed, so a check of them fails, as it should.
        envelope["SignatureVersion"] = "1"
        envelope["Signature"] = "unsigned"
        envelope["SigningCertURL"] = f"{route.endpoint}/unsigned.pem"
    arn = names.subscription_arn(route.region, route.topic, route.queue)
    envelope["UnsubscribeURL"] = f"{route.endpoint}/?Action=Unsubscribe&SubscriptionArn={arn}"
    if own:
        envelope["MessageAttributes"] = {
            name: {"Type": each.data_type, "Value": each.value} for name, each in own.items()
        }
    if published.is_replay:
        envelope[_REPLAYED] = True
    system = {
        name: headers[name] for name in headers if name.startswith(attributes.RESERVED_PREFIX)
    }
    return msgspec.json.encode(envelope), replace(options, headers=system)
