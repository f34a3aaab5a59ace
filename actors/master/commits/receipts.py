"""Settling by receipt alone, where each message succeeds or fails by itself."""

from msgspec.structs import replace

from blizzard.actors.master.state import records
from blizzard.actors.master.state.queues.backlog import Backlog
from blizzard.actors.master.state.tables import State
from blizzard.wire import commands, limits
from blizzard.wire.errors import InvalidArgument
from blizzard.wire.values import Settlement, SettleResult, Verdict

_VERDICTS = Verdict.ACK, Verdict.NACK, Verdict.EXTEND


def settle(state: State, command: commands.Settle) -> tuple[records.Settled, list[int]]:
    queue = state.queue_named(command.queue)
    if sum(each.count for each in command.settlements) > limits.RECEIPTS_MAX:
        raise InvalidArgument(f"one command settles at most {limits.RECEIPTS_MAX} receipts")
    if any(each.verdict not in _VERDICTS or not each.lease for each in command.settlements):
        raise InvalidArgument("a receipt names a lease, and can be acked, nacked or extended")
    if any(
        each.results or len(each.text) > limits.ERROR_LENGTH_MAX for each in command.settlements
    ):
        raise InvalidArgument("settle in a plain commit to give a result or a long error")
    settlements: list[Settlement] = []
    late: list[tuple[int, int]] = []
    answer: list[int] = []
    for each in command.settlements:
        found: dict[int, SettleResult] = {}
        end = each.position + each.count
        for position, run in queue.overlapping(each.position, end):
            start, stop = max(position, each.position), min(position + run.count, end)
            result = SettleResult.SETTLED
            if run.lease == each.lease and _is_too_long(state, queue, each, command.hold_max):
                result = SettleResult.TOO_LONG
            elif run.lease == each.lease:
                settlements.append(replace(each, position=start, count=stop - start))
            elif command.late and each.verdict == Verdict.ACK and run.last_lease == each.lease:
                late.append((start, stop - start))
            else:
                result = SettleResult.LOST
            found.update(dict.fromkeys(range(start, stop), result))
        answer += (
            (found[position] if position in found else _departed(queue, position)).value
            for position in range(each.position, end)
        )
    return records.Settled(queue.row.id, tuple(settlements), tuple(late)), answer


def _is_too_long(state: State, queue: Backlog, settlement: Settlement, hold_max: float) -> bool:
    if settlement.verdict != Verdict.EXTEND:
        return False
    held = (state.root.time_ms - state.leases[settlement.lease].since_ms) / 1000
    total = held + (settlement.seconds or 0)
    return any(limit and total > limit for limit in (hold_max, queue.row.settings.max_hold))


def _departed(queue: Backlog, position: int) -> SettleResult:
    found = queue.history.rows.floor(position)
    has_moved = found is not None and found[0] + found[1].count > position and found[1].moved_to
    return SettleResult.LOST if has_moved else SettleResult.FINISHED
