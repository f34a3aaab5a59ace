"""A client keeps a fetched batch only while it is being given more of it."""

from blizzard.actors.client.core.reading.cache import BatchCache
from blizzard.wire.batch import Batch


def test_a_batch_that_is_no_longer_read_leaves_the_cache():
    cache, batch = BatchCache(), Batch("q", 0, 0, 0.0, [b"body"] * 100)
    for number in (1, 2):
        cache.add(number, batch, 500)
    for second in range(60):
        cache.on_tick(second)
        assert cache.read(1, second, 1) is batch
    assert 2 not in cache
