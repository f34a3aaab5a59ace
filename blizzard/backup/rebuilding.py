"""Filling a new master's and new nodes' volumes from a backup that has been verified."""

from collections.abc import Iterator, Sequence
from random import Random

from blizzard.actors.master.state import records
from blizzard.actors.master.state.apply import apply
from blizzard.actors.master.state.catalog import LANDING
from blizzard.actors.master.state.journal import Journal
from blizzard.actors.master.state.numbering import skip_all
from blizzard.actors.master.state.tables import State
from blizzard.actors.node.batch_store import BatchStore
from blizzard.actors.runtime.contract import Finished, Offload, Outbox
from blizzard.actors.runtime.storage.checkpoints import ARCHIVE_PREFIX
from blizzard.actors.runtime.storage.directory import save_identity
from blizzard.actors.runtime.storage.disk import Disk
from blizzard.actors.runtime.storage.pages import PagePool
from blizzard.actors.runtime.storage.volume import Tuning, Volume
from blizzard.backup import files
from blizzard.wire.batch import is_intact
from blizzard.wire.errors import BlizzardError
from blizzard.wire.limits import MIB

_SHEET_BYTES_A_SAVE = 8 * MIB
# Neighbours go to the same nodes, so that a worker fetches many small batches in one request.
_BATCHES_A_STRIPE = 64


def load_state(backup: Disk, tuning: Tuning) -> State:
    """Takes as much memory as the master will."""
    summary, pages = [], {}
    for name, content in files.read_rows(backup, files.STATE):
        if name == files.SUMMARY:
            summary.append(content)
        elif not name.startswith(ARCHIVE_PREFIX):
            pages[name] = content
    return State(PagePool(pages, tuning.page_rows), b"".join(summary))


def rebuild(
    backup: Disk,
    where: str,
    state: State,
    master: Volume,
    nodes: Sequence[Volume],
    random: Random,
    on_progress: files.OnProgress,
) -> None:
    """The volumes are empty, and their identities are new and not yet saved."""
    # First, so that an interrupted restore never leaves a master that starts as an empty one.
    storage = Journal(master, 0.0, 0.0).storage
    _end_sessions(state)
    skip_all(state.root, random)
    state.root.nodes.clear()
    state.root.retired, state.root.recovered_from = [], ()
    for node in nodes:
        apply(state, records.NodeSeen(node.identity.id, "", ""))
    _place_batches(backup, where, state, nodes, on_progress)
    storage.replace(dict(state.pool.pack_all()), state.summarize())
    for sheets in _sheets(backup):
        master.store.save(sheets)
    for volume in (*nodes, master):
        save_identity(volume.disk, volume.identity)


def _end_sessions(state: State) -> None:
    """At no cost in attempts: no message is to blame for a restore."""
    for session in list(state.root.sessions):
        for lease in list(state.leases_of[session]):
            apply(state, records.LeaseEnded(lease, records.Cause.UNSEEN))
        apply(state, records.SessionClosed(session))


def _place_batches(
    backup: Disk, where: str, state: State, nodes: Sequence[Volume], on_progress: files.OnProgress
) -> None:
    catalog = state.catalog
    stores = {node.identity.id: BatchStore(node) for node in nodes}
    places = {node.identity.id: node.where for node in nodes}
    held = dict.fromkeys(stores, 0)
    emptiest = list(stores)
    done, stripe_end, total = 0, 0, sum(tally.size for tally in catalog.tallies.values())
    for count, (name, block) in enumerate(files.read_rows(backup, files.BATCHES)):
        if not is_intact(batch := int(name), block):
            raise files.damaged(where, f"batch {batch} fails its checksum")
        batch_row = catalog.batches.get(batch)
        if batch_row is None or batch_row.placement_group == LANDING:
            continue  # Its last message expired as its lease was ended.
        if done >= stripe_end or not count % _BATCHES_A_STRIPE:
            emptiest, stripe_end = sorted(stores, key=held.__getitem__), done + MIB
            for store in stores.values():
                _checkpoint_if_due(store)
        chosen = emptiest[: catalog.placement_groups[batch_row.placement_group].copies_wanted]
        for node in chosen:
            if not stores[node].put(batch, block):
                raise BlizzardError(
                    f"the disk under {places[node]} is full; restore to a larger one"
                )
            held[node] += len(block)
        catalog.move(batch, tuple(chosen), state.root.index)
        on_progress("restoring", done := done + len(block), total)
    if done != total:
        raise files.damaged(where, f"it has {done:,} bytes of batches instead of {total:,}")
    for store in stores.values():
        store.storage.log.sync()


def _checkpoint_if_due(store: BatchStore) -> None:
    """Or the node would read all its batches before it could start."""
    outbox = Outbox()
    store.tend(0.0, outbox)
    for effect in outbox.take():
        if isinstance(effect, Offload):
            store.storage.on_finished(Finished(effect.name, result=effect.work()), 0.0)


def _sheets(backup: Disk) -> Iterator[dict[str, bytes]]:
    some, size = {}, 0
    for name, content in files.read_rows(backup, files.STATE):
        if name.startswith(ARCHIVE_PREFIX):
            some[name] = content
            if (size := size + len(content)) >= _SHEET_BYTES_A_SAVE:
                yield some
                some, size = {}, 0
    yield some
