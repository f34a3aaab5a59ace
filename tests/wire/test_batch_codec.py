import itertools
import struct

import pytest
import xxhash

from blizzard.wire.batch import BATCH_VERSION, Batch, decode_batch, encode_batch, is_intact
from blizzard.wire.errors import MalformedFrame

BATCH = Batch("orders", 3, 4, 1.7e9, [b"", b"\0", bytes(range(40))])
BLOCK = encode_batch(17, BATCH)


def assert_refused(batch_id, block):
    assert not is_intact(batch_id, block)
    with pytest.raises(MalformedFrame, match=f"batch {batch_id} fails its checksum"):
        decode_batch(batch_id, block)


def test_round_trip():
    assert is_intact(17, BLOCK)
    assert decode_batch(17, BLOCK) == BATCH


def test_right_bytes_under_another_id_are_refused():
    assert_refused(18, BLOCK)


def test_every_flipped_bit_is_refused():
    for offset, bit in itertools.product(range(len(BLOCK)), range(8)):
        flipped = bytearray(BLOCK)
        flipped[offset] ^= 1 << bit
        assert_refused(17, bytes(flipped))


def test_every_other_length_is_refused():
    for length in range(len(BLOCK)):
        assert_refused(17, BLOCK[:length])
    assert_refused(17, BLOCK + b"\0")


@pytest.mark.parametrize("content", [b"", b"\xc1", b"\x91\x01", b"\x95\xa1\xff\x01\x01\x01\x90"])
def test_nonsense_under_a_good_checksum_is_malformed(content):
    block = struct.pack("<BQ", BATCH_VERSION, xxhash.xxh3_64_intdigest(content, 17)) + content
    assert is_intact(17, block)
    with pytest.raises(MalformedFrame, match="is malformed"):
        decode_batch(17, block)
