"""DynamoDB's exports to S3: which files make one up, and when its items were read."""

from collections.abc import Sequence
from datetime import datetime
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple, TypeVar

import msgspec
from msgspec import Struct, field

from blizzard.actors.decoder.errors import UnreadableInput
from blizzard.actors.runtime.small_files import read_small_text
from blizzard.wire.dynamodb.errors import MalformedRecord
from blizzard.wire.dynamodb.times import NS_PER_SECOND, decode_time_ns
from blizzard.wire.errors import InvalidArgument

_T = TypeVar("_T")

STANDARD_INPUT = Path("-")
_SUMMARY, _FILES, _DATA = "manifest-summary.json", "manifest-files.json", "data"
_CLOCK_ERROR_SECONDS = 300


class Input(NamedTuple):
    path: Path
    as_of_ns: int | None
    """When its items were read from the table, if that is known. Changes have their own times."""


class _Summary(Struct, rename="camel"):
    export_time: str | None = None
    output_format: str = "DYNAMODB_JSON"


class _DataFile(Struct):
    key: str = field(name="dataFileS3Key")
    item_count: int = field(name="itemCount", default=0)

    @property
    def name(self) -> str:
        return PurePosixPath(self.key).name


def find_inputs(paths: Sequence[Path], as_of: str | None = None) -> list[Input]:
    """The files to read. An export's folder or manifest stands for all of its data files.

    `as_of` is the time of items that no manifest dates. No paths means standard input.
    """
    given_ns = None if as_of is None else _parse_as_of(as_of)
    time_of, files_in = cache(_export_time_ns), cache(_listed_files)
    inputs = []
    exports = set()
    for path in paths or [STANDARD_INPUT]:
        folder = path if path.is_dir() else path.parent
        if path.is_dir() or path.name in (_SUMMARY, _FILES):
            if folder not in exports:
                exports.add(folder)
                files = _data_files(folder)
                time_ns = time_of(folder)
                inputs += [Input(file, time_ns or given_ns) for file in files]
            continue
        time_ns = None
        folder = folder.resolve()
        for home in (folder, folder.parent) if path != STANDARD_INPUT else ():
            if not (home / _SUMMARY).is_file():
                continue
            if (home / _FILES).is_file():
                is_listed = _stem(path.name) in files_in(home)
            else:
                is_listed = folder == home / _DATA
            if is_listed:
                time_ns = time_of(home)
        inputs.append(Input(path, time_ns or given_ns))
    return inputs


def _parse_as_of(text: str) -> int | None:
    try:
        time_ns = decode_time_ns(text.strip(), None, "--as-of")
    except MalformedRecord as error:
        raise InvalidArgument(f"{error}, such as 2024-05-01T12:00:00Z") from None
    if time_ns and time_ns / NS_PER_SECOND > datetime.now().timestamp() + _CLOCK_ERROR_SECONDS:
        raise InvalidArgument(
            f"--as-of is {text}, in the future, so these items would hide the changes until "
            "then; give the time at which the Scan began"
        )
    return time_ns


def _data_files(folder: Path) -> list[Path]:
    """All of them, or an error before any is read: half an export looks like a whole table."""
    if not (folder / _FILES).is_file():
        raise UnreadableInput(
            f"{folder} has no {_FILES}; give the folder of an export that has one, or name the "
            "files to read"
        )
    files = []
    for stem, entry in _listed_files(folder).items():
        # Incremental exports share one folder of data, beside their own.
        places = (folder / _DATA, folder, folder.resolve().parent / _DATA)
        choices = (place / each for place in places for each in (entry.name, stem))
        file = next(filter(Path.is_file, choices), None)
        if file is None or (entry.item_count and not file.stat().st_size):
            raise UnreadableInput(
                f"{folder / _FILES} lists {entry.name}, which is empty or not in "
                f"{folder / _DATA}; fetch the whole export"
            )
        files.append(file)
    return files


def _listed_files(folder: Path) -> dict[str, _DataFile]:
    entries = _read(folder / _FILES, _DataFile)
    if not entries:
        raise _bad_manifest(folder / _FILES, "it is empty")
    return {_stem(entry.name): entry for entry in entries}


def _stem(name: str) -> str:
    return name.removesuffix(".gz")


def _export_time_ns(folder: Path) -> int | None:
    """An incremental export has none, as each of its lines has its own."""
    path = folder / _SUMMARY
    if not path.is_file():
        return None
    summaries = _read(path, _Summary)
    if len(summaries) != 1:
        raise _bad_manifest(path, "it must hold one JSON object")
    if summaries[0].output_format.strip().upper() == "ION":
        raise UnreadableInput(f"{folder} is in Amazon Ion; export the table as DynamoDB JSON")
    try:
        return decode_time_ns(summaries[0].export_time, None, "exportTime")
    except MalformedRecord as error:
        raise _bad_manifest(path, str(error)) from None


def _read(path: Path, kind: type[_T]) -> list[_T]:
    try:
        return msgspec.json.Decoder(kind).decode_lines(read_small_text(path))
    except OSError as error:
        raise UnreadableInput(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise _bad_manifest(path, str(error)) from None


def _bad_manifest(path: Path, problem: str) -> UnreadableInput:
    return UnreadableInput(f"{path} is not an export's manifest: {problem}; fetch it again")
