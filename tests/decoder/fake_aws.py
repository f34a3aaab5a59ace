"""The parts of DynamoDB Streams and Kinesis that moto lacks, in place of a boto3 client.

Every page of a listing holds one shard, and a page of records is preceded by empty ones.
"""

import json
import time
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime

from botocore.exceptions import ClientError

from .samples import record

EMPTY_PAGES = 2
TABLE = "arn:aws:dynamodb:r:1:table/t"


def refusal(code, status=400):
    answer = {"Error": {"Code": code}, "ResponseMetadata": {"HTTPStatusCode": status}}
    return ClientError(answer, "GetRecords")


@dataclass
class FakeShard:
    parents: tuple
    records: list = field(default_factory=list)
    trimmed: int = 0
    is_closed: bool = False


class FakeAws:
    def __init__(self, is_kinesis):
        self.is_kinesis = is_kinesis
        self.shards = {}
        self.failures = []
        """What the next calls for records raise."""
        self.empty_pages = EMPTY_PAGES
        self.calls = Counter()
        self.streams = {f"{TABLE}/stream/1": self.shards}
        self.denied = set()

    def replace_stream(self):
        """Close every shard, and begin another stream. Kinesis forgets the old one at once."""
        for shard in self.shards.values():
            shard.is_closed = True
        self.shards = {}
        self.streams[f"{TABLE}/stream/{int(max(self.streams)[-1]) + 1}"] = self.shards

    def describe_table(self, TableName):
        return {"Table": {"LatestStreamArn": max(self.streams)}}

    def list_streams(self, TableName, ExclusiveStartStreamArn="~"):
        self._allow("list_streams")
        arns = sorted(arn for arn in self.streams if arn < ExclusiveStartStreamArn)
        last = arns[-1] if arns[1:] else None
        return {"Streams": [{"StreamArn": arns[-1]}], "LastEvaluatedStreamArn": last}

    def describe_stream_summary(self, StreamName):
        self._allow("describe_stream_summary")
        created = datetime.fromtimestamp(int(max(self.streams)[-1]), UTC)
        return {
            "StreamDescriptionSummary": {"StreamARN": "arn", "StreamCreationTimestamp": created}
        }

    def open(self, name, *parents):
        self.shards[name] = FakeShard(parents)
        for parent in set(parents) & self.shards.keys():
            self.shards[parent].is_closed = True

    def put(self, shard, *keys, age=0):
        moment = datetime.fromtimestamp(int(time.time() - age), UTC)
        self.shards[shard].records += [(key, moment) for key in keys]

    def list_shards(self, StreamName=None, NextToken=None):
        assert (StreamName is None) != (NextToken is None)
        entries, last = self._listing_after(self.shards, NextToken)
        return {"Shards": entries, "NextToken": last}

    def describe_stream(self, StreamArn, ExclusiveStartShardId=None):
        entries, last = self._listing_after(self._stream(StreamArn), ExclusiveStartShardId)
        return {"StreamDescription": {"Shards": entries, "LastEvaluatedShardId": last}}

    def get_shard_iterator(self, ShardId, ShardIteratorType, **where):
        arn = where.get("StreamArn", max(self.streams))
        shard = self._stream(arn)[ShardId]
        if ShardIteratorType == "AFTER_SEQUENCE_NUMBER":
            index = int(where["StartingSequenceNumber" if self.is_kinesis else "SequenceNumber"])
        elif ShardIteratorType == "AT_TIMESTAMP":
            assert self.is_kinesis
            index = sum(moment.timestamp() < where["Timestamp"] for _, moment in shard.records)
        else:
            index = {"TRIM_HORIZON": shard.trimmed, "LATEST": len(shard.records)}[ShardIteratorType]
        return {"ShardIterator": f"{arn} {ShardId} {index} {self.empty_pages}"}

    def get_records(self, ShardIterator, Limit):
        if self.failures and (failure := self.failures.pop(0)):
            raise failure
        arn, name, index, empty_pages = ShardIterator.split()
        shard, index, empty_pages = self._stream(arn)[name], int(index), int(empty_pages)
        if index < shard.trimmed:
            raise refusal("TrimmedDataAccessException")
        end = index if empty_pages else min(index + 2, len(shard.records))
        answer = {"Records": [self._record(shard, number) for number in range(index, end)]}
        if empty_pages or end < len(shard.records) or not shard.is_closed:
            left = (empty_pages - 1) % (self.empty_pages + 1)
            answer["NextShardIterator"] = f"{arn} {name} {end} {left}"
        if self.is_kinesis:
            answer["MillisBehindLatest"] = 1000 * (len(shard.records) - end)
        return answer

    def _record(self, shard, index):
        key, moment = shard.records[index]
        sequence = str(index + 1)
        if not self.is_kinesis:
            return record(key, time=moment, sequence=sequence)
        data = json.dumps(record(key)).encode()
        return {"SequenceNumber": sequence, "ApproximateArrivalTimestamp": moment, "Data": data}

    def _allow(self, call):
        if call in self.denied:
            raise refusal("AccessDeniedException")

    def _stream(self, arn):
        if arn not in self.streams:
            raise refusal("ResourceNotFoundException")
        return self.streams[arn]

    def _listing_after(self, shards, last):
        self.calls["listings"] += last is None
        names = sorted(name for name in shards if last is None or name > last)
        shard = shards[names[0]]
        entry = dict(zip(["ParentShardId", "AdjacentParentShardId"], shard.parents, strict=False))
        entry["ShardId"] = names[0]
        entry["SequenceNumberRange"] = {"EndingSequenceNumber": "9"} if shard.is_closed else {}
        return [entry], names[0] if names[1:] else None
