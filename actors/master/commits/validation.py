"""Whether a commit's enqueues and settlements may be made. Each check raises a `NotDone`."""

from itertools import pairwise

from blizzard.actors.master.commits.routing import check_publish, check_room
from blizzard.actors.master.state.tables import State
from blizzard.actors.master.state.topics import Topic
from blizzard.wire import limits
from blizzard.wire.batch import Inline, traits_of
from blizzard.wire.errors import InvalidArgument, MessageTooLarge
from blizzard.wire.results import queue_with_results, results_of
from blizzard.wire.values import Entry, Settlement, Verdict
from blizzard.wire.versions import LIMITS, RANKING, RESULTS


def entries_for(parts: tuple[Inline, ...]) -> tuple[Entry, ...]:
    """What an inline commit adds, as entries that have no batch or nodes yet."""
    entries, count, size = [], 0, 0
    for number, inline in enumerate(parts):
        payload = sum(map(len, inline.bodies))
        if inline.options is not None:
            if len(inline.options) != len(inline.bodies):
                raise InvalidArgument("the commit's options are not one for each body")
            for each in inline.options:
                if each and (each.headers or each.after):
                    payload += _size_of(each.headers or {})
                    payload += limits.AFTER_ID_BYTES * len(each.after)
        count, size = count + len(inline.bodies), size + payload
        traits = traits_of(inline.options)
        entries.append(
            Entry(inline.queue, number, len(inline.bodies), 0, (), payload, traits, inline.routing)
        )
    if not entries:
        raise InvalidArgument("an inline commit needs at least one message")
    if count > limits.INLINE_MESSAGES_MAX or size > limits.INLINE_BYTES_MAX:
        raise MessageTooLarge(
            f"an inline commit carries at most {limits.INLINE_MESSAGES_MAX} messages and "
            f"{limits.INLINE_BYTES_MAX} bytes; store them on nodes first"
        )
    return tuple(entries)


def _size_of(headers: dict[str, object]) -> int:
    size = 0
    for name, value in headers.items():
        data = value.encode() if isinstance(value, str) else value
        if not name or not isinstance(data, bytes):
            raise InvalidArgument("a header has a name, and a value that is text or bytes")
        size += len(name.encode()) + len(data)
    return size


def check_entries(state: State, entries: tuple[Entry, ...], added: dict[str, int]) -> None:
    """`added` has the bytes that other commits are about to add to each queue, and gets these."""
    if len(entries) > 1 and len({entry.batch for entry in entries}) < len(entries):
        raise InvalidArgument("the commit names a batch twice")
    for entry in entries:
        queue = state.destination(entry.queue)
        queue_row, traits = queue.row, entry.traits
        if queue_row.name != entry.queue and queue_with_results(entry.queue):
            if not entry.nodes:
                raise InvalidArgument("a batch of results is stored on nodes, and is never inline")
            continue
        if traits and sum(each.count for each in traits) != entry.count:
            raise InvalidArgument("the commit's traits do not cover its batch exactly")
        if traits and any(each.dedup_id and each.count > 1 for each in traits):
            raise InvalidArgument("a dedup id belongs to one message")
        if state.root.version < RANKING.since and any(
            each.priority or each.tenant for each in traits
        ):
            raise RANKING.unavailable()
        if queue_row.source and any(each.ttl for each in traits):
            raise InvalidArgument(
                f"{entry.queue!r} is a dead queue, where nothing expires; omit ttl"
            )
        if type(queue) is Topic:
            check_publish(state, queue, entry, added)
        elif queue_row.settings.max_bytes and not queue.has_only_repeats(
            traits, state.root.time_ms
        ):
            check_room(queue_row, entry.payload, added)


def check_settlements(state: State, settlements: tuple[Settlement, ...]) -> None:
    for each in settlements:
        if each.text and len(each.text) > limits.ERROR_LENGTH_MAX:
            require_results(state)
        if each.verdict == Verdict.RETURN:
            continue
        queue_row = state.require_held(each.lease, each.position, each.count).row
        if each.seconds and each.verdict == Verdict.RELEASE and state.root.version < LIMITS.since:
            raise LIMITS.unavailable()
        if each.verdict == Verdict.REJECT and queue_row.source:
            raise InvalidArgument(
                f"{queue_row.name!r} is a dead queue already; ack or release instead"
            )
        if each.verdict == Verdict.EXTEND and (max_hold := queue_row.settings.max_hold) is not None:
            held = (state.root.time_ms - state.leases[each.lease].since_ms) / 1000
            if held + (each.seconds or 0) > max_hold:
                raise InvalidArgument(
                    f"the message has been held for {held:g} s, and {each.seconds} s more would "
                    f"pass the max_hold of {queue_row.name!r}, {max_hold:g} s; ask for less"
                )
    if len(settlements) > 1:
        ordered = sorted(settlements, key=lambda each: (each.lease, each.position))
        for one, other in pairwise(ordered):
            if one.lease == other.lease and one.position + one.count > other.position:
                raise InvalidArgument("the call names a message twice; name each once")


def require_results(state: State) -> None:
    if state.root.version < RESULTS.since:
        raise RESULTS.unavailable()


def check_results(
    state: State, settlements: tuple[Settlement, ...], entries: tuple[Entry, ...]
) -> None:
    """`entries` are the commit's stored batches. Each one of results must have some for an ack."""
    unused = {index for index, entry in enumerate(entries) if queue_with_results(entry.queue)}
    size = 0
    for each in settlements:
        if not (results := each.results):
            continue
        require_results(state)
        if each.verdict != Verdict.ACK or len(results) != each.count:
            raise InvalidArgument("only an ack has results, and then one for each message")
        lengths = list(map(len, results))
        size += sum(lengths)
        if (
            max(lengths) > limits.SMALL_RESULT_BYTES_MAX
            or size > 2 * limits.COMMIT_RESULT_BYTES_MAX
        ):
            raise MessageTooLarge(
                f"a commit carries results of up to {limits.SMALL_RESULT_BYTES_MAX} bytes each and "
                f"{limits.COMMIT_RESULT_BYTES_MAX} in all; store the others on nodes first"
            )
        if tuple in set(map(type, results)):
            name = results_of(state.require_held(each.lease, each.position, each.count).row.name)
            for index, offset in (result for result in results if isinstance(result, tuple)):
                entry = entries[index] if index < len(entries) else None
                if entry is None or entry.queue != name or offset >= entry.count:
                    raise InvalidArgument(f"a result is in none of the commit's batches for {name}")
                unused.discard(index)
    if unused:
        raise InvalidArgument("the commit has a batch of results that none of its acks names")


def split_held(
    state: State, settlements: tuple[Settlement, ...]
) -> tuple[tuple[Settlement, ...], list[tuple[int, int, int]]]:
    """The acks that can be made, and the ranges of messages that are no longer held."""
    kept, lost = [], []
    for each in settlements:
        if each.verdict != Verdict.ACK:
            raise InvalidArgument("AckEach only acknowledges; send other verdicts in a Commit")
        position, end = each.position, each.position + each.count
        lease_row = state.leases.get(each.lease)
        if lease_row is not None and not (queue := state.queues[lease_row.queue]).row.deleted:
            kept.append(each)
            for start, run in queue.overlapping(position, end):
                if run.lease == each.lease:
                    if start > position:
                        lost.append((each.lease, position, start - position))
                    position = start + run.count
        if position < end:
            lost.append((each.lease, position, end - position))
    return tuple(kept), lost
