"""Holds a history to what priorities, tenants, limits and schedules promise."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise

from tests.harness.history.calls import NEVER, Limits, Receipt, Take
from tests.harness.history.facts import ROUNDING_SECONDS, Facts, Violation, name


def _in_rank_order(facts: Facts) -> Iterator[Violation]:
    """A take lists the highest priority first, and a tenant's or a key's messages by place."""
    for take in facts.history.takes:
        latest: dict[object, int] = {}
        priority = NEVER
        for receipt in take.receipts:
            key, lane = facts.options(receipt.message).key, facts.lane(receipt.message)
            # In a ranked queue, the rest of a key's run follows its first message at once.
            is_in_run = key and take.key_runs and facts.has_ranks
            for line in filter(None, [key, None if is_in_run else lane]):
                if latest.get(line, -1) >= receipt.position:
                    yield Violation("reordered", f"{take} is not in queue order")
                latest[line] = receipt.position
            if not is_in_run:
                if lane[0] > priority:
                    yield Violation("outranked", f"{take} has {name(receipt.message)} too late")
                priority = lane[0]


def _in_turns(facts: Facts) -> Iterator[Violation]:
    """In the calm a take is a whole grant, so a tenant that it has later was waiting throughout."""
    for take in facts.history.takes:
        if take.start < facts.history.calm_from or take.key_runs or not facts.has_ranks:
            continue
        lanes = [facts.lane(receipt.message) for receipt in take.receipts]
        left, turns = Counter(lanes), Counter[tuple[int, str]]()
        for lane in lanes:
            if any(each[0] == lane[0] and turns[each] < turns[lane] for each in +left):
                yield Violation("out of turn", f"{take} came back to {lane} before another")
            left[lane] -= 1
            turns[lane] += 1


def _within_limits(facts: Facts) -> Iterator[Violation]:
    takes: dict[str, list[Take]] = defaultdict(list)
    for take in facts.history.takes:
        if take.receipts:
            takes[take.receipts[0].queue].append(take)
    for limits, following in pairwise(facts.history.limits):
        others = takes[limits.queue]
        bound = [each for each in others if limits.end < each.start and each.end < following.start]
        for take in bound:
            held = [
                receipt
                for other in others
                if other.end < take.start
                for receipt in other.receipts
                if facts.valid_until(facts.hold_of[receipt]) > take.end
            ]
            for setting in ("concurrency", "tenant_concurrency"):
                if _most(facts, setting, take, held) > (limits.settings.get(setting) or NEVER):
                    yield Violation("over concurrency", f"{take} went beyond the {setting}")
            yield from _within_rates(facts, limits, take, bound)


def _within_rates(
    facts: Facts, limits: Limits, take: Take, others: list[Take]
) -> Iterator[Violation]:
    for setting in ("rate", "tenant_rate"):
        if limits.settings.get(setting) and facts.is_clock_steady(take.end):
            count, span = limits.settings[setting]
            since = take.end - span + ROUNDING_SECONDS
            earlier = [
                receipt
                for other in others
                if other is not take and since < min(other.start, take.start)
                if other.end <= take.end
                for receipt in other.receipts
            ]
            if _most(facts, setting, take, earlier) > count:
                yield Violation("over rate", f"{take} went beyond the {setting}")


def _most(facts: Facts, setting: str, take: Take, others: list[Receipt]) -> int:
    """The take's messages and the others: all of them, or the most of one of its tenants."""
    tenants = [facts.lane(each.message)[1] for each in (*take.receipts, *others)]
    if not setting.startswith("tenant"):
        return len(tenants)
    return max(map(tenants.count, set(tenants[: len(take.receipts)])))


def _on_schedule(facts: Facts) -> Iterator[Violation]:
    history = facts.history
    if (schedule := history.schedule) is None:
        return
    runs, every = schedule.runs, schedule.every
    for due, count in Counter(run.due for run in runs).items():
        if count > 1:
            yield Violation("fired twice", f"the run due at {due:.3f} was made {count} times")
    for run in runs:
        if run.made < run.due - ROUNDING_SECONDS:
            yield Violation("fired early", f"the run due at {run.due:.3f} came at {run.made:.3f}")
    for index, (before, run) in enumerate(pairwise(runs), start=1):
        if run.due - before.due > every + ROUNDING_SECONDS:
            # Only runs that were missed may be dropped, and only those before the latest few.
            together = sum(each.batch == run.batch for each in runs[index:])
            if schedule.is_always_served or together < schedule.catch_up:
                yield Violation("run dropped", f"none between {before.due:.3f} and {run.due:.3f}")
    if facts.is_clock_steady(schedule.until) and (schedule.catch_up or schedule.is_always_served):
        last = runs[-1].due if runs else schedule.since
        if last + every + ROUNDING_SECONDS < schedule.until:
            yield Violation("run dropped", f"none between {last:.3f} and {schedule.until:.3f}")


RULES = (_in_rank_order, _in_turns, _within_limits, _on_schedule)
