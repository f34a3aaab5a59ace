"""How SNS names topics and subscriptions."""

import re
import uuid

from blizzard.wire.limits import QUEUE_NAME_LENGTH_MAX
from blizzard.wire.sns.errors import invalid
from blizzard.wire.sqs.names import ACCOUNT

_NEW_NAME = re.compile(r"[A-Za-z0-9_-]+(\.fifo)?")
_TOPIC = r"arn:[a-z-]+:sns:[^:]*:[^:]*:([A-Za-z0-9_.-]{1,256})"
_TOPIC_ARN = re.compile(_TOPIC)
_SUBSCRIPTION_ARN = re.compile(_TOPIC + r":([0-9a-f-]{36})")


def check_new_name(name: str) -> None:
    if len(name) > QUEUE_NAME_LENGTH_MAX or not _NEW_NAME.fullmatch(name):
        raise invalid(
            f"Topic Name is 1 to {QUEUE_NAME_LENGTH_MAX} letters, digits, '-' and '_'; "
            "a FIFO topic's ends in .fifo."
        )


def topic_arn(region: str, name: str) -> str:
    return f"arn:aws:sns:{region}:{ACCOUNT}:{name}"


def topic_in_arn(parameter: str, arn: str) -> str:
    match = _TOPIC_ARN.fullmatch(arn)
    if match is None:
        raise invalid(f"{parameter} must be the ARN of a topic, as CreateTopic gives it.")
    return match[1]


def subscription_id(topic: str, queue: str) -> str:
    """Made from the names, so that a subscription made in Python has one too."""
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"blizzard:{topic}:{queue}"))


def subscription_arn(region: str, topic: str, queue: str) -> str:
    return f"{topic_arn(region, topic)}:{subscription_id(topic, queue)}"


def parse_subscription_arn(arn: str) -> tuple[str, str]:
    """The topic, and the subscription's id."""
    match = _SUBSCRIPTION_ARN.fullmatch(arn)
    if match is None:
        raise invalid("SubscriptionArn must be the ARN of a subscription, as Subscribe gives it.")
    return match[1], match[2]
