"""A paged map behaves like a sorted dict, also after it is saved and loaded."""

from random import Random

import pytest

from blizzard.actors.runtime.storage import pages
from blizzard.actors.runtime.storage.pages import PagedMap, PagePool, pack_changes
from tests.harness.simulator.disk import SimDisk, SimStore

KEY_MAKERS = {
    int: lambda number: number,
    str: lambda number: f"{number:03d}",
    tuple[int, int]: lambda number: divmod(number, 7),
}
KEYS = 60


def load(store, page_rows):
    pool = PagePool(store.load(), page_rows)
    # A name may hold the character that separates it from a page's number.
    return pool, {key: PagedMap(pool, f"map#{key}", key, tuple[int, str]) for key in KEY_MAKERS}


def assert_same(paged, model, key):
    items = sorted(model.items())
    before = [item for item in items if item[0] <= key]
    after = [item for item in items if item[0] >= key]
    assert bool(paged) == bool(model)
    assert paged.get(key) == model.get(key)
    assert paged.floor(key) == (before[-1] if before else None)
    assert paged.ceiling(key) == (after[0] if after else None)
    assert list(paged.items(key)) == after


@pytest.mark.parametrize("open_pages", [1, 3, 256])
@pytest.mark.parametrize("seed", range(4))
def test_agrees_with_a_dict(seed, open_pages, monkeypatch):
    monkeypatch.setattr(pages, "_OPEN_PAGES_MAX", open_pages)
    random, store, page_rows = Random(seed), SimStore(SimDisk()), seed + 1
    pool, maps = load(store, page_rows)
    models = {kind: {} for kind in KEY_MAKERS}
    for step in range(1500):
        kind = random.choice(list(KEY_MAKERS))
        paged, model, key = maps[kind], models[kind], KEY_MAKERS[kind](random.randrange(KEYS))
        roll = random.random()
        if roll < 0.5:
            model[key] = (step, "row")
            paged.put(key, model[key])
        elif roll < 0.9 and key in model:
            assert paged.pop(key) == model.pop(key)
        elif roll < 0.9:
            with pytest.raises(KeyError):
                paged.pop(key)
        elif roll < 0.905:
            paged.clear()
            model.clear()
        else:
            store.save(pack_changes(pool.take_changes()))
            assert len(store.load()) == pool.count
            if random.random() < 0.5:
                pool, maps = load(store, page_rows)
        assert_same(maps[kind], model, KEY_MAKERS[kind](random.randrange(KEYS)))


def test_only_changed_pages_are_saved():
    pool = PagePool({}, page_rows=10)
    paged = PagedMap(pool, "map", int, int)
    for number in range(1000):
        paged.put(number, number)
    assert len(pool.take_changes()) == 100
    paged.put(500, 0)
    assert paged[3] == 3
    assert len(pool.take_changes()) == 1


def test_reading_other_maps_does_not_disturb_an_iteration(monkeypatch):
    monkeypatch.setattr(pages, "_OPEN_PAGES_MAX", 1)
    pool = PagePool({}, page_rows=4)
    first, second = PagedMap(pool, "first", int, int), PagedMap(pool, "second", int, int)
    for number in range(20):
        first.put(number, number)
        second.put(number, -number)
    assert [row + second[key] for key, row in first.items(0)] == [0] * 20
