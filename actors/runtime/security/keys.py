"""The two kinds of file: a key, and the list of the keys that a cluster admits."""

import json
import os
import shlex
from hashlib import blake2b
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec
import xxhash
import zmq
from msgspec import Meta, Struct
from zmq.utils import z85

from blizzard.actors.runtime.syncing import sync_file
from blizzard.actors.runtime.system import IS_UNIX
from blizzard.wire.errors import InvalidArgument
from blizzard.wire.limits import MIB
from blizzard.wire.permits import TAG_BITS, Permit, Role

FORMAT_VERSION = 1
TOPICS_FORMAT_VERSION = 2
"""Of a list that names topics, so that a server which knows none says to upgrade."""
ALLOW_LIST_FILE = "allowed.json"
REVIEW_SECONDS = 0.25
"""How often a server looks whether that file has changed."""
ROUTER_DOMAIN, PUBLISHER_DOMAIN = b"router", b"publisher"
"""Which of a server's sockets a key is asking to enter."""
KEY_BYTES = 32
_FILE_BYTES_MAX = 16 * MIB

Curve = Annotated[bytes, Meta(min_length=KEY_BYTES, max_length=KEY_BYTES)]


class _File(Struct):
    format: int


F = TypeVar("F", bound=_File)


class Key(_File, omit_defaults=True):
    """Every server answers as `cluster`, so this is all that is needed to dial any of them."""

    name: str
    secret: Curve
    cluster: Curve
    cluster_secret: Curve | None = None
    """Only in a member's key."""

    def __repr__(self) -> str:
        return f"<key {self.name!r}>"


# A misspelt `revoked` must not leave a key in force.
class Listed(Struct, omit_defaults=True, forbid_unknown_fields=True):
    name: str
    role: Role
    public: Curve
    queues: tuple[str, ...] = ()
    revoked: bool = False
    publish: tuple[str, ...] = ()
    subscribe: tuple[str, ...] = ()

    @property
    def tag(self) -> int:
        return xxhash.xxh32_intdigest(self.public) % (1 << TAG_BITS)

    def permit(self, cluster_secret: bytes) -> Permit:
        secret = blake2b(self.public, key=cluster_secret, person=b"blizzard voucher").digest()
        topics = frozenset(self.publish), frozenset(self.subscribe)
        return Permit(self.name, self.role, frozenset(self.queues), self.tag, secret, *topics)


class AllowList(_File):
    cluster: Curve
    keys: list[Listed]

    def __post_init__(self) -> None:
        if len({each.tag for each in self.keys}) < len(self.keys):
            raise ValueError("a key is listed twice")

    def permits(self, cluster_secret: bytes) -> dict[bytes, Permit]:
        return {each.public: each.permit(cluster_secret) for each in self.keys if not each.revoked}


def public_of(secret: bytes) -> bytes:
    public: bytes = z85.decode(zmq.curve_public(z85.encode(secret)))
    return public


def read_key(path: Path) -> Key:
    return _read(path, Key, "key file", FORMAT_VERSION)


def read_allow_list(path: Path) -> AllowList:
    return _read(path, AllowList, "list of allowed keys", TOPICS_FORMAT_VERSION)


def write_private(path: Path, content: Key | AllowList) -> None:
    """All at once, since a running server may read it at any moment."""
    unfinished = path.with_name(path.name + ".new")
    unfinished.unlink(missing_ok=True)
    with open(os.open(unfinished, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        if os.geteuid() == 0 and path.exists():
            # After a `sudo`, the servers' own user must still be able to read it.
            os.fchown(file.fileno(), path.stat().st_uid, path.stat().st_gid)
        file.write(msgspec.json.format(msgspec.json.encode(content)) + b"\n")
        file.flush()
        sync_file(file.fileno())
    unfinished.replace(path)


def _read(path: Path, kind: type[F], what: str, newest: int) -> F:
    try:
        with path.open("rb") as file:
            mode, text = os.fstat(file.fileno()).st_mode, file.read(_FILE_BYTES_MAX)
    except OSError as error:
        raise InvalidArgument(
            f"cannot read the {what} {path}: {error.strerror}; `blizzard keys` makes it"
        ) from None
    # Windows keeps who may read a file elsewhere, and reports every file as open to all.
    if IS_UNIX and mode & 0o077:
        raise InvalidArgument(
            f"the {what} {path} is open to other users; run `chmod 600 {shlex.quote(str(path))}`"
        )
    try:
        document = json.loads(text)
        version = msgspec.convert(document, _File).format
        if FORMAT_VERSION <= version <= newest:
            return msgspec.convert(document, kind)
    except (ValueError, RecursionError) as error:
        raise InvalidArgument(
            f"{path} is not a {what}, or is damaged ({error}); "
            "copy it again from where `blizzard keys` made it"
        ) from None
    raise InvalidArgument(
        f"{path} has format version {version} and this Blizzard reads {newest}; upgrade Blizzard"
    )
