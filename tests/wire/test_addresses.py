import pytest

from blizzard.wire.address import is_loopback, parse_address, parse_addresses
from blizzard.wire.errors import InvalidArgument


@pytest.mark.parametrize(
    ("text", "canonical"),
    [
        ("tcp://127.0.0.1:7700", "tcp://127.0.0.1:7700"),
        (" queue-1.example:80\n", "tcp://queue-1.example:80"),
        ("localhost:0", "tcp://127.0.0.1:0"),
        ("[::1]:07700", "tcp://[::1]:7700"),
    ],
)
def test_canonical_form(text, canonical):
    assert parse_address(text) == canonical == parse_address(canonical)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "host",
        ":1",
        "host:",
        "host:65536",
        "host:-1",
        "host:1/path",
        "ipc://a:1",
        "*:1",
        "a b:1",
    ],
)
def test_bad_address_is_named(text):
    with pytest.raises(InvalidArgument, match="is not an address; write it like"):
        parse_address(text)


def test_list_of_addresses():
    assert parse_addresses("a:1, b:2") == ["tcp://a:1", "tcp://b:2"]
    with pytest.raises(InvalidArgument):
        parse_addresses("a:1,")
    with pytest.raises(InvalidArgument, match="with commas between several"):
        parse_addresses(["a:1", "b:2"])


def test_loopback():
    assert all(map(is_loopback, ["localhost:1", "127.8.9.1:1", "[::1]:1"]))
    assert not any(map(is_loopback, ["0.0.0.0:1", "[::]:1", "127.0.0.1.example:1", "192.0.2.1:1"]))
