"""The parts of DynamoDB Streams and Kinesis that moto lacks, in place of a boto3 client.

Every page of a listing holds one shard, and a page of records is preceded by empty ones.
"""

import json
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime

from botocore.exceptions import ClientError

from .samples import record

EMPTY_PAGES = 2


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

    def open(self, name, *parents):
        self.shards[name] = FakeShard(parents)
        for parent in set(parents) & self.shards.keys():
            self.shards[parent].is_closed = True

    def put(self, shard, *keys, age=0):
        moment = datetime.fromtimestamp(int(time.time() - age), UTC)
        self.shards[shard].records += [(key, moment) for key in keys]

    def list_shards(self, StreamName=None, NextToken=None):
        assert (StreamName is None) != (NextToken is None)
        entries, last = self._listing_after(NextToken)
        return {"Shards": entries, "NextToken": last}

    def describe_stream(self, StreamArn, ExclusiveStartShardId=None):
        entries, last = self._listing_after(ExclusiveStartShardId)
        return {"StreamDescription": {"Shards": entries, "LastEvaluatedShardId": last}}

    def get_shard_iterator(self, ShardId, ShardIteratorType, **where):
        shard = self.shards[ShardId]
        if ShardIteratorType == "AFTER_SEQUENCE_NUMBER":
            index = int(where["StartingSequenceNumber" if self.is_kinesis else "SequenceNumber"])
        elif ShardIteratorType == "AT_TIMESTAMP":
            assert self.is_kinesis
            index = sum(moment.timestamp() < where["Timestamp"] for _, moment in shard.records)
        else:
            index = {"TRIM_HORIZON": shard.trimmed, "LATEST": len(shard.records)}[ShardIteratorType]
        return {"ShardIterator": f"{ShardId} {index} {EMPTY_PAGES}"}

    def get_records(self, ShardIterator, Limit):
        if self.failures and (failure := self.failures.pop(0)):
            raise failure
        name, index, empty_pages = ShardIterator.split()
        shard, index, empty_pages = self.shards[name], int(index), int(empty_pages)
        if index < shard.trimmed:
            raise refusal("TrimmedDataAccessException")
        end = index if empty_pages else min(index + 2, len(shard.records))
        answer = {"Records": [self._record(shard, number) for number in range(index, end)]}
        if empty_pages or end < len(shard.records) or not shard.is_closed:
            answer["NextShardIterator"] = f"{name} {end} {(empty_pages - 1) % (EMPTY_PAGES + 1)}"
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

    def _listing_after(self, last):
        names = sorted(name for name in self.shards if last is None or name > last)
        shard = self.shards[names[0]]
        entry = dict(zip(["ParentShardId", "AdjacentParentShardId"], shard.parents, strict=False))
        entry["ShardId"] = names[0]
        entry["SequenceNumberRange"] = {"EndingSequenceNumber": "9"} if shard.is_closed else {}
        return [entry], names[0] if names[1:] else None
