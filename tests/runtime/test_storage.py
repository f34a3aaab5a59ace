"""When a checkpoint is taken."""

from blizzard.actors.runtime.contract import Outbox
from blizzard.actors.runtime.process import open_volume
from blizzard.actors.runtime.storage.log import Position
from blizzard.actors.runtime.storage.pages import PagedMap
from blizzard.actors.runtime.storage.volume import Storage, Tuning


def test_few_changes_that_touch_many_pages_bring_a_checkpoint(tmp_path):
    tuning = Tuning(page_rows=1, checkpoint_pages=8, checkpoint_seconds=60)
    with open_volume(tmp_path / "master", "master", tuning) as volume:
        storage, outbox = Storage(volume), Outbox()
        assert not list(storage.log.replay(Position(0, 0)))
        rows = PagedMap(storage.pages, "rows", int, str)
        for key in range(8):
            storage.tend(0.0, outbox, bytes)
            assert not storage.is_saving
            rows.put(key, "row")
        storage.tend(0.0, outbox, bytes)
        [save] = outbox.take()
        save.work()
        saved = PagedMap(Storage(volume).pages, "rows", int, str)
        assert list(saved.items(0)) == list(rows.items(0)) == [(key, "row") for key in range(8)]
