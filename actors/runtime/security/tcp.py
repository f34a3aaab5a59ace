"""The TCP connections under a listening socket, which ZeroMQ has no call to list or close."""

import os
import socket
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress

FarEnd = tuple[str, int]


def far_end(descriptor: int) -> FarEnd | None:
    """None if the descriptor is no longer a connection."""
    with suppress(OSError), _borrowed(descriptor) as connection:
        host, port = connection.getpeername()[:2]
        return host, port
    return None


def cut_connections(port: int, spared: Container[FarEnd] = ()) -> None:
    """End the connections that were accepted on `port`. An honest peer dials again by itself."""
    for name in os.listdir("/dev/fd"):
        with suppress(OSError), _borrowed(int(name)) as connection:
            if connection.getsockname()[1] == port and connection.getpeername()[:2] not in spared:
                connection.shutdown(socket.SHUT_RDWR)


@contextmanager
def _borrowed(descriptor: int) -> Iterator[socket.socket]:
    # No `dup`: the descriptor may be SQLite's, and closing a duplicate would drop its file locks.
    connection = socket.socket(fileno=descriptor)
    try:
        if connection.family not in (socket.AF_INET, socket.AF_INET6):
            raise OSError("not a TCP connection")
        yield connection
    finally:
        connection.detach()
