"""Addresses of actors, in their one canonical form: `tcp://host:port`."""

import ipaddress
import re

from blizzard.wire.errors import InvalidArgument

DEFAULT_MASTER = "tcp://127.0.0.1:7700"
ADDRESS_PATTERN = (
    r"\Atcp://([A-Za-z0-9][A-Za-z0-9_.-]{0,252}|\[[0-9A-Fa-f:.]{2,45}\]):([0-9]{1,5})\Z"
)


def split_address(text: str) -> tuple[str, int]:
    """The host and port of an address, whose `tcp://` may be left out."""
    match = re.match(ADDRESS_PATTERN, "tcp://" + text.strip().removeprefix("tcp://"))
    if match is None or int(match[2]) > 65535:
        raise InvalidArgument(f"{text!r} is not an address; write it like {DEFAULT_MASTER}")
    # ZeroMQ connects to `localhost` but cannot bind to it.
    return ("127.0.0.1" if match[1] == "localhost" else match[1]), int(match[2])


def parse_address(text: str) -> str:
    host, port = split_address(text)
    return f"tcp://{host}:{port}"


def parse_addresses(text: str) -> list[str]:
    """Several addresses, separated by commas."""
    if not isinstance(text, str):
        raise InvalidArgument(
            f"an address is a str, with commas between several, not {text!r:.80}; "
            f"write it like {DEFAULT_MASTER}"
        )
    return [parse_address(part) for part in text.split(",")]


def is_loopback(address: str) -> bool:
    host, _ = split_address(address)
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def is_wildcard(address: str) -> bool:
    """Whether it stands for every interface, as 0.0.0.0 and [::] do."""
    return not split_address(address)[0].strip("[]:.0")
