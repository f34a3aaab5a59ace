"""The layout of one log file: a run of checksummed records."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import xxhash

# A mark, the content's length, how much of the file was synced when this was written, a checksum.
_HEADER = struct.Struct("<4sIIQ")
HEADER_BYTES = _HEADER.size
# The `synced` of the empty record that ends a file. A file cut between two records lacks it.
SEAL = 2**32 - 1


class Record(NamedTuple):
    offset: int
    end: int
    synced: int
    content: bytes


class SegmentFormat:
    """Salted by directory and segment, so a reused file's old records are not even found."""

    def __init__(self, directory_id: str, number: int) -> None:
        salt = xxhash.xxh3_128_digest(f"{directory_id}/{number}".encode())
        self._mark = salt[:4]
        self._seed = int.from_bytes(salt[8:], "little")

    def header(self, offset: int, synced: int, content: bytes) -> bytes:
        checksum = xxhash.xxh3_64_intdigest(content, self._seed ^ (offset << 32 | synced))
        return _HEADER.pack(self._mark, len(content), synced, checksum)

    def parse(self, data: bytes, start: int, base: int) -> Record | None:
        """The record at `data[start]`, if it is sound. `data` was read from file offset `base`."""
        content_start = start + HEADER_BYTES
        if len(data) < content_start:
            return None
        _, length, synced, _ = _HEADER.unpack_from(data, start)
        content = data[content_start : content_start + length]
        if data[start:content_start] != self.header(base + start, synced, content):
            return None
        return Record(base + start, base + content_start + length, synced, content)

    def scan(self, data: bytes, base: int) -> Iterator[Record]:
        """Every sound record in `data`, stepping over whatever lies between them."""
        start = data.find(self._mark)
        while start >= 0:
            record = self.parse(data, start, base)
            if record is not None:
                yield record
            start = data.find(self._mark, start + 1 if record is None else record.end - base)
