"""Runs are stored without their defaults, and come back whole."""

import msgspec
from msgspec.structs import fields, replace

from blizzard.actors.master.state.queues.backlog import Backlog, QueueRow
from blizzard.actors.master.state.queues.runs import Run
from blizzard.actors.runtime.storage.pages import PagePool, pack_changes
from blizzard.wire.settings import Settings
from blizzard.wire.values import Published

PLAIN = Run(batch=7, offset=0, count=1, enqueued_ms=1234)
OTHER_THAN = {"published": Published(1, 2, 3), int: 5, bool: True, str: "x", type(None): (1, 2)}


def backlog_in(pool):
    return Backlog(pool, QueueRow(1, "q", Settings()))


def test_only_a_plain_run_is_cut_short_and_every_field_comes_back():
    runs = [PLAIN] + [
        replace(
            PLAIN, **{field.name: OTHER_THAN.get(field.name) or OTHER_THAN[type(field.default)]}
        )
        for field in fields(Run)
        if not field.required
    ]
    pool = PagePool({}, page_rows=128)
    backlog = backlog_in(pool)
    for run in runs:
        backlog.append(run, size=1)
    saved = pack_changes(pool.take_changes())

    [(_, _, rows)] = (msgspec.msgpack.decode(saved[name]) for name in saved if "runs/" in name)
    assert rows[0] == [7, 0, 1, 1234]
    assert list(backlog_in(PagePool(saved, 128)).runs.items(0)) == list(enumerate(runs))
