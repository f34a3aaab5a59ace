"""An actor's directory: who it belongs to, which format it has, and the lock on it."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from random import Random

import msgspec
import xxhash

from blizzard.actors.runtime.storage.disk import Disk
from blizzard.actors.runtime.syncing import sync_directory
from blizzard.wire.errors import CannotStart
from blizzard.wire.versions import FIRST_VERSION, VERSION

IDENTITY_FILE = "identity.json"
RETIRED_FILE = "retired"
_ADDRESS_FILE = "address"
_UNFINISHED = ".new"


class Identity(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A node's `cluster` is empty until a master first welcomes it.

    A master's `group` is empty unless it has joined one.
    """

    format: int
    role: str
    id: str
    cluster: str
    group: str = ""
    checksum: str = ""

    def sealed(self) -> "Identity":
        # The id salts the log, so a damaged one would make every record look like a torn tail.
        text = f"{self.format}/{self.role}/{self.id}/{self.cluster}/{self.group}"
        return msgspec.structs.replace(self, checksum=xxhash.xxh32_hexdigest(text.encode()))


class _Versioned(msgspec.Struct):
    format: int


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold `path`, which is created if need be, against every other process."""
    try:
        _make_durably(path.absolute())
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        raise CannotStart(f"cannot use {path} as a directory: {error.strerror}") from None
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CannotStart(
                f"{path} is locked by another Blizzard process; stop it or use another directory"
            ) from None
        yield
    finally:
        os.close(descriptor)


def _make_durably(path: Path) -> None:
    if not path.exists():
        _make_durably(path.parent)
        path.mkdir(exist_ok=True)
        sync_directory(path.parent)


def open_identity(disk: Disk, where: str, role: str, random: Random) -> Identity:
    """The directory's identity, which is made up if the directory is empty."""
    names = set(disk.names()) - {IDENTITY_FILE + _UNFINISHED, _ADDRESS_FILE, "lost+found"}
    if IDENTITY_FILE in names:
        # Its writer may have been killed before the sync, and no other file may outlast it.
        disk.sync_names()
        return read_identity(disk, where, role)
    if names:
        raise CannotStart(
            f"{where} is not a Blizzard directory: it has {min(names)} but no {IDENTITY_FILE}; "
            "use an empty directory"
        )
    cluster = random.randbytes(8).hex() if role == "master" else ""
    identity = Identity(FIRST_VERSION, role, random.randbytes(5).hex(), cluster)
    save_identity(disk, identity)
    return identity


def read_identity(disk: Disk, where: str, role: str) -> Identity:
    text = disk.read(IDENTITY_FILE, 0, 4096)
    try:
        version = msgspec.json.decode(text, type=_Versioned).format
        if not FIRST_VERSION <= version <= VERSION:
            raise CannotStart(
                f"{where} has format version {version} and this Blizzard reads up to {VERSION}; "
                "upgrade Blizzard"
            )
        identity = msgspec.json.decode(text, type=Identity)
        if identity != identity.sealed():
            raise ValueError("wrong checksum")
    except ValueError as error:
        raise CannotStart(
            f"{where}/{IDENTITY_FILE} is damaged ({error}); restore that file from a backup"
        ) from None
    if identity.role != role:
        raise CannotStart(
            f"{where} belongs to a {identity.role}, not a {role}; give each its own directory"
        )
    return identity


def save_identity(disk: Disk, identity: Identity) -> None:
    unfinished = IDENTITY_FILE + _UNFINISHED
    text = msgspec.json.encode(identity.sealed()) + b"\n"
    disk.write(unfinished, 0, [text])
    disk.truncate(unfinished, len(text))
    disk.sync(unfinished)
    disk.rename(unfinished, IDENTITY_FILE)
    disk.sync_names()


def raise_format(disk: Disk, where: str, role: str, version: int) -> None:
    """Do this before writing anything of that version, so that older code refuses the directory."""
    identity = read_identity(disk, where, role)
    if identity.format < version:
        save_identity(disk, msgspec.structs.replace(identity, format=version))


def announce_address(path: Path, address: str) -> None:
    """Tell whoever started this process which port it got."""
    unfinished = path / (_ADDRESS_FILE + _UNFINISHED)
    unfinished.write_text(address)
    unfinished.replace(path / _ADDRESS_FILE)
