"""`blizzard decode` against a script that uses json and boto3, each timed as a whole process."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import cycle, islice
from pathlib import Path
from random import Random
from statistics import median
from typing import Annotated, Any

import typer
from boto3.dynamodb.types import TypeSerializer

from bench.options import RepeatsOption
from bench.report import median_with_spread

# It does the least that gives the same rows: no old image is decoded unless it is needed.
# Numbers are printed as strings, the one way in which `json` keeps all their digits.
_SCRIPT = """
import json, sys
from boto3.dynamodb.types import TypeDeserializer

deserialize = TypeDeserializer().deserialize
encode = json.JSONEncoder(default=lambda v: list(v) if isinstance(v, set) else str(v)).encode
with open(sys.argv[1], encoding="utf-8") as lines, open(1, "w", encoding="utf-8") as output:
    for line in lines:
        record = json.loads(line)
        body, deleted = record["dynamodb"], record["eventName"] == "REMOVE"
        image = {**body["Keys"], **body["OldImage" if deleted else "NewImage"]}
        row = {name: deserialize(value) for name, value in image.items()}
        row["_time"] = int(body["ApproximateCreationDateTime"] * 1000)
        row["_deleted"] = deleted
        output.write(encode(row) + "\\n")
"""
_OURS, _THEIRS = "blizzard decode", "json and boto3"
_COMMANDS = {
    _OURS: [sys.executable, "-m", "blizzard", "decode"],
    _THEIRS: [sys.executable, "-c", _SCRIPT],
}
# A child's peak memory starts from its parent's, so a bare interpreter launches and measures it.
PEAK_MEMORY = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
PEAK_UNITS_PER_MIB = 2**20 if sys.platform == "darwin" else 2**10
_DISTINCT_RECORDS = 2_000
_FLAT_GROWTH_MAX = 1.1
_ARN = "arn:aws:dynamodb:eu-north-1:111122223333:table/Orders/stream/2024-01-08T09:00:00.000"


def decode(
    records: Annotated[int, typer.Option(min=10, help="How many in the file.")] = 1_000_000,
    repeats: RepeatsOption = 3,
) -> None:
    """Time `blizzard decode` against a script that uses json and boto3, and watch its memory."""
    lines = list(record_lines(_DISTINCT_RECORDS))
    with tempfile.TemporaryDirectory() as directory:
        small, large = Path(directory, "small.jsonl"), Path(directory, "large.jsonl")
        _write(small, lines, len(lines))
        _check_rows_agree(small, len(lines))
        _write(small, lines, records // 10)
        _write(large, lines, records)
        _report_speed(large, records, repeats)
        _report_memory(small, large, records)


def _report_speed(path: Path, count: int, repeats: int) -> None:
    rates: dict[str, list[float]] = {name: [] for name in _COMMANDS}
    cpu_rates: dict[str, list[float]] = {name: [] for name in _COMMANDS}
    for _ in range(repeats):
        for name, command in _COMMANDS.items():
            started, cpu_before = time.perf_counter(), _children_cpu_seconds()
            subprocess.run([*command, path], stdout=subprocess.DEVNULL, check=True)
            rates[name].append(count / (time.perf_counter() - started))
            cpu_rates[name].append(count / (_children_cpu_seconds() - cpu_before))
    print(f"{count:,} records of {os.path.getsize(path) // count} bytes, start-up included\n")
    print("| program | records a second | records a CPU second |\n| --- | --- | --- |")
    for name, samples in rates.items():
        print(f"| {name} | {median_with_spread(samples)} | {median_with_spread(cpu_rates[name])} |")
    ratio, cpu_ratio = (median(each[_OURS]) / median(each[_THEIRS]) for each in (rates, cpu_rates))
    print(f"\n{_OURS} runs at {ratio:.2f} times the rate of {_THEIRS}, {cpu_ratio:.2f} by CPU time")


def _children_cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def _report_memory(small: Path, large: Path, count: int) -> None:
    measure = [sys.executable, "-c", PEAK_MEMORY, *_COMMANDS[_OURS]]
    before, after = (
        int(subprocess.check_output([*measure, path])) / PEAK_UNITS_PER_MIB
        for path in (small, large)
    )
    print(
        f"peak memory of its largest process: {before:.1f} MiB for {count // 10:,} records, "
        f"{after:.1f} MiB for {count:,}"
    )
    if after > before * _FLAT_GROWTH_MAX:
        sys.exit(f"the memory of {_OURS} grows with its input")


def _check_rows_agree(path: Path, count: int) -> None:
    """The script's numbers are text, which may have zeros after the last digit that counts."""

    def same(ours: Any, theirs: Any) -> bool:
        if isinstance(ours, dict):
            return ours.keys() == theirs.keys() and all(same(ours[k], theirs[k]) for k in ours)
        if isinstance(ours, list):
            return len(ours) == len(theirs) and all(map(same, ours, theirs))
        return bool(ours == (Decimal(theirs) if type(ours) in (int, Decimal) else theirs))

    ours, theirs = (
        [json.loads(line, parse_float=Decimal) for line in output.splitlines()]
        for output in (subprocess.check_output([*each, path]) for each in _COMMANDS.values())
    )
    if len(ours) != count or not same(ours, theirs):
        sys.exit(f"{_OURS} and {_THEIRS} print different rows")


def _write(path: Path, lines: Sequence[bytes], count: int) -> None:
    with path.open("wb") as file:
        file.writelines(islice(cycle(lines), count))


def record_lines(count: int) -> Iterator[bytes]:
    """Streams records as Lambda delivers them: 30% inserts, 60% updates and 10% deletions."""
    rng = Random(0)
    serializer = TypeSerializer()
    for index in range(count):
        [event] = rng.choices(["INSERT", "MODIFY", "REMOVE"], [3, 6, 1])
        key = f"order-{rng.randrange(10**8):08}"
        images = {
            name: serializer.serialize(_order(key, rng))["M"]
            for name, absent_from in (("NewImage", "REMOVE"), ("OldImage", "INSERT"))
            if event != absent_from
        }
        record = {
            "eventID": rng.randbytes(16).hex(),
            "eventName": event,
            "eventVersion": "1.1",
            "eventSource": "aws:dynamodb",
            "awsRegion": "eu-north-1",
            "dynamodb": {
                "ApproximateCreationDateTime": 1_700_000_000 + index,
                "Keys": {"order_id": {"S": key}},
                **images,
                "SequenceNumber": str(10**21 + index * 100),
                "SizeBytes": 150 * len(images),
                "StreamViewType": "NEW_AND_OLD_IMAGES",
            },
            "eventSourceARN": _ARN,
        }
        yield json.dumps(record, separators=(",", ":"), ensure_ascii=False).encode() + b"\n"


def _order(key: str, rng: Random) -> dict[str, Any]:
    # No binary values, as `TypeDeserializer` cannot read them from JSON.
    return {
        "order_id": key,
        "customer": rng.choice(["Ada", "Björn", "Chiara", "Dmitri", "O'Neill", "美咲"]),
        "status": rng.choice(["placed", "paid", "packed", "shipped"]),
        "total": Decimal(rng.randrange(500, 50_000)) / 100,
        "placed_at": 1_700_000_000 + rng.randrange(10**6),
        "gift": rng.random() < 0.1,
        "coupon": None,
        "address": {"city": rng.choice(["Oslo", "Turin", "Perth"]), "floor": rng.randrange(9)},
        "lines": [{"product": rng.choice(["boots", "scarf"]), "count": rng.randint(1, 4)}],
    }
