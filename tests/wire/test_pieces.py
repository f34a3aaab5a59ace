import pytest

from blizzard.wire import pieces
from blizzard.wire.batch import (
    ENVELOPE_BYTES,
    Batch,
    Options,
    decode_batch,
    decode_part,
    encode_batch,
)
from blizzard.wire.errors import MalformedFrame


def batch_of(count, size, with_options, queue="orders"):
    bodies = [(b"%d" % number).ljust(size + number % 7, b".") for number in range(count)]
    options = [Options(headers={"n": str(n)}) if n % 3 else None for n in range(count)]
    return Batch(queue, 3, 4, 1.7e9, bodies, options if with_options else None, [(1, 2, count)])


def read(block, ranges, batch_id=17):
    content = block[ENVELOPE_BYTES:]
    return pieces.read_pieces(batch_id, len(content), lambda at, end: content[at:end], ranges)


@pytest.mark.parametrize("with_options", [False, True])
@pytest.mark.parametrize(("count", "size"), [(1024, 252), (511, 1024), (12, 65_533)])
@pytest.mark.parametrize("queue", ["q", "q" * 205])
def test_any_range_reads_as_it_does_from_the_whole(count, size, with_options, queue):
    batch = batch_of(count, size, with_options, queue)
    block = encode_batch(17, batch)
    assert decode_batch(17, block) == batch
    for ranges in [[(0, 1)], [(count - 1, 1)], [(count // 2, count // 5), (1, 2), (2, 1)]]:
        found_queue, found = read(block, ranges)
        assert found_queue == queue
        for each in ranges:
            assert decode_part(17, queue, found, *each) == batch.part(*each)


def test_a_batch_is_read_whole_if_small_or_mostly_wanted_or_asked_beyond_its_end():
    assert read(encode_batch(17, batch_of(10, 1000, True)), [(0, 1)]) is None
    block = encode_batch(17, batch_of(100, 1000, True))
    assert read(block, [(0, 60)]) is None
    assert read(block, [(500, 1)]) is None


def test_no_flipped_bit_changes_what_is_read(monkeypatch):
    monkeypatch.setattr(pieces, "WHOLE_BYTES_MAX", 0)
    monkeypatch.setattr(pieces, "_PIECE_BYTES", 40)
    batch = batch_of(8, 5, True)
    block, refused = encode_batch(17, batch), 0
    for bit in range(8 * len(block)):
        flipped = bytearray(block)
        flipped[bit // 8] ^= 1 << bit % 8
        if found := read(bytes(flipped), [(4, 1)]):
            assert decode_part(17, *found, 4, 1) == batch.part(4, 1)
        refused += found is None
    assert 0 < refused < 4 * len(block)


def test_the_reader_refuses_pieces_of_another_batch_or_queue_or_place():
    block = encode_batch(17, batch_of(100, 1000, True))
    assert read(block, [(0, 1)], batch_id=18) is None
    queue, found = read(block, [(0, 1)])
    for batch_id, name, offset in [(18, queue, 0), (17, "other", 0), (17, queue, 50)]:
        with pytest.raises(MalformedFrame):
            decode_part(batch_id, name, found, offset, 1)
