"""Driving a replay to its end. The master parses no body, so a filter is applied here."""

from collections.abc import Iterator

from blizzard.actors.client.api.operations import Operations
from blizzard.actors.client.core.calls import Call, Delivery
from blizzard.wire.batch import NO_OPTIONS
from blizzard.wire.commands import AdvanceReplay
from blizzard.wire.filters import Filter
from blizzard.wire.topics import mask_of, read_policy


def replay_steps(operations: Operations, topic: str, queue: str) -> Iterator[Call]:
    """The caller waits for each in turn. Others may drive the same replay, or resume it."""
    revision, chosen = 0, Filter({})
    while True:
        yield (asked := operations.subscription(topic, queue))
        subscription = asked.result()
        if subscription["state"] != "replaying":
            return
        step = AdvanceReplay(topic, queue)
        if subscription["needs_filtering"]:
            if revision != subscription["revision"]:
                revision = subscription["revision"]
                chosen = Filter(read_policy(subscription["where"]), subscription["scope"])
            yield (read := operations.read_replay(topic, queue))
            if deliveries := read.result():
                start, flags = deliveries[0].span.position, _flags(chosen, deliveries)
                step = AdvanceReplay(topic, queue, revision, start, len(flags), mask_of(flags))
        yield (advanced := operations.command(step))
        advanced.result()


def _flags(chosen: Filter, deliveries: list[Delivery]) -> list[bool]:
    """For each position from the first message's on, whether the filter takes a message there."""
    flags: list[bool] = []
    for _, _, span, batch in deliveries:
        flags += [False] * (span.position - deliveries[0].span.position - len(flags))
        for offset in range(span.offset, span.offset + span.count):
            options = (batch.options and batch.options[offset]) or NO_OPTIONS
            flags.append(chosen.matches(options.headers, batch.bodies[offset]))
    return flags
