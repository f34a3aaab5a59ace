"""Settling by receipt alone, where each message succeeds or fails by itself."""

from msgspec.structs import replace

from blizzard.actors.master import records
from blizzard.actors.master.backlog import Backlog
from blizzard.actors.master.state import State
from blizzard.wire import commands, limits
from blizzard.wire.errors import InvalidArgument
from blizzard.wire.values import Settlement, Standing, Verdict

_VERDICTS = Verdict.ACK, Verdict.NACK, Verdict.EXTEND


def settle(state: State, command: commands.Settle) -> tuple[records.Settled, list[int]]:
    queue = state.queue_named(command.queue)
    if sum(each.count for each in command.settlements) > limits.RECEIPTS_MAX:
        raise InvalidArgument(f"one command settles at most {limits.RECEIPTS_MAX} receipts")
    if any(each.verdict not in _VERDICTS or not each.lease for each in command.settlements):
        raise InvalidArgument("a receipt names a lease, and can be acked, nacked or extended")
    settlements: list[Settlement] = []
    late: list[tuple[int, int]] = []
    answer: list[int] = []
    for each in command.settlements:
        found: dict[int, Standing] = {}
        end = each.position + each.count
        for position, run in queue.overlapping(each.position, end):
            start, stop = max(position, each.position), min(position + run.count, end)
            standing = Standing.SETTLED
            if run.lease == each.lease and _is_too_long(state, queue, each, command.hold_max):
                standing = Standing.TOO_LONG
            elif run.lease == each.lease:
                settlements.append(replace(each, position=start, count=stop - start))
            elif command.late and each.verdict == Verdict.ACK and run.last_lease == each.lease:
                late.append((start, stop - start))
            else:
                standing = Standing.LOST
            found.update(dict.fromkeys(range(start, stop), standing))
        answer += (
            (found[position] if position in found else _departed(queue, position)).value
            for position in range(each.position, end)
        )
    return records.Settled(queue.ledger.id, tuple(settlements), tuple(late)), answer


def _is_too_long(state: State, queue: Backlog, settlement: Settlement, hold_max: float) -> bool:
    if settlement.verdict != Verdict.EXTEND:
        return False
    held = (state.root.time_ms - state.leases[settlement.lease].since_ms) / 1000
    total = held + (settlement.seconds or 0)
    return any(limit and total > limit for limit in (hold_max, queue.ledger.settings.max_hold))


def _departed(queue: Backlog, position: int) -> Standing:
    found = queue.history.fates.floor(position)
    has_moved = found is not None and found[0] + found[1].count > position and found[1].moved_to
    return Standing.LOST if has_moved else Standing.FINISHED
