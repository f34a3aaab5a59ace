"""A cut shares its pages with the live state, and must not change with it."""

from random import Random

from blizzard.actors.runtime.storage.pages import PagedMap, PagePool


def test_frozen_pages_stay_as_they_were_through_every_kind_of_change():
    random, pool = Random(1), PagePool({}, 4)
    changing, cleared = (PagedMap(pool, name, int, int) for name in ("changing", "cleared"))
    # Far more pages than stay open.
    for key in range(0, 6000, 2):
        cleared.put(key, key)
        changing.put(key, key)
    frozen = pool.freeze()
    before = list(pool.pack_all())
    cleared.clear()
    for _ in range(5000):
        key = random.randrange(7000)
        changing.put(key, -1) if changing.get(key) is None else changing.pop(key)
    assert [frozen[index] for index in range(len(frozen))] == before
