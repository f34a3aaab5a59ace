"""The batches that hold large results, from their ack to the end of its history."""

from msgspec.structs import replace

from blizzard.actors.master.state import records
from blizzard.actors.master.state.steps.lifecycle import Lifecycle
from blizzard.actors.master.state.tables import State
from blizzard.wire.results import queue_with_results
from blizzard.wire.values import Result


def keep_results(state: State, record: records.Committed) -> records.Committed:
    """Lists its batches of results. Returns it without them, and with their ids in its acks."""
    entries = []
    for entry in record.entries:
        if (name := queue_with_results(entry.queue)) is None:
            entries.append(entry)
            continue
        row = state.named[name].row
        # Its results are let go of together, so it counts as one.
        state.catalog.add(replace(entry, count=1), row.id, row.settings.copies, state.root.index)
        state.result_batches.put((row.id, state.root.time_ms, entry.batch), True)
    if len(entries) == len(record.entries):
        return record

    def by_id(result: Result) -> Result:
        if isinstance(result, bytes):
            return result
        return record.entries[result[0]].batch, result[1]

    acks = [replace(each, results=tuple(map(by_id, each.results))) for each in record.settlements]
    return replace(record, entries=tuple(entries), settlements=tuple(acks))


def drop_results(lifecycle: Lifecycle, record: records.ResultsDropped) -> None:
    for time_ms, batch in record.batches:
        lifecycle.state.result_batches.pop((record.queue, time_ms, batch))
        lifecycle.unpin([batch])
