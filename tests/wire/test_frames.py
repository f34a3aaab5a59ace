from random import Random

import msgspec
import pytest

from blizzard.wire.errors import MalformedFrame
from blizzard.wire.frames import MESSAGE_TYPES, decode_message, encode_message, topic_for
from blizzard.wire.messages import Fetch, Hello
from tests.harness.simulator.nonsense import Nonsense


def frame_of(value):
    return b"\x01" + msgspec.msgpack.encode(value)


def test_every_type_makes_the_round_trip():
    nonsense = Nonsense(Random(0))
    for kind in MESSAGE_TYPES * 20:
        message = nonsense.message(kind)
        assert decode_message(encode_message(message)) == message


def test_layout_is_a_version_and_an_array():
    assert encode_message(Hello(7, "me")) == b"\x01\x93\xa5Hello\x07\xa2me"


def test_fields_from_a_newer_peer_are_ignored():
    assert decode_message(frame_of(["Fetch", 1, "node", "new field"])) == Fetch(1, "node")


@pytest.mark.parametrize(
    "frame",
    [
        b"",
        b"\x01",
        b"\x02" + encode_message(Hello(7, "me"))[1:],
        encode_message(Hello(7, "me")) + b"\0",
        frame_of(["NoSuchMessage"]),
        frame_of(["Request", 1]),
        frame_of(["Hello", 7]),
        frame_of(["Hello", -1, "me"]),
        frame_of(["Hello", 2**63, "me"]),
        frame_of(["Hello", 7, "x" * 257]),
        frame_of(["Lease", 1, 1, 0, 0, ["queue"], 1, float("nan")]),
        frame_of({"type": "Hello"}),
        b"\x01\x93\xa5Hello\x07\xa2\xff\xff",
        b"\x01\x93\xa6Answer\x07\x81\x80\x01",
        b"\x01\x93\xa6Answer\x07\xdd\xff\xff\xff\xff",
        b"\x01\x93\xa6Answer\x07" + b"\x91" * 100_000,
    ],
    ids=lambda frame: repr(frame[:20]),
)
def test_malformed_frame_is_refused(frame):
    with pytest.raises(MalformedFrame):
        decode_message(frame)


def test_garbage_raises_only_malformed_frame():
    random = Random(0)
    nonsense, refused = Nonsense(random), 0
    for kind in MESSAGE_TYPES * 200:
        frame = bytearray(encode_message(nonsense.message(kind)))
        start = random.randrange(len(frame))
        frame[start : start + random.randrange(3)] = random.randbytes(random.randrange(4))
        try:
            assert type(decode_message(bytes(frame))) in MESSAGE_TYPES
        except MalformedFrame:
            refused += 1
    assert refused > 1000


def test_no_topic_is_a_prefix_of_another():
    assert not topic_for("node10").startswith(topic_for("node1"))
