"""What must hold of the stored results that dependants need, once the master has no chores."""

from collections.abc import Iterator

from blizzard.actors.master.state import lookup
from blizzard.actors.master.state.tables import State


def result_flaws(state: State) -> Iterator[str]:
    tables, catalog = state.dependencies, state.catalog
    for need, _ in tables.needs.items(()):
        result = tables.inputs[need[2:]].result
        if isinstance(result, bytes):
            continue
        live = lookup.find(state, lookup.Lead(need[:2]))
        if isinstance(live, lookup.Live):
            queue_row = state.root.queue_rows[live.queue]
            group = catalog.placement_groups[catalog.batches[result[0]].placement_group]
            if group.copies_wanted < queue_row.settings.copies:
                yield f"result batch {result[0]} is kept less well than {queue_row.name} wants"
