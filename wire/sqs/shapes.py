"""What each request holds. Only types are checked here, so that a batch's entries fail singly."""

import json
import re
from contextlib import suppress
from typing import TypeVar

import msgspec

from blizzard.wire.sqs import limits
from blizzard.wire.sqs.errors import SqsError, invalid, missing

_ABSENT = re.compile(r"Object missing required field `(\w+)`")
_SURROGATE = re.compile(rb"\\ud[89a-f]", re.IGNORECASE)
_ENTRY_ID = re.compile(r"[A-Za-z0-9_-]{1,80}")


class Shape(msgspec.Struct, rename="pascal", kw_only=True, gc=False):
    pass


class Page(Shape, kw_only=True):
    next_token: str | None = None
    max_results: int | None = None


class OnQueue(Shape, kw_only=True):
    queue_url: str


class CreateQueue(Shape, kw_only=True):
    queue_name: str
    attributes: dict[str, str] | None = None
    tags: dict[str, str] | None = msgspec.field(default=None, name="tags")


class GetQueueUrl(Shape, kw_only=True):
    queue_name: str


class ListQueues(Page, kw_only=True):
    queue_name_prefix: str | None = None


class ListDeadLetterSourceQueues(Page, kw_only=True):
    queue_url: str


class GetQueueAttributes(OnQueue, kw_only=True):
    attribute_names: list[str] | None = None


class SetQueueAttributes(OnQueue, kw_only=True):
    attributes: dict[str, str]


class TagQueue(OnQueue, kw_only=True):
    tags: dict[str, str]


class UntagQueue(OnQueue, kw_only=True):
    tag_keys: list[str]


class AttributeValue(Shape, kw_only=True):
    data_type: str = ""
    string_value: str | None = None
    binary_value: bytes | None = None
    string_list_values: list[str] | None = None
    binary_list_values: list[bytes] | None = None


class Entry(Shape, kw_only=True):
    id: str = ""


class Outgoing(Entry, kw_only=True):
    message_body: str | None = None
    delay_seconds: int | None = None
    message_attributes: dict[str, AttributeValue] | None = None
    message_system_attributes: dict[str, AttributeValue] | None = None
    message_deduplication_id: str | None = None
    message_group_id: str | None = None


class SendMessage(Outgoing, kw_only=True):
    queue_url: str


class SendMessageBatch(OnQueue, kw_only=True):
    entries: list[Outgoing] | None = None


class ReceiveMessage(OnQueue, kw_only=True):
    attribute_names: list[str] | None = None
    message_system_attribute_names: list[str] | None = None
    message_attribute_names: list[str] | None = None
    max_number_of_messages: int | None = None
    visibility_timeout: int | None = None
    wait_time_seconds: int | None = None
    receive_request_attempt_id: str | None = None


class Held(Entry, kw_only=True):
    """A message to delete, or whose visibility is to change."""

    receipt_handle: str | None = None
    visibility_timeout: int | None = None


class OnMessage(Held, kw_only=True):
    queue_url: str


class OnMessages(OnQueue, kw_only=True):
    entries: list[Held] | None = None


class StartMessageMoveTask(Shape, kw_only=True):
    source_arn: str
    destination_arn: str | None = None
    max_number_of_messages_per_second: int | None = None


class ListMessageMoveTasks(Shape, kw_only=True):
    source_arn: str
    max_results: int | None = None


class CancelMessageMoveTask(Shape, kw_only=True):
    task_handle: str


S = TypeVar("S", bound=Shape)
E = TypeVar("E", bound=Entry)


def decode(body: bytes, shape: type[S]) -> S:
    try:
        return msgspec.json.decode(body or b"{}", type=shape)
    except msgspec.ValidationError as error:
        absent = _ABSENT.match(str(error))
        raise missing(absent[1]) if absent else invalid(f"{error!s:.200}.") from None
    except (ValueError, RecursionError) as error:
        if _has_lone_surrogate(body):
            raise SqsError("InvalidMessageContents", "The request has a lone surrogate.") from None
        raise SqsError("SerializationException", f"The body is not JSON: {error!s:.200}.") from None


def _has_lone_surrogate(refused: bytes) -> bool:
    """Whether msgspec refused the body only for half a surrogate pair, which `json` accepts."""
    with suppress(ValueError, RecursionError):
        return bool(_SURROGATE.search(refused) and json.loads(refused))
    return False


def in_range(name: str, value: int | None, lowest: int, highest: int, default: int) -> int:
    if value is not None and not lowest <= value <= highest:
        raise invalid(f"{name} must be from {lowest} to {highest}.")
    return default if value is None else value


def checked_batch(entries: list[E] | None) -> list[E]:
    if fault := batch_fault([entry.id for entry in entries or ()]):
        raise SqsError(*fault)
    return entries or []


def batch_fault(ids: list[str]) -> tuple[str, str] | None:
    """The code and text of what is wrong with a batch's ids. SNS has the same rules."""
    if not ids:
        return "EmptyBatchRequest", "The batch has no entries."
    if len(ids) > limits.BATCH_ENTRIES_MAX:
        return (
            "TooManyEntriesInBatchRequest",
            f"The batch has {len(ids)} entries, and the limit is {limits.BATCH_ENTRIES_MAX}.",
        )
    if not all(map(_ENTRY_ID.fullmatch, ids)):
        return "InvalidBatchEntryId", "An Id is 1 to 80 letters, digits, '-' and '_'."
    if len(set(ids)) < len(ids):
        return "BatchEntryIdsNotDistinct", "Two entries of the batch have the same Id."
    return None
