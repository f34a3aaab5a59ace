"""A slow, plain replay of change records, to check a decoder's table against.

It imports nothing from Blizzard, so that a mistake in the decoder cannot hide by being made twice.
"""

import base64
import json
import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Any

Json = dict[str, Any]

_JSON = json.JSONDecoder(parse_float=Decimal)
_VALUE_START = re.compile(r"\S")
# Stands for the time column among a row's attributes, whose names are all strings.
_TIME = ("time",)


@dataclass
class Version:
    """The latest record for a key."""

    key: Json
    image: Json | None
    is_removed: bool
    is_from_kinesis: bool
    seconds: Fraction | None
    sequence: int | None


def read_records(path: Path) -> Iterator[Json]:
    """Yield the records in a file of records, Lambda events or arrays."""
    text = path.read_text(encoding="utf-8-sig")
    position = 0
    while start := _VALUE_START.search(text, position):
        value, position = _JSON.raw_decode(text, start.start())
        yield from value if isinstance(value, list) else value.get("Records", [value])


def replay(records: Iterable[Json]) -> list[Version]:
    """Return the items that are left once every record is applied."""
    latest: dict[frozenset[tuple[str, Any]], Version] = {}
    for record in records:
        new = _version(record)
        identity = frozenset(new.key.items())
        old = latest.get(identity)
        if old is None or not (_is_older(new, old) or _would_blank(new, old)):
            latest[identity] = new
    return [version for version in latest.values() if not version.is_removed]


def differences(expected: list[Version], database_path: Path, table: str) -> list[str]:
    """Describe each way in which the table is not `expected`."""
    rows = _read_table(database_path, table)
    a_key = expected[0].key if expected else {}
    found = {
        frozenset((name, _read_like(value, row.get(name))) for name, value in a_key.items()): row
        for row in rows
    }
    problems = [] if len(rows) == len(expected) else [f"{len(rows)} rows, not {len(expected)}"]
    for version in expected:
        row = found.get(frozenset(version.key.items()))
        if row is None:
            problems.append(f"{version.key} is missing")
            continue
        wanted = _plain({"M": version.image or {}}, version.is_from_kinesis) | version.key
        wanted[_TIME] = None if version.seconds is None else int(version.seconds * 1000)
        problems += [
            f"{version.key}: {name} is {row.get(name)!r}, not {wanted.get(name)!r}"
            for name in wanted | row
            if _read_like(wanted.get(name), row.get(name)) != wanted.get(name)
        ]
    return problems


def _version(record: Json) -> Version:
    body = record["dynamodb"]
    is_from_kinesis = "recordFormat" in record
    sequence = str(body.get("SequenceNumber"))
    return Version(
        key=_plain({"M": body["Keys"]}, is_from_kinesis),
        image=body.get("NewImage"),
        is_removed=record["eventName"] == "REMOVE",
        is_from_kinesis=is_from_kinesis,
        seconds=_seconds(body),
        sequence=int(sequence) if sequence.isdigit() else None,
    )


def _is_older(new: Version, old: Version) -> bool:
    for ours, theirs in ((new.seconds, old.seconds), (new.sequence, old.sequence)):
        if ours is not None and theirs is not None and ours != theirs:
            return ours < theirs
    return False


def _would_blank(new: Version, old: Version) -> bool:
    return new.image is None and not new.is_removed and not old.is_removed


def _seconds(body: Json) -> Fraction | None:
    written = body.get("ApproximateCreationDateTime")
    if written is None:
        return None
    try:
        count = Fraction(written)
    except ValueError:
        elapsed = datetime.fromisoformat(written) - datetime.fromtimestamp(0, UTC)
        return Fraction(elapsed // timedelta(microseconds=1), 10**6)
    by_size = "SECOND" if count < 10**11 else "MILLISECOND" if count < 10**14 else "MICROSECOND"
    unit = body.get("ApproximateCreationDateTimePrecision") or by_size
    return count / {"SECOND": 1, "MILLISECOND": 10**3, "MICROSECOND": 10**6}[unit]


def _plain(tagged: Json, is_from_kinesis: bool) -> Any:
    [(tag, value)] = tagged.items()
    match tag:
        case "N":
            return Decimal(value)
        case "NULL":
            return None
        case "B" if is_from_kinesis:
            return base64.b64decode(value).decode()
        case "SS" | "NS" | "BS":
            return [_plain({tag[0]: member}, is_from_kinesis) for member in value]
        case "L":
            return [_plain(member, is_from_kinesis) for member in value]
        case "M":
            return {name: _plain(member, is_from_kinesis) for name, member in value.items()}
    return value


def _read_table(database_path: Path, table: str) -> list[dict[Any, Any]]:
    """Return the rows, with each column under the name of its attribute."""
    with closing(sqlite3.connect(database_path)) as database:
        database.row_factory = sqlite3.Row
        catalogue = database.execute(
            "select column_name, role, name from _blizzard_columns where table_name = ?", [table]
        )
        names = {
            column: _TIME if role == "time" else name
            for column, role, name in catalogue
            if role != "delete"
        }
        rows = database.execute(f'select * from "{table}"').fetchall()
    return [{name: row[column] for column, name in names.items()} for row in rows]


def _read_like(wanted: Any, stored: Any) -> Any:
    """Read a cell as the kind of value expected: SQLite holds long numbers and JSON as text."""
    if stored is not None and isinstance(wanted, Decimal | list | dict):
        return _JSON.decode(str(stored))
    return stored
