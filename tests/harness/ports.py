"""Loopback ports for servers that cannot choose their own."""

import itertools
import os
import socket
from contextlib import suppress

# Below the ports that the kernel hands out, so that nothing takes one while its server is down.
_PORTS = itertools.count(10_000 + os.getpid() % 200 * 100)


def free_port() -> int:
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", port := next(_PORTS))):
            return port
