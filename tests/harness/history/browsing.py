"""Holds a history to what `read`, `peek`, progress and a redrive by id promise."""

from collections import defaultdict
from collections.abc import Iterator

from blizzard.wire.ids import parse_message_id
from tests.harness.history.calls import NEVER, Look, Outcome, Receipt
from tests.harness.history.facts import Facts, Hold, Violation, name


def _truly_shown(facts: Facts) -> Iterator[Violation]:
    for look in facts.history.looks:
        for receipt in look.shown:
            if objection := _objection(facts, look, receipt):
                text = f"{look} showed {name(receipt.message)} as {receipt.id}, but {objection}"
                yield Violation("misread", text)


def _objection(facts: Facts, look: Look, shown: Receipt) -> str | None:
    origin = facts.origins.get(shown.message)
    if not shown.via and (origin is None or origin.outcome is Outcome.NOT_DONE):
        return "it was never sent"
    if facts.ids.get(shown.message, shown.id) != shown.id:
        return "it has another id"
    if shown.queue != look.queue if look.queue else shown.id != look.id:
        return "another was asked for"
    return "it had ended" if facts.ended_by(shown.id) < look.start else None


def _found(facts: Facts) -> Iterator[Violation]:
    for look in facts.history.looks:
        is_missing = look.id and not look.queue and not look.shown
        if is_missing and any(hold.take.start > look.end for hold in facts.holds_of(look.id)):
            yield Violation("misread", f"{look} did not find {look.id}, which came later")


def _paged(facts: Facts) -> Iterator[Violation]:
    """A page is in queue order, begins behind its id, and leaves out nothing before its end."""
    stays = _stays(facts) if facts.history.looks else {}
    for look in (each for each in facts.history.looks if each.queue):
        positions, behind = [each.position for each in look.shown], -1
        if look.id:
            # An id that only a peek has shown has no known sender.
            if [each.queue for each in facts.senders[look.id][:1]] != [look.queue]:
                continue
            behind = parse_message_id(look.id)[1]
        if sorted({behind, *positions}) != [behind, *positions]:
            yield Violation("mispaged", f"{look} behind {look.id} showed places {positions}")
        if look.id and facts.may_be_sent_back(look.id, look.end):
            continue
        last = max(positions, default=NEVER)
        for position, since, until in stays.get(look.queue, ()):
            was_there = behind < position < last and since < look.start and look.end < until
            if was_there and position not in positions:
                yield Violation("mispaged", f"{look} behind {look.id} left out place {position}")


def _stays(facts: Facts) -> dict[str, list[tuple[int, float, float]]]:
    """By queue: messages' first places, with a period in which each was certainly there."""
    stays = defaultdict(list)
    for receipt, hold in facts.hold_of.items():
        origin = facts.origins.get(receipt.message)
        if origin and origin.outcome is Outcome.DONE and not receipt.moved and not receipt.via:
            stays[receipt.queue].append((receipt.position, origin.end, hold.take.start))
    return stays


def _reported(facts: Facts) -> Iterator[Violation]:
    """Progress is its holder's, and lasts as long as the lease unless the master restarts."""
    history = facts.history
    reports = {each.text: each for each in history.reports}
    for seen in (each for each in history.sightings if each.progress is not None):
        report = reports.get(seen.progress)
        if (
            report is None
            or report.receipt.id != seen.id
            or _settled_by(facts.hold_of[report.receipt]) < seen.start
        ):
            yield Violation("wrong progress", f"{seen.id} had {seen.progress!r} at {seen.end:.4f}")
    for report in (each for each in history.reports if each.end < NEVER):
        hold = facts.hold_of[report.receipt]
        if _settled_by(hold) < report.start:
            yield Violation("wrong progress", f"{report.text!r} was taken after its lease's end")
        for seen in facts.sightings[report.receipt.id] if history.lateness < NEVER else ():
            if not seen.progress and report.end < seen.start < seen.end < facts.valid_until(hold):
                yield Violation("wrong progress", f"{report.text!r} was gone at {seen.end:.4f}")


def _settled_by(hold: Hold) -> float:
    ends = (write.end for write, _ in hold.settlements if write.outcome is Outcome.DONE)
    return min(ends, default=NEVER)


def _redriven(facts: Facts) -> Iterator[Violation]:
    for order in facts.orders_of_kind["redrive"]:
        for id in order.ids if order.outcome is Outcome.DONE and order.is_exact else ():
            holds = facts.holds_of(id)
            before = {hold.receipt.place for hold in holds if hold.take.end < order.start}
            before |= {
                each.place
                for look in facts.history.looks
                for each in (look.shown if look.end <= order.start else ())
                if each.id == id
            }
            if any(hold.take.start > order.end and hold.receipt.place in before for hold in holds):
                yield Violation("not redriven", f"{id} was still in its place after {order}")


RULES = (_truly_shown, _found, _paged, _reported, _redriven)
