"""A DynamoDB table's present items, read consistently and dressed as change records."""

import base64
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC, datetime
from itertools import chain, repeat
from threading import Event, Lock
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw, Struct

from blizzard.actors.decoder.retry import Stopped, keep_trying
from blizzard.actors.decoder.sources.aws import call, service_time

TaggedKey = dict[str, dict[str, str]]
"""As in JSON, so a binary value is base64."""

KEYS_PER_GET = 100
# Records are stamped by other machines than the one that dates an answer. A read is dated this
# much too early, so that every change that it may have missed counts as later.
CLOCK_MARGIN_SECONDS = 60
_UNPROCESSED_PAUSE_SECONDS = 0.2


class Description(NamedTuple):
    arn: str
    key_types: dict[str, str]
    """The tag of each key attribute, the partition key first."""
    item_count: int
    """As of some hours ago."""
    created_at: float
    stream_arn: str | None
    """None if the stream is off."""
    stream_created_at: float
    has_new_images: bool
    time: float
    """By the service's clock."""


class ScanPage(Struct, rename="pascal"):
    items: list[Raw] = []
    last_evaluated_key: TaggedKey | None = None


class _Got(Struct, rename="pascal"):
    responses: dict[str, list[Raw]] = {}
    unprocessed_keys: dict[str, dict[str, Any]] = {}


_decode_attributes = msgspec.json.Decoder(dict[str, Raw]).decode


class Table:
    def __init__(self, client: Any, name: str, stop: Event) -> None:
        self.name = name
        self.client = client
        self._stop = stop
        self._retrying = Lock()
        for operation in ("Scan", "BatchGetItem"):
            client.meta.events.register(f"before-parse.dynamodb.{operation}", _keep_unparsed)

    def describe(self) -> Description:
        """One attempt."""
        answer = call(self.client.describe_table, TableName=self.name)
        table = answer["Table"]
        tags = {a["AttributeName"]: a["AttributeType"] for a in table["AttributeDefinitions"]}
        key = sorted(table["KeySchema"], key=lambda part: part["KeyType"])
        stream = table.get("StreamSpecification", {})
        return Description(
            table["TableArn"],
            {part["AttributeName"]: tags[part["AttributeName"]] for part in key},
            table.get("ItemCount", 0),
            table["CreationDateTime"].timestamp(),
            table.get("LatestStreamArn") if stream.get("StreamEnabled") else None,
            _label_time(table.get("LatestStreamLabel", "")),
            stream.get("StreamViewType", "").startswith("NEW_"),
            service_time(answer),
        )

    def is_empty(self) -> bool:
        """One attempt."""
        answer = call(self.client.scan, TableName=self.name, Limit=1)
        return not msgspec.json.decode(answer["Unparsed"], type=ScanPage).items

    def scan(self, segment: int, of: int, after: TaggedKey | None, limit: int | None) -> ScanPage:
        request = {"TableName": self.name, "Segment": segment, "TotalSegments": of}
        if after:
            request["ExclusiveStartKey"] = _for_boto(after)
        if limit:
            request["Limit"] = limit
        body = self._read(self.client.scan, ConsistentRead=True, **request)
        return msgspec.json.decode(body, type=ScanPage)

    def get(self, keys: Sequence[TaggedKey]) -> list[Raw]:
        """The items that exist, of up to `KEYS_PER_GET`."""
        items: list[Raw] = []
        while keys:
            request = {self.name: {"Keys": list(map(_for_boto, keys)), "ConsistentRead": True}}
            body = self._read(self.client.batch_get_item, RequestItems=request)
            got = msgspec.json.decode(body, type=_Got)
            items += got.responses.get(self.name, [])
            keys = got.unprocessed_keys.get(self.name, {}).get("Keys", [])
            if keys and self._stop.wait(_UNPROCESSED_PAUSE_SECONDS):
                raise Stopped
        return items

    def _read(self, operation: Any, **request: object) -> bytes:
        # Reads that fail together try again one at a time, or they could overload it for ever.
        turns: Iterator[AbstractContextManager[object]] = chain(
            [nullcontext()], repeat(self._retrying)
        )

        def attempt() -> Any:
            with next(turns):
                return call(operation, **request)

        answer = keep_trying(attempt, self._stop, "the table")
        return bytes(answer["Unparsed"])


def key_of(item: Raw, table: Description) -> dict[str, Raw]:
    attributes = _decode_attributes(item)
    return {name: attributes[name] for name in table.key_types}


def as_record(
    key: Mapping[str, object], item: Raw | None, table: Description, at: float, **more: str
) -> bytes:
    """A record that makes the key's item this one, or with None deletes it."""
    change = {"Keys": key, "NewImage": item, "ApproximateCreationDateTime": int(at * 1000)}
    event_name = more.pop("eventName", "REMOVE" if item is None else "INSERT")
    record = {"eventName": event_name, "eventSourceARN": table.arn, "dynamodb": change | more}
    return msgspec.json.encode(record)


def _keep_unparsed(
    response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **_: object
) -> None:
    """The items are already in the form that records have, and boto3 is slow to parse them."""
    if response_dict["status_code"] == 200:
        customized_response_dict["Unparsed"], response_dict["body"] = response_dict["body"], b"{}"


def _for_boto(key: TaggedKey) -> dict[str, Any]:
    return {
        name: {"B": base64.b64decode(tagged["B"])} if "B" in tagged else tagged
        for name, tagged in key.items()
    }


def _label_time(label: str) -> float:
    """A stream's label is the time that it began."""
    try:
        return datetime.fromisoformat(label).replace(tzinfo=UTC).timestamp()
    except ValueError:
        return time.time()
