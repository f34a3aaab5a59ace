"""A queue's attributes. The master acts on two, as settings, and keeps the rest as metadata."""

import re
from typing import Any, NamedTuple

import msgspec

from blizzard.wire.sqs import limits
from blizzard.wire.sqs.errors import SqsError, invalid
from blizzard.wire.sqs.names import is_fifo, name_in_arn, queue_arn
from blizzard.wire.sqs.protections import check_policy, same_json, unencrypted

_PREFIX = "sqs."
_WHOLE_NUMBER = re.compile(r"[0-9]{1,10}")
_KEY, _KEY_REUSE, _MANAGED = (
    "KmsMasterKeyId",
    "KmsDataKeyReusePeriodSeconds",
    "SqsManagedSseEnabled",
)
_RANGES = {
    _KEY_REUSE: (limits.KEY_REUSE_MIN, limits.KEY_REUSE_MAX),
    "DelaySeconds": (0, limits.DELAY_MAX),
    "MaximumMessageSize": (limits.MESSAGE_BYTES_MIN, limits.MESSAGE_BYTES_MAX),
    "MessageRetentionPeriod": (limits.RETENTION_MIN, limits.RETENTION_MAX),
    "ReceiveMessageWaitTimeSeconds": (0, limits.WAIT_MAX),
    "VisibilityTimeout": (0, limits.VISIBILITY_MAX),
}
_DEFAULTS = {
    "DelaySeconds": "0",
    "MaximumMessageSize": str(limits.MESSAGE_BYTES_MAX),
    "ReceiveMessageWaitTimeSeconds": "0",
    "VisibilityTimeout": "30",
    _MANAGED: "false",
    _KEY_REUSE: "300",
}
# The first of each is the default.
_FIFO_CHOICES = {
    "ContentBasedDeduplication": ("false", "true"),
    "DeduplicationScope": ("queue", "messageGroup"),
    "FifoThroughputLimit": ("perQueue", "perMessageGroupId"),
}
_CHOICES = _FIFO_CHOICES | {_MANAGED: ("false", "true")}
_OPTIONAL = ("RedriveAllowPolicy", "Policy", _KEY)
_SOMETIMES_ABSENT = {*_OPTIONAL, _KEY_REUSE, "RedrivePolicy", "FifoQueue", "MessageRetentionPeriod"}

NEW_QUEUE_SETTINGS = {"max_attempts": None, "retention": limits.RETENTION_DEFAULT}


class Changes(NamedTuple):
    settings: dict[str, Any]
    metadata: dict[str, str]


class Description:
    """A queue as SQS sees it, made from the master's full report on it."""

    def __init__(self, report: dict[str, Any]) -> None:
        self.report = report
        self.name: str = report["name"]
        self.is_fifo = is_fifo(self.name)
        self._stored = dict(_DEFAULTS)
        if self.is_fifo:
            self._stored |= {name: choices[0] for name, choices in _FIFO_CHOICES.items()}
        for name in (*self._stored, *_OPTIONAL):
            text = report["metadata"].get(_PREFIX + name)
            if text and _is_valid(name, text):
                self._stored[name] = text
        if _KEY not in self._stored:
            del self._stored[_KEY_REUSE]
        self.delay = int(self._stored["DelaySeconds"])
        self.message_bytes_max = int(self._stored["MaximumMessageSize"])
        self.wait = int(self._stored["ReceiveMessageWaitTimeSeconds"])
        self.visibility = int(self._stored["VisibilityTimeout"])
        self.dedups_by_content = self._stored.get("ContentBasedDeduplication") == "true"
        self.dedups_by_group = self._stored.get("DeduplicationScope") == "messageGroup"

    def agrees_with(self, changes: Changes) -> bool:
        return all(self.report[name] == value for name, value in changes.settings.items()) and all(
            self._has(key.removeprefix(_PREFIX), text) for key, text in changes.metadata.items()
        )

    def _has(self, name: str, text: str) -> bool:
        if name == "Policy":
            return same_json(self._stored.get(name, ""), text)
        return self._stored.get(name, text if name == _KEY_REUSE else "") == text

    def takes_dead_letters_of(self, source: str) -> bool:
        policy = self._stored.get("RedriveAllowPolicy")
        allowed = None if policy is None else _allowed_sources(policy)
        return allowed is None or source in allowed

    def attributes(self, region: str, wanted: list[str]) -> dict[str, str]:
        report = self.report
        found = self._stored | {
            "QueueArn": queue_arn(region, self.name),
            "ApproximateNumberOfMessages": str(report["ready"]),
            "ApproximateNumberOfMessagesNotVisible": str(report["leased"]),
            "ApproximateNumberOfMessagesDelayed": str(report["delayed"]),
            "CreatedTimestamp": str(int(report["created_at"])),
            "LastModifiedTimestamp": str(int(report["configured_at"])),
        }
        if self.is_fifo:
            found["FifoQueue"] = "true"
        if report["retention"] is not None:
            found["MessageRetentionPeriod"] = str(round(report["retention"]))
        if report["dead_queue"] and report["max_attempts"]:
            target = queue_arn(region, report["dead_queue"])
            policy = {"deadLetterTargetArn": target, "maxReceiveCount": report["max_attempts"]}
            found["RedrivePolicy"] = msgspec.json.encode(policy).decode()
        known = {"All", *found, *_SOMETIMES_ABSENT, *_FIFO_CHOICES}
        if unknown := [name for name in wanted if name not in known]:
            raise _unknown(unknown[0])
        return {name: text for name, text in found.items() if name in wanted or "All" in wanted}


def parse_changes(queue: str, attributes: dict[str, str], encrypted_disks: bool) -> Changes:
    changes = Changes({}, {})
    for name, text in (attributes | _encryption(attributes, encrypted_disks)).items():
        if name == _KEY_REUSE and not text:
            continue
        if name == "FifoQueue":
            if text.lower() != str(is_fifo(queue)).lower():
                raise invalid("FifoQueue is true for, and only for, a name that ends in .fifo.")
        elif name == "RedrivePolicy":
            changes.settings.update(_redrive_settings(queue, text))
        elif name == "MessageRetentionPeriod":
            changes.settings["retention"] = int(_normal(name, text))
        elif name in _FIFO_CHOICES and not is_fifo(queue):
            raise _unknown(name)
        else:
            changes.metadata[_PREFIX + name] = _normal(name, text)
    return changes


def _encryption(attributes: dict[str, str], encrypted_disks: bool) -> dict[str, str]:
    """What else changes: turning on one kind of encryption turns off the other."""
    has_key, is_managed = attributes.get(_KEY), attributes.get(_MANAGED, "").lower() == "true"
    if (has_key or is_managed) and not encrypted_disks:
        raise unencrypted(_KEY if has_key else _MANAGED)
    if has_key and is_managed:
        raise invalid(f"A queue has one kind of encryption; give {_KEY} or {_MANAGED}, not both.")
    return {_MANAGED: "false"} if has_key else {_KEY: ""} if is_managed else {}


def _normal(name: str, text: str) -> str:
    """One spelling for each value, so that values can be compared."""
    if name in _RANGES:
        return str(_number(name, text, *_RANGES[name]))
    if name in _CHOICES:
        for choice in _CHOICES[name]:
            if choice.lower() == text.lower():
                return choice
        raise _bad_value(name, " or ".join(_CHOICES[name]))
    if name == _KEY:
        if len(text) > limits.KEY_ID_LENGTH_MAX:
            raise _bad_value(name, f"up to {limits.KEY_ID_LENGTH_MAX} characters")
        return text
    if name == "Policy":
        if text:
            check_policy(text)
        return text
    if name != "RedriveAllowPolicy":
        raise _unknown(name)
    if text:
        _allowed_sources(text)
    return text and msgspec.json.encode(_json_object(name, text), order="sorted").decode()


def _is_valid(name: str, text: str) -> bool:
    """Whether a stored value is usable. Any client can write metadata, so it may not be."""
    try:
        return _normal(name, text) == text
    except SqsError:
        return False


def _redrive_settings(queue: str, text: str) -> dict[str, Any]:
    policy = _json_object("RedrivePolicy", text or "{}")
    if not policy:
        return {"dead_queue": None, "max_attempts": None}
    if not policy.keys() <= {"deadLetterTargetArn", "maxReceiveCount"}:
        raise _bad_value("RedrivePolicy", "only deadLetterTargetArn and maxReceiveCount")
    target = name_in_arn("deadLetterTargetArn", policy.get("deadLetterTargetArn"))
    if is_fifo(target) != is_fifo(queue):
        raise invalid("A queue and its dead-letter queue must both be FIFO, or both standard.")
    count = str(policy.get("maxReceiveCount", limits.RECEIVE_COUNT_DEFAULT))
    attempts = _number("maxReceiveCount", count, 1, limits.RECEIVE_COUNT_MAX)
    return {"dead_queue": target, "max_attempts": attempts}


def _allowed_sources(text: str) -> list[str] | None:
    """The queues that may send dead letters here, or None if all may."""
    match _json_object("RedriveAllowPolicy", text):
        case {"redrivePermission": "allowAll", **rest} if not rest:
            return None
        case {"redrivePermission": "denyAll", **rest} if not rest:
            return []
        case {"redrivePermission": "byQueue", "sourceQueueArns": list(arns), **rest} if (
            not rest and 1 <= len(arns) <= limits.ALLOWED_SOURCES_MAX
        ):
            return [name_in_arn("Each of sourceQueueArns", arn) for arn in arns]
    raise _bad_value(
        "RedriveAllowPolicy",
        "a redrivePermission of allowAll, denyAll, or byQueue with 1 to 10 sourceQueueArns",
    )


def _json_object(name: str, text: str) -> dict[str, Any]:
    try:
        return msgspec.json.decode(text, type=dict[str, Any])
    except (ValueError, RecursionError):
        raise _bad_value(name, "a JSON object") from None


def _number(name: str, text: str, lowest: int, highest: int) -> int:
    if not _WHOLE_NUMBER.fullmatch(text) or not lowest <= int(text) <= highest:
        raise _bad_value(name, f"a whole number from {lowest} to {highest}")
    return int(text)


def _bad_value(name: str, expected: str) -> SqsError:
    return SqsError("InvalidAttributeValue", f"{name} takes {expected}.")


def _unknown(name: str) -> SqsError:
    return SqsError("InvalidAttributeName", f"Unknown attribute {name!r:.80} for this queue.")
