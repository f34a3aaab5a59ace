"""A ranked queue's durable index, worked out afresh from its runs."""

from collections import Counter
from collections.abc import Iterator

from blizzard.actors.master.state.queues.backlog import Backlog


def lane_flaws(queue: Backlog) -> Iterator[str]:
    lanes, row = queue.lanes, queue.row
    runs = list(queue.runs.items(0))
    if lanes is None:
        if any(run.priority or run.tenant for _, run in runs):
            yield f"{row.name} has ranked messages and no index"
        return
    if not runs:
        yield f"{row.name} is empty and keeps an index"
    unindexed = range(row.indexed_until, row.ranked_from or 0)
    eligible, keyed, keys = set(), set(), {""}
    unfinished: Counter[tuple[int, str]] = Counter()
    leased: Counter[tuple[int, str]] = Counter()
    unfinished_of: Counter[str] = Counter()
    leased_of: Counter[str] = Counter()
    for position, run in (each for each in runs if each[0] not in unindexed):
        lane, held = (run.priority, run.tenant), run.count if run.lease else 0
        unfinished[lane] += run.count
        leased[lane] += held
        unfinished_of[run.tenant] += run.count
        leased_of[run.tenant] += held
        if not (run.lease or run.due_ms) and (not run.key or run.key not in keys):
            eligible.add((lanes.numbers.get(lane), position))
        if run.key:
            keys.add(run.key)
            keyed.add((run.key, position))
    rows = {
        (each.priority, each.tenant): (number, each.unfinished, each.leased)
        for number, each in lanes._rows.items(0)
    }
    counted = {lane: (lanes.numbers.get(lane), n, leased[lane]) for lane, n in unfinished.items()}
    for what, found, expected in [
        ("lanes", rows, counted),
        ("numbered lanes", set(lanes.numbers), set(counted)),
        ("eligible runs", {key for key, _ in lanes._eligible.items((0, 0))}, eligible),
        ("keyed runs", {key for key, _ in lanes._keyed.items(("", 0))}, keyed),
        ("backlogs", lanes.tenants.unfinished, dict(unfinished_of)),
        ("held counts", dict(lanes.tenants.leased), dict(+leased_of)),
    ]:
        if found != expected:
            yield f"the index of {row.name} has the {what} {found}, and not {expected}"
