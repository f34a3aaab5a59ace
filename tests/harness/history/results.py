"""Holds a history to what results, waits and dependencies promise."""

from collections.abc import Iterator

from blizzard.wire.values import Verdict
from tests.harness.history.calls import NEVER, Heard, Outcome, Sighting, Wait
from tests.harness.history.facts import WITHDRAWN, Facts, Violation, name
from tests.harness.history.features import objection_to

# A master wakes only so many waiters in a turn.
_WAKING_SECONDS = 0.1


def _truly_told(facts: Facts) -> Iterator[Violation]:
    results: dict[str, bytes] = {}
    for wait in facts.history.waits:
        for id, heard in wait.heard.items():
            text = f"{wait} heard that {id} was {heard.state} with {heard.result[:24]!r}"
            if objection := _objection(facts, wait, id, heard):
                yield Violation("wrong ending", f"{text}, but {objection}")
            elif heard.state == "done" and (
                results.setdefault(id, heard.result) != heard.result
                or heard.result not in _possible_results(facts, id, wait.end)
            ):
                yield Violation("wrong result", f"{text}, which is not what its one ack gave")


def _objection(facts: Facts, wait: Wait, id: str, heard: Heard) -> str | None:
    state = heard.state
    if id not in wait.ids:
        return "it had not asked"
    if state == "dead":
        return _objection_to_death(facts, wait, id)
    if state not in ("done", "forgotten", *WITHDRAWN):
        return "it had been sent"
    as_lost = objection_to(facts, Sighting(id, wait.start, wait.end, None))
    if state == "forgotten":
        return as_lost or ("a dependant was unfinished" if _is_needed(facts, wait, id) else None)
    # For its dependants, a message that is deleted with its queue has been cancelled.
    if state == "cancelled" and not as_lost:
        return None
    if state == "done" and all(facts.is_letter(receipt) for _, receipt in facts.acks_of(id)):
        return "nobody had acknowledged it, unless as a dead letter"
    return objection_to(facts, Sighting(id, wait.start, wait.end, state))


def _objection_to_death(facts: Facts, wait: Wait, id: str) -> str | None:
    for hold in facts.holds_of(id):
        until = max(hold.take.start, facts.valid_until(hold))
        if until > wait.end and not hold.receipt.moved:
            return "it was still in its first place"
    for ack, receipt in facts.acks_of(id):
        if ack in facts.effective and not receipt.moved:
            return "it was acknowledged in its first place"
        if (
            ack.outcome is Outcome.DONE
            and ack.end < wait.start
            and facts.is_letter(receipt) is False
        ):
            return "it had been acknowledged"
    return None


def _is_needed(facts: Facts, wait: Wait, id: str) -> bool:
    """Whether it has a result to keep. One without is unknown while its queue is swept away."""
    return any(ack in facts.effective for ack, _ in facts.acks_of(id)) and any(
        id in facts.inputs(message)
        and facts.origins[message].outcome is Outcome.DONE
        and facts.origins[message].end < wait.start
        and any(hold.take.start > wait.end for hold in holds)
        for message, holds in facts.holds.items()
    )


def _possible_results(facts: Facts, id: str, until: float) -> list[bytes]:
    acks = [(ack, receipt) for ack, receipt in facts.acks_of(id) if ack.start < until]
    certain = [(ack, receipt) for ack, receipt in acks if ack in facts.effective]
    return [ack.results.get(receipt, b"") for ack, receipt in certain or acks]


def _woken(facts: Facts) -> Iterator[Violation]:
    """A wait ends when one of its messages does, however that ends, and otherwise not early."""
    history = facts.history
    for wait in history.waits:
        due = wait.start + wait.seconds
        if not wait.heard and wait.end < due - _WAKING_SECONDS:
            yield Violation("woken early", f"{wait} gave up at {wait.end:.4f}")
        for id in wait.ids:
            ended = min(facts.ended_by(id), _dead_by(facts, id, wait.end))
            is_missed = not wait.heard and ended < max(wait.start, due - _WAKING_SECONDS)
            is_late = max(ended, wait.start) + 2 * history.lateness < min(
                wait.end, history.calm_from
            )
            if is_missed or is_late:
                text = f"{wait} lasted until {wait.end:.4f}, and {id} had ended by {ended:.4f}"
                yield Violation("not woken", text)


def _dead_by(facts: Facts, id: str, until: float) -> float:
    """From then on it was dead, or had ended, at least `until` then."""
    if facts.may_be_sent_back(id, until):
        return NEVER
    holds = facts.holds_of(id)
    times = [hold.take.end for hold in holds if facts.is_letter(hold.receipt)]
    times += [each.end for each in facts.sightings[id] if each.state == "dead"]
    times += [
        write.end
        for hold in holds
        for write, verdict in hold.settlements
        if verdict is Verdict.REJECT and write.outcome is Outcome.DONE
    ]
    return min(times, default=NEVER)


def _held_back(facts: Facts) -> Iterator[Violation]:
    """A dependant goes out, unless as a dead letter, only when all of its inputs are done."""
    for receipt, hold in facts.hold_of.items():
        for id in facts.inputs(receipt.message) if facts.is_letter(receipt) is False else ():
            if not _may_be_done(facts, id, hold.take.end):
                text = f"{hold.take} got {name(receipt.message)} before {id} was done"
                yield Violation("not held back", text)


def _may_be_done(facts: Facts, id: str, by: float) -> bool:
    is_acked = any(ack.start < by and not facts.is_letter(of) for ack, of in facts.acks_of(id))
    came_again = any(hold.take.start > by for hold in facts.holds_of(id))
    return is_acked and not came_again and facts.last_states.get(id) not in WITHDRAWN


def _inputs_listed(facts: Facts) -> Iterator[Violation]:
    for seen in facts.history.sightings:
        if seen.waiting_for is None or len(messages := facts.senders[seen.id]) != 1:
            continue
        inputs = facts.inputs(messages[0])
        for id in {*inputs, *seen.waiting_for}:
            if id in seen.waiting_for:
                is_wrong = id not in inputs or any(
                    ack.outcome is Outcome.DONE
                    and ack.end < seen.start
                    and facts.is_letter(of) is False
                    for ack, of in facts.acks_of(id)
                )
            else:
                is_wrong = not _may_be_done(facts, id, seen.end)
            if is_wrong:
                text = f"{seen.id} waited for {seen.waiting_for} at {seen.end:.4f}, of {inputs}"
                yield Violation("mistracked", text)
                break


RULES = (_truly_told, _woken, _held_back, _inputs_listed)
