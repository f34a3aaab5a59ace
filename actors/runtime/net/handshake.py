"""Why a server would not talk to a socket that dialled it, as far as ZeroMQ lets on."""

import itertools
import struct
from contextlib import suppress
from socket import create_connection

import zmq

from blizzard.actors.runtime.net.sockets import Socket
from blizzard.actors.runtime.security.keys import Key
from blizzard.wire.address import split_address

_EVENT = struct.Struct("=HI")
_WATCHED = (
    zmq.EVENT_HANDSHAKE_SUCCEEDED
    | zmq.EVENT_HANDSHAKE_FAILED_AUTH
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
)
_GREETING_START = b"\xff" + bytes(8) + b"\x7f\x03"
# The wait holds up the loop, but it is rare, and for a server that has only just answered.
_GREETING_SECONDS_MAX = 0.5

_serials = itertools.count()


class Handshakes:
    """Watches one socket, and must be made before it connects."""

    def __init__(self, socket: Socket, address: str, key: Key | None) -> None:
        self._socket = socket
        self._address = address
        self._key = key
        self._last_greeting: bytes | None = None
        self._hangups = 0
        endpoint = f"inproc://handshakes-{next(_serials)}"
        socket.monitor(endpoint, _WATCHED)
        self._events = socket.context.socket(zmq.PAIR)
        # Unbounded, since ZeroMQ's one thread would wait for room.
        self._events.set(zmq.RCVHWM, 0)
        self._events.connect(endpoint)
        self.descriptor = self._events.fileno()
        self.has_succeeded = False

    def refusal(self) -> str | None:
        """Reads all that has happened since the last call."""
        while int(self._events.get(zmq.EVENTS)) & zmq.POLLIN:
            event, detail = _EVENT.unpack(self._events.recv_multipart()[0])
            if reason := self._judge(event, detail):
                return reason
        return None

    def close(self) -> None:
        # In this order, or ZeroMQ's thread could wait for ever to report an event.
        self._socket.disable_monitor()
        self._events.close(linger=0)

    def _judge(self, event: int, detail: int) -> str | None:
        if event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
            self.has_succeeded = True
            self._hangups, self._last_greeting = 0, None
            return None
        if event == zmq.EVENT_HANDSHAKE_FAILED_AUTH and self._key is not None:
            return (
                f"{self._address} refused the key {self._key.name!r}, which is unknown there or "
                "revoked; see `blizzard keys list`, and check that the server has the latest "
                "allowed.json"
            )
        if detail == zmq.PROTOCOL_ERROR_ZMTP_MECHANISM_MISMATCH:
            return self._mismatch()
        self._hangups += 1
        is_power_of_two = self._hangups.bit_count() == 1
        return self._explain_hangups() if self._hangups > 1 and is_power_of_two else None

    def _explain_hangups(self) -> str | None:
        """A server may hang up without a word. So does a proxy whose server is restarting."""
        earlier, self._last_greeting = self._last_greeting, _mechanism_at(self._address)
        if self._last_greeting == (b"CURVE" if self._key is None else b"NULL"):
            return self._mismatch()
        if self._key is not None and earlier == self._last_greeting == b"CURVE":
            return (
                f"{self._address} hangs up on the key {self._key.name!r}, so it is not a server of "
                "the cluster that the key was made for; check the address and the key file"
            )
        return None

    def _mismatch(self) -> str:
        if self._key is None:
            return (
                f"{self._address} needs a key; name its file with --key-file, or for a client "
                "with key_file= or $BLIZZARD_KEY_FILE"
            )
        return (
            f"{self._address} runs without keys, but was dialled with the key {self._key.name!r}; "
            "leave out --key-file, key_file= and $BLIZZARD_KEY_FILE"
        )


def _mechanism_at(address: str) -> bytes | None:
    """A server finishes its ZMTP greeting for a peer that has sent only the start of its own."""
    host, port = split_address(address)
    with (
        suppress(OSError),
        create_connection((host.strip("[]"), port), _GREETING_SECONDS_MAX) as connection,
        connection.makefile("rb") as stream,
    ):
        connection.sendall(_GREETING_START)
        return stream.read(32)[12:].rstrip(b"\0")
    return None
