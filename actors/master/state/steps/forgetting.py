"""How history and dedup ids leave the state, for the archive or for good. Only `apply` calls it."""

from msgspec.structs import replace

from blizzard.actors.master.state import records
from blizzard.actors.master.state.queues.history import History
from blizzard.actors.master.state.tables import State
from blizzard.wire.values import BRIEF_DEDUP_PREFIX


def prune(state: State, record: records.Pruned) -> None:
    history = _history(state, record.queue)
    for position in record.rows:
        history.rows.pop(position)
    for dedup_id in record.dedup_ids:
        history.dedup_ids.by_name.pop(dedup_id)
    _forget_if_empty(state, record.queue)


def archive_rows(state: State, record: records.RowsArchived) -> None:
    root, history = state.root, _history(state, record.queue)
    rows = [(position, history.rows.pop(position)) for position in record.rows]
    state.archive.add_rows((record.queue, root.index), rows, record.kept_until_ms)
    root.forwards_until_ms = max(root.forwards_until_ms, record.kept_until_ms)
    _forget_if_empty(state, record.queue)


def archive_dedup_ids(state: State, record: records.DedupIdsArchived) -> None:
    taken = _history(state, record.queue).dedup_ids.take_oldest(record.count)
    if record.queue in state.root.topic_rows:
        return  # Nothing is tracked by a topic's ids.
    if lasting := [each for each in taken if not each[0].startswith(BRIEF_DEDUP_PREFIX)]:
        state.archive.add_dedup_ids((record.queue, state.root.index), lasting, state.root.time_ms)


def change_sheets(state: State, record: records.SheetsChanged) -> None:
    archive, root = state.archive, state.root
    for key in record.ended:
        archive.sheets.put(key, replace(archive.sheets[key], latest_ms=root.time_ms, is_open=False))
    for key in record.expired:
        archive.drop(key)
    for key in record.evicted:
        sheet = archive.drop(key)
        if (queue_row := root.queue_rows.get(key[0])) is not None:
            queue_row.history_cut_ms = max(queue_row.history_cut_ms, sheet.latest_ms)


def _history(state: State, queue: int) -> History:
    return state.forwarding.get(queue) or state.queues[queue].history


def _forget_if_empty(state: State, queue: int) -> None:
    if queue in state.forwarding and not state.forwarding[queue].rows:
        del state.forwarding[queue]
        state.root.dropped.remove(queue)
