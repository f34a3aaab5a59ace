"""Looking into stopped servers' logs, and moving their state into checkpoints."""

# isort: skip_file
import typing

import msgspec

from blizzard.actors.master import records
from blizzard.actors.master.journal import Journal
from blizzard.actors.node import shelf
from blizzard.actors.runtime.contract import Finished, Outbox
from blizzard.actors.runtime.process import open_volume
from blizzard.actors.runtime.storage import Storage
from blizzard.wire.values import Verdict


def assert_master_logged_everything(directory):
    groups = _uncheckpointed(directory, "master", records.Group)
    found = [record for group in groups for record in group.records]
    found += [each.action for each in found if getattr(each, "action", None)]
    _assert_same(map(type, found), typing.get_args(records.Record))
    _assert_same((each.cause for each in found if hasattr(each, "cause")), records.Cause)
    settlements = [one for each in found for one in getattr(each, "settlements", ())]
    _assert_same((each.verdict for each in settlements), Verdict)
    assert any(getattr(each, "late", ()) for each in found)
    assert any(getattr(each, "token", "") for each in found)


def assert_node_logged_everything(directory):
    found = _uncheckpointed(directory, "node", shelf.Record)
    _assert_same(map(type, found), typing.get_args(shelf.Record))


def checkpoint(directory, role):
    """Leave nothing to replay. No server runs, so the state stays exactly what the log held."""
    with open_volume(directory, role) as volume:
        owner = Journal(volume, wall=0, now=0) if role == "master" else shelf.Shelf(volume)
        owner.storage.log.roll()
        owner.tend(0, outbox := Outbox())
        [save] = outbox.take()
        save.work()
        owner.storage.on_finished(Finished(save.name), 0)
        owner.tend(0, outbox)
    with open_volume(directory, role) as volume:
        storage = Storage(volume)
        assert storage.summary and not list(storage.log.replay(storage.checkpointed))


def _uncheckpointed(directory, role, kind):
    with open_volume(directory, role) as volume:
        storage = Storage(volume)
        assert not storage.summary
        contents = [content for _, content in storage.log.replay(storage.checkpointed)]
    return [msgspec.msgpack.decode(content, type=kind) for content in contents]


def _assert_same(found, wanted):
    missing = set(wanted) - set(found)
    assert not missing, f"the log lacks {missing}"
