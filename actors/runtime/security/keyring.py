"""The directory in which an operator makes and revokes a cluster's keys."""

import fcntl
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from blizzard.actors.runtime.security.keys import (
    ALLOW_LIST_FILE,
    FORMAT_VERSION,
    KEY_BYTES,
    TOPICS_FORMAT_VERSION,
    AllowList,
    Key,
    Listed,
    public_of,
    read_allow_list,
    read_key,
    write_private,
)
from blizzard.actors.runtime.syncing import sync_file
from blizzard.wire.errors import InvalidArgument
from blizzard.wire.permits import Role
from blizzard.wire.settings import DEAD_SUFFIX, check_queue_name
from blizzard.wire.topics import check_topic_name

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")


class Keyring:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self.allow_list = directory / ALLOW_LIST_FILE

    def path_of(self, name: str) -> Path:
        return self._directory / f"{name}.key"

    def create(self) -> None:
        """A new cluster's keys: one named `member` and one named `admin`."""
        self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._locked():
            if self.allow_list.exists() or any(self._directory.glob("*.key")):
                raise InvalidArgument(
                    f"{self._directory} has keys already; add to them with `blizzard keys add`, "
                    "or choose another --dir"
                )
            cluster_secret = os.urandom(KEY_BYTES)
            allowed = AllowList(FORMAT_VERSION, public_of(cluster_secret), [])
            self._issue(allowed, Role.MEMBER.value, Role.MEMBER, (), cluster_secret)
            self._issue(allowed, Role.ADMIN.value, Role.ADMIN, (), None)
            write_private(self.allow_list, allowed)

    def add(
        self,
        name: str,
        role: Role,
        queues: Sequence[str] = (),
        *,
        publish: Sequence[str] = (),
        subscribe: Sequence[str] = (),
    ) -> Path:
        _check(name, role, queues, [*publish, *subscribe])
        with self._editing() as allowed:
            if self.path_of(name).exists() or any(each.name == name for each in allowed.keys):
                raise InvalidArgument(f"there is or was a key named {name!r}; choose another name")
            cluster_secret = None
            if role is Role.MEMBER:
                cluster_secret = read_key(self.path_of(Role.MEMBER.value)).cluster_secret
            listed = self._issue(allowed, name, role, tuple(dict.fromkeys(queues)), cluster_secret)
            if publish or subscribe:
                allowed.format = TOPICS_FORMAT_VERSION
                listed.publish = tuple(dict.fromkeys(publish))
                listed.subscribe = tuple(dict.fromkeys(subscribe))
        return self.path_of(name)

    def revoke(self, name: str) -> None:
        with self._editing() as allowed:
            named = [each for each in allowed.keys if each.name == name]
            if not named:
                raise InvalidArgument(f"no key is named {name!r}; see `blizzard keys list`")
            for each in named:
                each.revoked = True

    def listed(self) -> list[Listed]:
        return self._read().keys

    def _read(self) -> AllowList:
        if not self.allow_list.exists():
            raise InvalidArgument(
                f"{self._directory} has no {ALLOW_LIST_FILE}; name the directory of keys with "
                "--dir, or make one with `blizzard keys init`"
            )
        return read_allow_list(self.allow_list)

    def _issue(
        self,
        allowed: AllowList,
        name: str,
        role: Role,
        queues: tuple[str, ...],
        cluster_secret: bytes | None,
    ) -> Listed:
        while True:
            secret = os.urandom(KEY_BYTES)
            listed = Listed(name, role, public_of(secret), queues)
            if all(each.tag != listed.tag for each in allowed.keys):
                break
        key = Key(FORMAT_VERSION, name, secret, allowed.cluster, cluster_secret)
        write_private(self.path_of(name), key)
        allowed.keys.append(listed)
        return listed

    @contextmanager
    def _editing(self) -> Iterator[AllowList]:
        self._read()  # A missing directory gets the same advice as a missing list.
        with self._locked():
            allowed = self._read()
            yield allowed
            write_private(self.allow_list, allowed)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Of two commands at once, one could otherwise undo the other's revocation."""
        descriptor = os.open(self._directory, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
            sync_file(descriptor)
        finally:
            os.close(descriptor)


def _check(name: str, role: Role, queues: Sequence[str], topics: Sequence[str]) -> None:
    if not _NAME.fullmatch(name):
        raise InvalidArgument(
            f"{name!r:.80} cannot name a key; use up to 64 letters, digits, '_', '-' and '.', "
            "starting with a letter or digit"
        )
    if role is Role.CLIENT and not (queues or topics):
        raise InvalidArgument(
            "a client's key needs its queues or topics; give --queue for each, "
            "or --publish or --subscribe"
        )
    if role is not Role.CLIENT and queues:
        raise InvalidArgument(f"the role {role} has every queue; leave out --queue or --role")
    if role is not Role.CLIENT and topics:
        raise InvalidArgument(
            f"the role {role} has every topic; leave out --publish and --subscribe, or --role"
        )
    for topic in topics:
        check_topic_name(topic)
    for queue in queues:
        if check_queue_name(queue).endswith(DEAD_SUFFIX):
            raise InvalidArgument(
                f"a dead queue goes with its queue; name {queue.removesuffix(DEAD_SUFFIX)!r}"
            )
