"""Admits listed keys to a server, says which key sent each message, and cuts off revoked keys."""

import itertools
from pathlib import Path

import structlog
import zmq

from blizzard.actors.runtime.security.connections import Connection, Connections
from blizzard.actors.runtime.security.keys import (
    PUBLISHER_DOMAIN,
    Key,
    read_allow_list,
)
from blizzard.actors.runtime.security.tcp import cut_connections, far_end
from blizzard.wire.errors import InvalidArgument, NotAllowed
from blizzard.wire.limits import CLIENT_CONNECTIONS_MAX
from blizzard.wire.messages import Message
from blizzard.wire.permits import Permit, Role

_HANDSHAKES_A_CALL = 256

logger = structlog.get_logger()


class Guard:
    def __init__(self, key: Key, allow_list: Path) -> None:
        self.key = key
        self.router_port = self.publisher_port = 0
        self._path = allow_list
        self._version = self._file_version()
        self._permits = self._read()
        self._connections = Connections()
        self._serials = itertools.count()
        self._refusal_logged = False

    def answer_handshakes(self, zap: zmq.Socket[bytes]) -> bool:
        """Act as the ZAP handler of ZeroMQ's RFC 27. Returns whether more may be waiting."""
        for _ in range(_HANDSHAKES_A_CALL):
            try:
                version, request, domain, host, _, _, public = zap.recv_multipart(zmq.DONTWAIT)
            except zmq.Again:
                return False
            permit = self._permits.get(public)
            if permit is not None and (permit.role is Role.MEMBER or domain != PUBLISHER_DOMAIN):
                # ZeroMQ puts this on each message of the connection, and no peer can forge it.
                status, user = b"200", f"{public.hex()}/{next(self._serials)}"
            else:
                status, user = b"400", ""
                if not self._refusal_logged:
                    self._refusal_logged = True
                    name = permit.name if permit else "unknown or revoked"
                    logger.warning("key refused", key=name, host=host.decode(), at=domain.decode())
            zap.send_multipart([version, request, status, b"", user.encode(), b""])
        return True

    def admit(self, peer: bytes, frame: zmq.Frame, message: Message) -> Permit:
        """The permit of whoever sent `frame`. Raises `NotAllowed`."""
        try:
            user = str(frame.get("User-Id"))
        except zmq.ZMQError:
            raise NotAllowed("the connection has shown no key") from None
        known = self._connections.by_user.get(user)
        permit = self._register(user, peer, frame) if known is None else known.permit
        if not permit.may_send(message):
            raise NotAllowed(
                f"only a member may send {type(message).__name__}, "
                f"and the key {permit.name!r} has the role {permit.role}"
            )
        return permit

    def tag_of(self, peer: bytes) -> int | None:
        connection = self._connections.by_peer.get(peer)
        return None if connection is None else connection.permit.tag

    def review(self) -> None:
        """Reload the list of allowed keys, if its file has changed."""
        self._refusal_logged = False
        self._connections.sweep()
        version = self._file_version()
        if version == self._version:
            return
        self._version, before = version, self._permits
        try:
            self._permits = self._read()
        except InvalidArgument as error:
            # The file may be half copied, which should neither admit anyone nor stop the cluster.
            logger.error("the last good list of keys stays in force", reason=str(error))
            return
        self._cut_off([old for public, old in before.items() if self._permits.get(public) != old])
        logger.info("list of keys read", keys=len(self._permits))

    def _register(self, user: str, peer: bytes, frame: zmq.Frame) -> Permit:
        public = bytes.fromhex(user.partition("/")[0])
        permit = self._permits.get(public)
        if permit is None:
            raise NotAllowed("the key has been revoked; ask for a new one")
        descriptor = int(frame.get(zmq.SRCFD))
        end = far_end(descriptor)
        if end and not self._connections.add(
            user, Connection(peer, public, permit, descriptor, end)
        ):
            raise NotAllowed(
                f"the key {permit.name!r} has {CLIENT_CONNECTIONS_MAX} connections to this server, "
                "which is the limit; close some clients, or give them other keys"
            )
        return permit

    def _cut_off(self, withdrawn: list[Permit]) -> None:
        connections = self._connections
        for user, connection in list(connections.by_user.items()):
            if self._permits.get(connection.public) != connection.permit:
                connections.remove(user)
        # A connection that has not spoken, like any subscriber's, must show its key again.
        if withdrawn:
            spared = {each.far_end for each in connections.by_user.values()}
            cut_connections(self.router_port, spared)
        if self.publisher_port and any(permit.role is Role.MEMBER for permit in withdrawn):
            cut_connections(self.publisher_port)

    def _read(self) -> dict[bytes, Permit]:
        allowed = read_allow_list(self._path)
        if allowed.cluster != self.key.cluster:
            raise InvalidArgument(
                f"{self._path} is from another cluster than the key {self.key.name!r}; "
                "copy both from one directory of keys"
            )
        assert self.key.cluster_secret is not None
        return allowed.permits(self.key.cluster_secret)

    def _file_version(self) -> tuple[int, ...]:
        try:
            stat = self._path.stat()
        except OSError:
            return ()
        return stat.st_ino, stat.st_size, stat.st_ctime_ns
