"""DynamoDB Streams and Kinesis through boto3, each as a `ShardedStream`."""

import time
from collections.abc import Collection, Mapping
from email.utils import parsedate_to_datetime
from typing import Any

import boto3
import msgspec
import structlog
from botocore import exceptions
from botocore.config import Config

from blizzard.actors.decoder.errors import BadConfig, SourceFailed
from blizzard.actors.decoder.retry import CALL_TIMEOUT_SECONDS, Unavailable
from blizzard.actors.decoder.sources import shards
from blizzard.actors.decoder.sources.shards import (
    Pace,
    RecordPage,
    Shard,
    ShardListing,
    ShardRecord,
)
from blizzard.actors.decoder.sources.source import MEND, MEND_FROM_TABLE
from blizzard.actors.decoder.sources.start import NEWEST, OLDEST, RESET_KEY, parse_start

_ITERATOR_STARTS = {
    "TRIM_HORIZON": OLDEST,
    "LATEST": NEWEST,
    # No config can give the number. Pinot takes each shard's first.
    "AFTER_SEQUENCE_NUMBER": OLDEST,
    "AT_SEQUENCE_NUMBER": OLDEST,
}
_DESCRIBE_PAUSE_SECONDS = 0.1
# boto3 must not retry: a signal can interrupt the source's own retries, but not boto3's.
_CLIENT_CONFIG = Config(
    connect_timeout=CALL_TIMEOUT_SECONDS, read_timeout=30, retries={"total_max_attempts": 1}
)
_TRANSIENT_CODES: dict[str, type[Unavailable]] = {
    "ExpiredIteratorException": shards.IteratorExpired,
    "TrimmedDataAccessException": shards.Trimmed,
    "ResourceNotFoundException": shards.NotFound,
    "ProvisionedThroughputExceededException": shards.Throttled,
    "LimitExceededException": shards.Throttled,
    "RequestLimitExceeded": shards.Throttled,
    "ThrottlingException": shards.Throttled,
    "KMSThrottlingException": shards.Throttled,
    "ResourceInUseException": Unavailable,
    "ExpiredNextTokenException": Unavailable,
}

log = structlog.get_logger()


def start_of(properties: Mapping[str, str]) -> float:
    """Where to start: by `auto.offset.reset` if set, else by Pinot's older `shardIteratorType`."""
    if RESET_KEY in properties:
        return parse_start(properties[RESET_KEY])
    kind = properties.get("shardIteratorType", "LATEST")
    if kind not in _ITERATOR_STARTS:
        raise BadConfig(
            f'"shardIteratorType" is "{kind}", which is not supported; write TRIM_HORIZON or '
            f'LATEST, or give a time in "{RESET_KEY}"'
        )
    return _ITERATOR_STARTS[kind]


def make_client(service: str, topic: str, properties: Mapping[str, str]) -> Any:
    """What the config leaves out comes from boto3's usual places."""
    if properties.get("iamRoleBasedAccessEnabled", "false").lower() == "true":
        raise BadConfig(
            '"iamRoleBasedAccessEnabled" is not supported; remove it, and name the role as '
            "role_arn in an AWS profile that AWS_PROFILE selects"
        )
    if bool(properties.get("accessKey")) != bool(properties.get("secretKey")):
        raise BadConfig('set both "accessKey" and "secretKey", or neither')
    arn_region = topic.split(":")[3] if topic.count(":") >= 5 else None
    try:
        return boto3.Session().client(
            service,
            region_name=properties.get("region") or arn_region,
            endpoint_url=properties.get("endpoint") or None,
            aws_access_key_id=properties.get("accessKey") or None,
            aws_secret_access_key=properties.get("secretKey") or None,
            config=_CLIENT_CONFIG,
        )
    except exceptions.NoRegionError:
        raise BadConfig('set "region" in the stream config, or AWS_DEFAULT_REGION') from None
    except (exceptions.BotoCoreError, ValueError) as error:
        raise BadConfig(f"cannot set up the AWS client: {error}") from None


class KinesisStream:
    pace = Pace(busy=0.2)
    remedy = MEND_FROM_TABLE

    def __init__(self, client: Any, topic: str, properties: Mapping[str, str]) -> None:
        self.name = f"Kinesis stream {topic}"
        self._client = client
        self._arn = {"StreamARN": topic} if topic.startswith("arn:") else {}
        self._stream = self._arn or {"StreamName": topic}
        self._limit = _page_limit(properties, 10_000)
        self._may_describe = True
        if RESET_KEY not in properties and start_of(properties) == NEWEST:
            log.warning(
                "a first run skips what the stream already holds, which Pinot would read; set "
                f'"stream.kinesis.{RESET_KEY}" to smallest to read it, or to largest to skip it'
            )

    def list_shards(self, stream_id: str = "", known: Collection[str] = ()) -> ShardListing:
        stream_id = self._identify() or stream_id
        answers = [call(self._client.list_shards, **self._stream)]
        while token := answers[-1].get("NextToken"):
            answers.append(call(self._client.list_shards, NextToken=token))
        found = [_shard(entry) for answer in answers for entry in answer["Shards"]]
        return ShardListing(found, service_time(answers[0]), stream_id)

    def iterator(self, shard: str, position: str) -> str:
        kind, _, value = position.partition(" ")
        where = _iterator_arguments(position, "StartingSequenceNumber")
        if kind == shards.SINCE:
            where = {"ShardIteratorType": "AT_TIMESTAMP", "Timestamp": float(value)}
        answer = call(self._client.get_shard_iterator, ShardId=shard, **self._stream, **where)
        return str(answer["ShardIterator"])

    def page(self, shard: str, iterator: str) -> RecordPage:
        answer = call(
            self._client.get_records, ShardIterator=iterator, Limit=self._limit, **self._arn
        )
        records = [
            ShardRecord(
                shard,
                record["SequenceNumber"],
                _epoch_seconds(record.get("ApproximateArrivalTimestamp")),
                record["Data"],
            )
            for record in answer["Records"]
        ]
        behind = answer.get("MillisBehindLatest")
        return RecordPage(records, answer.get("NextShardIterator"), behind and behind / 1000)

    def _identify(self) -> str:
        """A stream that is made again has the same ARN and shard ids, so its age is added."""
        if not self._may_describe:
            return ""
        try:
            answer = call(self._client.describe_stream_summary, **self._stream)
        except SourceFailed as error:
            # Reading needs no such right.
            self._may_describe = False
            log.warning("cannot tell if the stream is ever made again", reason=str(error))
            return ""
        summary = answer["StreamDescriptionSummary"]
        return f"{summary['StreamARN']} {summary['StreamCreationTimestamp'].timestamp():.3f}"


class DynamoDbStream:
    """`topic` is a stream's ARN, or a table whose streams are followed one after another."""

    pace = Pace(busy=0.05)
    remedy = MEND

    def __init__(self, client: Any, tables: Any, topic: str, properties: Mapping[str, str]) -> None:
        self.name = f"DynamoDB stream {topic}"
        self._client = client
        self._tables = tables
        self._table = topic
        self._is_fixed = "/stream/" in topic
        self._arn = topic
        self._limit = _page_limit(properties, 1_000)

    def list_shards(self, stream_id: str = "", known: Collection[str] = ()) -> ShardListing:
        listing = self._list(self._arn) if self._is_fixed else self._follow(stream_id, known)
        self._arn = listing.stream_id
        return listing

    def iterator(self, shard: str, position: str) -> str:
        where = _iterator_arguments(position, "SequenceNumber")
        answer = call(self._client.get_shard_iterator, StreamArn=self._arn, ShardId=shard, **where)
        return str(answer["ShardIterator"])

    def page(self, shard: str, iterator: str) -> RecordPage:
        answer = call(self._client.get_records, ShardIterator=iterator, Limit=self._limit)
        records = [
            ShardRecord(
                shard,
                record["dynamodb"]["SequenceNumber"],
                _epoch_seconds(record["dynamodb"].get("ApproximateCreationDateTime")),
                # This undoes boto3's parsing: bytes become base64, and the time ISO 8601.
                msgspec.json.encode({**record, "eventSourceARN": self._arn}),
            )
            for record in answer["Records"]
        ]
        return RecordPage(records, answer.get("NextShardIterator"), None)

    def _follow(self, arn: str, known: Collection[str]) -> ShardListing:
        try:
            latest = self._latest_arn()
        except (shards.NotFound, _NoStream):
            if not arn:
                raise
            return self._list(arn)  # It outlives its table by a day.
        if arn == latest or not (arn or known):
            return self._list(latest)
        arns = self._arns_up_to(latest)
        if not arn:
            arn = next((each for each in reversed(arns) if self._has_any(each, known)), latest)
        later = [each for each in arns if each > arn] if _same_table(arn, latest) else []
        if arn != latest and _same_table(arn, latest) and self._exists(arn):
            return self._list(arn)._replace(successor_id=[*later, latest][0])
        return self._follow([*later, latest][0], ())

    def _list(self, arn: str) -> ShardListing:
        answers = [call(self._client.describe_stream, StreamArn=arn)]
        while last := answers[-1]["StreamDescription"].get("LastEvaluatedShardId"):
            time.sleep(_DESCRIBE_PAUSE_SECONDS)
            answers.append(
                call(self._client.describe_stream, StreamArn=arn, ExclusiveStartShardId=last)
            )
        if answers[0]["StreamDescription"].get("StreamStatus") == "ENABLING":
            raise shards.NotFound(f"{self.name} is still being enabled")
        entries = [entry for answer in answers for entry in answer["StreamDescription"]["Shards"]]
        return ShardListing(list(map(_shard, entries)), service_time(answers[0]), arn)

    def _exists(self, arn: str) -> bool:
        try:
            description = call(self._client.describe_stream, StreamArn=arn)["StreamDescription"]
        except shards.NotFound:
            return False
        # Some emulators answer for any ARN with the table's present stream.
        return arn.endswith(description.get("StreamLabel") or "")

    def _has_any(self, arn: str, known: Collection[str]) -> bool:
        return any(shard.id in known for shard in self._list(arn).shards)

    def _latest_arn(self) -> str:
        table = call(self._tables.describe_table, TableName=self._table)["Table"]
        if not table.get("LatestStreamArn"):
            raise _NoStream(
                f"the table {self._table} has no stream; enable one with the view type "
                "NEW_IMAGE or NEW_AND_OLD_IMAGES"
            )
        return str(table["LatestStreamArn"])

    def _arns_up_to(self, latest: str) -> list[str]:
        """The table's streams, oldest first: an ARN ends with the time that its stream began."""
        table = {"TableName": latest.split("/")[1]}
        try:
            answers = [call(self._client.list_streams, **table)]
            while last := answers[-1].get("LastEvaluatedStreamArn"):
                answers.append(
                    call(self._client.list_streams, ExclusiveStartStreamArn=last, **table)
                )
        except SourceFailed as error:
            # Reading needs no such right.
            log.warning("cannot look for the table's other streams", reason=str(error))
            return [latest]
        arns = (stream["StreamArn"] for answer in answers for stream in answer["Streams"])
        return [*sorted(arn for arn in arns if arn < latest), latest]


class _NoStream(SourceFailed): ...


def _same_table(arn: str, other: str) -> bool:
    """False if the config now leads to another region or account."""
    return arn.partition("/stream/")[0] == other.partition("/stream/")[0]


def call(operation: Any, **arguments: object) -> Any:
    """Call boto3. A failure that may pass is an `Unavailable`, and any other a `SourceFailed`."""
    try:
        return operation(**arguments)
    except exceptions.ClientError as error:
        if transient := _TRANSIENT_CODES.get(error.response.get("Error", {}).get("Code")):
            raise transient(str(error)) from None
        if error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0) >= 500:
            raise Unavailable(str(error)) from None
        raise SourceFailed(f"AWS refused: {error}") from None
    except (
        exceptions.ConnectionError,
        exceptions.HTTPClientError,
        exceptions.IncompleteReadError,
        exceptions.ChecksumError,
    ) as error:
        raise Unavailable(str(error)) from None
    except exceptions.NoCredentialsError:
        raise SourceFailed(
            'no AWS credentials were found; set AWS_PROFILE, or "accessKey" and "secretKey" in '
            "the stream config"
        ) from None
    except exceptions.BotoCoreError as error:
        raise SourceFailed(f"cannot call AWS: {error}") from None


def _page_limit(properties: Mapping[str, str], most: int) -> int:
    text = properties.get("maxRecordsToFetch", str(most))
    if not text.isdecimal() or int(text) < 1:
        raise BadConfig(f'"maxRecordsToFetch" is "{text}"; it must be a whole number, 1 or more')
    return min(int(text), most)


def _shard(entry: Mapping[str, Any]) -> Shard:
    parents = [entry[name] for name in ("ParentShardId", "AdjacentParentShardId") if name in entry]
    is_closed = "EndingSequenceNumber" in entry.get("SequenceNumberRange", {})
    return Shard(entry["ShardId"], parents, is_closed)


def _iterator_arguments(position: str, sequence_parameter: str) -> dict[str, object]:
    kind, _, value = position.partition(" ")
    if kind == shards.AFTER:
        return {"ShardIteratorType": "AFTER_SEQUENCE_NUMBER", sequence_parameter: value}
    return {"ShardIteratorType": "LATEST" if kind == shards.LATEST else "TRIM_HORIZON"}


def _epoch_seconds(moment: Any) -> float:
    return time.time() if moment is None else float(moment.timestamp())


def service_time(answer: Mapping[str, Any]) -> float:
    """When AWS answered, in whole seconds, since DynamoDB rounds its records' times down."""
    try:
        return parsedate_to_datetime(answer["ResponseMetadata"]["HTTPHeaders"]["date"]).timestamp()
    except (KeyError, ValueError):
        return float(int(time.time()))
