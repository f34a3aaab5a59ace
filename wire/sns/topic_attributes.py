"""A topic's attributes. The master acts on one, as `retention`, and keeps the rest as metadata."""

import math
import re
from contextlib import suppress
from typing import Any

from blizzard.wire.sns import limits, values
from blizzard.wire.sns.errors import SnsError, invalid
from blizzard.wire.sns.names import topic_arn
from blizzard.wire.sqs.names import ACCOUNT, is_fifo
from blizzard.wire.sqs.protections import check_policy, same_json, unencrypted
from blizzard.wire.sqs.queue_attributes import Changes

_DAY_SECONDS = 86_400
_PERIOD = "MessageRetentionPeriod"
_CHOICES = {
    "ContentBasedDeduplication": ("false", "true"),
    "FifoThroughputScope": ("Topic", "MessageGroup"),
    "SignatureVersion": ("1", "2"),
    "TracingConfig": ("PassThrough", "Active"),
}
_FEEDBACK = re.compile(
    r"(Application|Firehose|HTTP|Lambda|SQS)"
    r"(SuccessFeedbackSampleRate|(Success|Failure)FeedbackRoleArn)"
)
_DELIVERY_POLICY = values.as_json(
    {
        "http": {
            "defaultHealthyRetryPolicy": {
                "minDelayTarget": 20,
                "maxDelayTarget": 20,
                "numRetries": 3,
                "numMaxDelayRetries": 0,
                "numNoDelayRetries": 0,
                "numMinDelayRetries": 0,
                "backoffFunction": "linear",
            },
            "disableSubscriptionOverrides": False,
        }
    }
)


class TopicDescription:
    """A topic as SNS sees it, made from the master's full report on it."""

    def __init__(self, report: dict[str, Any]) -> None:
        self.report = report
        self.name: str = report["name"]
        self.is_fifo = is_fifo(self.name)
        self._stored = stored = values.stored_in(report["metadata"])
        self.dedups_by_content = stored.get("ContentBasedDeduplication") == "true"
        self.dedups_by_group = stored.get("FifoThroughputScope") == "MessageGroup"
        self.message_bytes_max = limits.MESSAGE_BYTES_DEFAULT
        with suppress(KeyError, SnsError):
            self.message_bytes_max = _message_bytes(stored["MaximumMessageSize"])

    def agrees_with(self, changes: Changes) -> bool:
        given = {
            key.removeprefix(values.METADATA_PREFIX): text for key, text in changes.metadata.items()
        }
        given.pop("ArchivePolicy", None)
        found = self.attributes("")
        return all(self.report[name] == value for name, value in changes.settings.items()) and all(
            same_json(found.get(name, ""), text) if text else name not in self._stored
            for name, text in given.items()
        )

    def attributes(self, region: str) -> dict[str, str]:
        report, arn = self.report, topic_arn(region, self.name)
        found = {"DisplayName": "", "Policy": _default_policy(arn)}
        if self.is_fifo:
            found |= {"FifoTopic": "true", "ContentBasedDeduplication": "false"}
        found |= self._stored
        written = found.pop("ArchivePolicy", "")
        if report["retention"]:
            found["ArchivePolicy"] = _archive_policy(written, report["retention"])
            beginning = report["oldest_at"] or report["created_at"]
            found["BeginningArchiveTime"] = values.format_time(round(1000 * beginning))
        return found | {
            "TopicArn": arn,
            "Owner": ACCOUNT,
            "EffectiveDeliveryPolicy": found.get("DeliveryPolicy", _DELIVERY_POLICY),
            "SubscriptionsConfirmed": str(report["subscriptions"]),
            "SubscriptionsPending": "0",
            "SubscriptionsDeleted": "0",
        }


def parse_topic_changes(topic: str, attributes: dict[str, str], encrypted_disks: bool) -> Changes:
    changes = Changes({}, {})
    for name, text in attributes.items():
        if name == "FifoTopic":
            if text.lower() != str(is_fifo(topic)).lower():
                raise invalid("FifoTopic is true for, and only for, a name that ends in .fifo.")
            continue
        if name == "KmsMasterKeyId" and text and not encrypted_disks:
            raise unencrypted(name)
        text = _normal(name, text)
        if name == "ArchivePolicy":
            changes.settings["retention"] = _retention(text)
        if name in ("ArchivePolicy", "ContentBasedDeduplication", "FifoThroughputScope") and (
            not is_fifo(topic)
        ):
            if text not in ("", "false"):
                raise invalid(f"{name} is only for FIFO topics, whose names end in .fifo.")
            continue
        changes.metadata[values.METADATA_PREFIX + name] = text
    return changes


def _normal(name: str, text: str) -> str:
    """The value to keep. An empty one unsets the attribute."""
    if name in _CHOICES:
        return text and values.choice(name, text, *_CHOICES[name])
    if name == "MaximumMessageSize":
        return text and str(_message_bytes(text))
    if name == "Policy":
        if text:
            check_policy(text)
        return text
    if name in ("ArchivePolicy", "DeliveryPolicy"):
        return text if values.json_object(name, values.short_text(name, text)) else ""
    if name == "DisplayName":
        if len(text) > limits.DISPLAY_NAME_LENGTH_MAX:
            raise values.bad_value(name, f"up to {limits.DISPLAY_NAME_LENGTH_MAX} characters")
        return text
    if name != "KmsMasterKeyId" and not _FEEDBACK.fullmatch(name):
        raise invalid(f"{name!r:.80} is not an attribute of a topic that can be set.")
    if name.endswith("SampleRate"):
        return text and str(values.whole_number(name, text, 0, 100))
    return values.short_text(name, text)


def _message_bytes(text: str) -> int:
    return values.whole_number(
        "MaximumMessageSize", text, limits.MESSAGE_BYTES_MIN, limits.MESSAGE_BYTES_MAX
    )


def _retention(text: str) -> int | None:
    policy = values.json_object("ArchivePolicy", text)
    if not policy:
        return None
    if policy.keys() != {_PERIOD}:
        raise values.bad_value("ArchivePolicy", f"only {_PERIOD}, in days")
    days = values.whole_number(_PERIOD, str(policy[_PERIOD]), 1, limits.ARCHIVE_DAYS_MAX)
    return days * _DAY_SECONDS


def _archive_policy(written: str, retention: float) -> str:
    """As it was written, with a number or a string, unless Python has changed it since."""
    with suppress(SnsError):
        if _retention(written) == retention:
            return written
    return values.as_json({_PERIOD: math.ceil(retention / _DAY_SECONDS)})


def _default_policy(arn: str) -> str:
    statement = {
        "Sid": "__default_statement_ID",
        "Effect": "Allow",
        "Principal": {"AWS": "*"},
        "Action": "SNS:*",
        "Resource": arn,
        "Condition": {"StringEquals": {"AWS:SourceOwner": ACCOUNT}},
    }
    return values.as_json(
        {"Version": "2008-10-17", "Id": "__default_policy_ID", "Statement": [statement]}
    )
