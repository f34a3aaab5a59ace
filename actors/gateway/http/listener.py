"""Where the gateway listens, and whether with TLS."""

import socket
import ssl
from pathlib import Path
from typing import NoReturn

from tornado.netutil import bind_sockets

from blizzard.wire.address import split_address
from blizzard.wire.errors import CannotStart, InvalidArgument

BACKLOG = 1024


def parse_listen(text: str) -> tuple[str, int]:
    try:
        return split_address(text)
    except InvalidArgument:
        raise InvalidArgument(
            f"{text!r} is not an address to listen on; write it like 127.0.0.1:9324"
        ) from None


def bind(host: str, port: int) -> list[socket.socket]:
    try:
        return bind_sockets(port, host.strip("[]"), backlog=BACKLOG)
    except (OSError, UnicodeError) as error:
        raise CannotStart(
            f"cannot listen on {host}:{port} ({getattr(error, 'strerror', error)}); "
            "choose another address"
        ) from None


def load_tls(certificate: Path, key: Path | None) -> ssl.SSLContext:
    def refuse_passphrase() -> NoReturn:
        raise CannotStart(f"{key or certificate} has a passphrase; remove it with `openssl pkey`")

    for path in filter(None, (certificate, key)):
        path.open("rb").close()  # OpenSSL's own error would not say which file is missing.
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, refuse_passphrase)
    except ssl.SSLError:
        raise CannotStart(
            f"cannot use {certificate} for TLS; --tls-cert must be a PEM certificate, "
            "and --tls-key its PEM private key"
        ) from None
    return context
