"""A backup's directory: two files of named rows, and a manifest that is written last."""

import struct
from collections.abc import Callable, Iterator

import msgspec
import xxhash

from blizzard.actors.runtime.storage.disk import Disk
from blizzard.supervisor import BACKUP_MANIFEST
from blizzard.wire.errors import InvalidArgument
from blizzard.wire.limits import KIB, MIB
from blizzard.wire.versions import VERSION

FORMAT = 1
STATE = "state"
BATCHES = "batches"
SUMMARY = ""
"""The name of the rows of `STATE` that make up the master's summary."""

_UNFINISHED = BACKUP_MANIFEST + ".new"
_HEADER = struct.Struct("<HI")
_WRITE_BYTES = 128 * KIB
_READ_BYTES = MIB
_MANIFEST_BYTES_MAX = 64 * KIB

OnProgress = Callable[[str, int, int], None]
"""Gets what is being done, how many bytes of it are, and how many there are, or 0 if unknown."""


class Seal(msgspec.Struct, frozen=True):
    size: int
    checksum: str


class Manifest(msgspec.Struct, frozen=True):
    format: int
    version: int
    """The cluster's, which says how to read the rows."""
    cluster: str
    taken_at: str
    queues: int
    messages: int
    state: Seal
    batches: Seal
    checksum: str = ""

    @property
    def size(self) -> int:
        return self.state.size + self.batches.size

    def sealed(self) -> "Manifest":
        text = msgspec.json.encode(msgspec.structs.replace(self, checksum=""))
        return msgspec.structs.replace(self, checksum=xxhash.xxh3_64_hexdigest(text))


class _Versioned(msgspec.Struct):
    format: int


class RowWriter:
    """Begins the file afresh."""

    def __init__(self, disk: Disk, name: str) -> None:
        self._disk = disk
        self._name = name
        self._hash = xxhash.xxh3_64()
        self._unwritten = bytearray()
        self._written = 0
        self.unsynced = 0
        disk.truncate(name, 0)

    def add(self, name: str, content: bytes) -> None:
        label = name.encode()
        self._unwritten += _HEADER.pack(len(label), len(content)) + label
        self.unsynced += len(content)
        if len(self._unwritten) + len(content) < _WRITE_BYTES:
            self._unwritten += content
        else:
            self._write(content)

    def sync(self) -> Seal:
        self._write(b"")
        self._disk.sync(self._name)
        self.unsynced = 0
        return Seal(self._written, self._hash.hexdigest())

    def _write(self, content: bytes) -> None:
        chunks = bytes(self._unwritten), content
        self._disk.write(self._name, self._written, chunks)
        self._unwritten.clear()
        for chunk in chunks:
            self._hash.update(chunk)
            self._written += len(chunk)


def read_rows(disk: Disk, file: str) -> Iterator[tuple[str, bytes]]:
    """Of a file that was just written, or has been verified."""
    buffer, at, offset = b"", 0, 0

    def take(count: int) -> bytes:
        nonlocal buffer, at, offset
        if at + count > len(buffer):
            buffer, at = disk.read(file, offset, max(count, _WRITE_BYTES)), 0
        at, offset = at + count, offset + count
        return buffer[at - count : at]

    while header := take(_HEADER.size):
        label_bytes, content_bytes = _HEADER.unpack(header)
        yield take(label_bytes).decode(), take(content_bytes)


def write_manifest(disk: Disk, manifest: Manifest) -> None:
    """The other files must be synced, since this says that they are whole."""
    disk.sync_names()
    disk.write(_UNFINISHED, 0, [msgspec.json.format(msgspec.json.encode(manifest.sealed())), b"\n"])
    disk.sync(_UNFINISHED)
    disk.rename(_UNFINISHED, BACKUP_MANIFEST)
    disk.sync_names()


def remove_unfinished(disk: Disk) -> None:
    if BACKUP_MANIFEST not in (names := disk.names()):
        for name in (STATE, BATCHES, _UNFINISHED):
            if name in names:
                disk.remove(name)


def verify(disk: Disk, where: str, on_progress: OnProgress) -> Manifest:
    """Reads every byte. Raises `InvalidArgument` unless the backup is whole and intact."""
    manifest, names, done = _read_manifest(disk, where), disk.names(), 0
    seals = {STATE: manifest.state, BATCHES: manifest.batches}
    for name, seal in seals.items():
        if name not in names:
            raise damaged(where, f"its file {name!r} is missing")
        if (size := disk.size(name)) != seal.size:
            raise damaged(where, f"its file {name!r} has {size:,} bytes instead of {seal.size:,}")
    for name, seal in seals.items():
        checksum = xxhash.xxh3_64()
        for offset in range(0, seal.size, _READ_BYTES):
            checksum.update(chunk := disk.read(name, offset, _READ_BYTES))
            on_progress("checking", done := done + len(chunk), manifest.size)
        if checksum.hexdigest() != seal.checksum:
            raise damaged(where, f"its file {name!r} fails its checksum")
    return manifest


def damaged(where: str, cause: str) -> InvalidArgument:
    return InvalidArgument(
        f"the backup in {where} is damaged: {cause}; copy it again, or use another backup"
    )


def _read_manifest(disk: Disk, where: str) -> Manifest:
    if BACKUP_MANIFEST not in (names := disk.names()):
        if STATE in names or BATCHES in names:
            raise InvalidArgument(
                f"the backup in {where} is partial: it has no {BACKUP_MANIFEST}, so it or its "
                "copying never finished; use another backup"
            )
        raise InvalidArgument(
            f"{where} is not a backup: it has no {BACKUP_MANIFEST}; "
            "name a directory that `blizzard backup` wrote"
        )
    text = disk.read(BACKUP_MANIFEST, 0, _MANIFEST_BYTES_MAX)
    try:
        if (found := msgspec.json.decode(text, type=_Versioned).format) > FORMAT:
            raise _too_new(where, "format", found, FORMAT)
        manifest = msgspec.json.decode(text, type=Manifest)
    except InvalidArgument:
        raise
    except ValueError as error:
        raise damaged(where, f"{BACKUP_MANIFEST} cannot be read ({error})") from None
    if manifest != manifest.sealed():
        raise damaged(where, f"{BACKUP_MANIFEST} fails its checksum")
    if manifest.version > VERSION:
        raise _too_new(where, "cluster version", manifest.version, VERSION)
    return manifest


def _too_new(where: str, what: str, found: int, supported: int) -> InvalidArgument:
    return InvalidArgument(
        f"the backup in {where} has {what} {found} and this Blizzard reads up to {supported}; "
        "upgrade Blizzard"
    )
