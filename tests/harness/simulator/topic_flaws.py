"""What must hold of a master's topics after any turn, worked out afresh from its rows."""

from collections import Counter
from collections.abc import Iterator

from blizzard.actors.master.state.tables import State
from blizzard.actors.master.state.topics import Topics


def topic_flaws(state: State) -> Iterator[str]:
    references = Counter(pin for each in state.catalog.landing.values() for pin in each.pins)
    references.update(key[2] for key, _ in state.result_batches.items(()))
    inputs = (row.result for _, row in state.dependencies.inputs.items((0, 0)))
    references.update(result[0] for result in inputs if isinstance(result, tuple))
    for queue in state.queues.values():
        home = state.root.queue_rows[queue.row.source or queue.row.id]
        for _, run in queue.runs.items(0):
            references[run.batch] += run.count
            group = state.catalog.placement_groups.get(
                state.catalog.batches[run.batch].placement_group
            )
            is_kept = group is None or group.copies_wanted >= home.settings.copies
            if run.published and home.is_queue and not home.deleted and not is_kept:
                yield f"batch {run.batch} is kept less well than {queue.row.name} wants"
    if references != Counter({batch: row.live for batch, row in state.catalog.batches.items(0)}):
        yield "the catalog's counts differ from the runs and pins"
    fresh = Topics(map(state.topic, state.root.topic_rows), state.named)
    for index in ("named", "feeding", "subscribed", "orphans", "replaying"):
        if getattr(fresh, index) != getattr(state.topics, index):
            yield f"the topics' index {index!r} differs from their subscriptions"
    if vars(fresh.index) != vars(state.topics.index):
        yield "the index of topics differs from the topics"
