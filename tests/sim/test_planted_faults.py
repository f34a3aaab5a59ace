"""Each check of the richer features notices a master that breaks that feature's promise."""

from dataclasses import replace

import pytest
from msgspec import structs

from blizzard.actors.master.commits import decider
from blizzard.actors.master.leasing import dequeue, ranked_picker
from blizzard.actors.master.leasing.window import Window
from blizzard.actors.master.state import apply, records
from blizzard.actors.master.state.queues.backlog import Backlog
from blizzard.actors.master.state.queues.deliveries import Deliveries
from blizzard.actors.master.state.queues.history import Ending
from blizzard.actors.master.state.queues.lanes import Lanes
from blizzard.actors.master.state.queues.runs import Run
from blizzard.actors.master.state.steps.lifecycle import Lifecycle
from blizzard.actors.master.timers.timetable import Timetable
from blizzard.wire.settings import Settings
from blizzard.wire.values import NUMBER_MAX, Verdict
from tests.harness.simulator import run
from tests.harness.simulator.ending import Ending as RunEnding
from tests.harness.simulator.planting import altering, nothing, quiet_plan
from tests.harness.simulator.ranking_audit import RankingAudit

SEARCHED_SEEDS = range(40)


def appending(**fields):
    def change(life, queue, row, size):
        return life, queue, structs.replace(row, **fields), size

    return altering(Lifecycle, "_append", change)


def expire_at_once(life, queue, row, size):
    expires_ms = row.expires_ms and life.state.root.time_ms + 1
    return life, queue, structs.replace(row, expires_ms=expires_ms), size


def shorten_term(life, record):
    return life, structs.replace(record, term=record.term / 20)


def shorten_extension(life, settlement):
    is_extension = settlement.verdict == Verdict.EXTEND
    return life, structs.replace(settlement, seconds=0.001) if is_extension else settlement


def count_no_attempt(life, queue, position, row, *delay):
    return life, queue, position, structs.replace(row, attempts=0), *delay


def fail_for_good(life, queue, position, row, *_, **__):
    if queue.row.dead:
        life._move(queue, position, row, life.state.queues[queue.row.dead])
    else:
        life._give_back(queue, position, row)


def fail_for_now(life, queue, position, row, delay=0, **_):
    life._give_back(queue, position, row, delay)


def drop_as_done(life, queue, position, row, _target):
    life._end(queue, position, row, Ending.DONE)


def call_it_expired(life, queue, position, row, _ending, *results):
    return life, queue, position, row, Ending.EXPIRED, *results


def ignoring(kind, real=apply._act):
    return apply, "_act", lambda life, action: isinstance(action, kind) or real(life, action)


def lease_without_max_hold(life, record, real=Lifecycle.lease):
    queue_row = life.state.root.queue_rows[record.queue]
    settings, queue_row.settings = (
        queue_row.settings,
        structs.replace(queue_row.settings, max_hold=None),
    )
    real(life, record)
    queue_row.settings = settings


def enqueue_without_acking(life, record):
    released = tuple(structs.replace(each, verdict=Verdict.RELEASE) for each in record.settlements)
    return life, structs.replace(record, settlements=released) if record.entries else record


def check_only_names(state, entries, _added):
    for entry in entries:
        state.queue_named(entry.queue)


def move_without_rank(life, queue, row, size):
    return life, queue, structs.replace(row, priority=0) if row.moved_ms else row, size


def release_at_once(life, settlement):
    is_release = settlement.verdict == Verdict.RELEASE
    return life, structs.replace(settlement, seconds=None) if is_release else settlement


def with_due_times(change, real=Timetable.passed):
    return Timetable, "passed", lambda *arguments: change(*real(*arguments))


PLANTED = {
    "keys are ignored": ("key overtaken", appending(key="")),
    "the window is ignored": ("beyond window", (Window, "end", lambda _: NUMBER_MAX)),
    "delays are ignored": ("early", appending(due_ms=0)),
    "nothing expires": ("late", appending(expires_ms=0)),
    "messages expire early": ("mistracked", altering(Lifecycle, "_append", expire_at_once)),
    "dedup ids are ignored": ("not deduplicated", (Backlog, "duplicate_of", nothing)),
    "a new dedup id is taken for a repeat": ("lost", (Backlog, "duplicate_of", lambda *_: 0)),
    "fixed leases end early": ("two holders", altering(Lifecycle, "lease", shorten_term)),
    "extensions are cut short": ("two holders", altering(Lifecycle, "settle", shorten_extension)),
    "fixed leases never end": (
        "stuck",
        (Run, "is_overdue", lambda row, now, real=Run.is_overdue: not row.lease and real(row, now)),
    ),
    "nacks do not back off": ("no backoff", (Settings, "retry_delay", lambda *_: 0)),
    "nacks cost no attempt": ("miscounted", altering(Lifecycle, "_give_back", count_no_attempt)),
    "nothing is dead-lettered": ("not dead", (Lifecycle, "_fail", fail_for_now)),
    "the first failure dead-letters": ("moved", (Lifecycle, "_fail", fail_for_good)),
    "dead letters are dropped": ("lost", (Lifecycle, "_move", drop_as_done)),
    "a moved message gets a new id": ("duplicate", appending(origin=None)),
    "cancel does nothing": ("not cancelled", (Lifecycle, "remove", nothing)),
    "revoke does nothing": ("not revoked", (Lifecycle, "revoke", nothing)),
    "an ack's enqueue happens without it": (
        "returned",
        altering(apply, "_commit", enqueue_without_acking),
    ),
    "history names the wrong end": ("mistracked", altering(Lifecycle, "_end", call_it_expired)),
    "pause does nothing": ("not paused", ignoring(records.Paused)),
    "purge does nothing": ("not purged", ignoring(records.Discarded)),
    "delete does nothing": ("not deleted", ignoring(records.Deleted)),
    "max_hold is ignored": ("held too long", (Lifecycle, "lease", lease_without_max_hold)),
    "retention is ignored": ("kept too long", (Backlog, "has_outlived", nothing)),
    "max_bytes is ignored": ("overfull", (decider, "check_entries", check_only_names)),
    "a release does not wait": ("early", altering(Lifecycle, "settle", release_at_once)),
    "priorities are ignored": ("outranked", appending(priority=0)),
    "a dead letter loses its rank": (
        "outranked",
        altering(Lifecycle, "_append", move_without_rank),
    ),
    "tenants are ignored": ("out of turn", appending(tenant="")),
    "the index misses a split": ("misindexed", (Lanes, "on_split", nothing)),
    "concurrency is ignored": ("over concurrency", (dequeue, "allowance", lambda *_: (99, ""))),
    "tenants' concurrency is ignored": (
        "over concurrency",
        (ranked_picker.RankedPicker, "_room_for", lambda *_: 99),
    ),
    "deliveries are not counted": ("over rate", (Deliveries, "add", nothing)),
    "a run is made twice": ("fired twice", with_due_times(lambda due, then: (due * 2, then))),
    "a run is made early": ("fired early", with_due_times(lambda _, then: ([then], then))),
    "a run is left out": ("run dropped", with_due_times(lambda due, then: (due, then + 400))),
}

NEEDS = {
    "not paused": {"chores": 6},
    "not purged": {"chores": 6},
    "not deleted": {"doomed": "b", "tolerances": {"a": 0, "b": 0}},
    "held too long": {"limits": {"max_hold": 0.1}},
    "kept too long": {"limits": {"retention": 0.1}},
    "overfull": {"limits": {"max_bytes": 100}},
    "outranked": {"ranked_share": 0.9},
    "out of turn": {"ranked_share": 0.9},
    "misindexed": {"ranked_share": 0.9},
    "over concurrency": {"ranked_share": 0.9, "is_limited": True},
    "over rate": {"ranked_share": 0.9, "is_limited": True},
    "fired twice": {"schedule_seconds": 0.4},
    "fired early": {"schedule_seconds": 0.4},
    "run dropped": {"schedule_seconds": 0.4},
}


@pytest.mark.parametrize("fault", ["concurrency is ignored", "deliveries are not counted"])
def test_the_history_alone_shows_that(fault, monkeypatch):
    monkeypatch.setattr(RankingAudit, "on_granted", nothing)
    test_the_checker_catches(fault, monkeypatch)


@pytest.mark.parametrize("fault", PLANTED)
def test_the_checker_catches(fault, monkeypatch):
    kind, patch = PLANTED[fault]
    window = 4 if kind == "beyond window" else None
    settings = {"window": window, "max_attempts": 2, "backoff": (0.4, 1.0)}

    def quiet_rich_plan(random):
        return replace(quiet_plan(random, settings), **NEEDS.get(kind, {}))

    monkeypatch.setattr(run, "draw_plan", quiet_rich_plan)
    # No planted fault is in repair, and waiting for that is much of a run's cost.
    monkeypatch.setattr(RunEnding, "converge", nothing)
    monkeypatch.setattr(RunEnding, "empty", nothing)
    monkeypatch.setattr(*patch)
    found = (each.kind for seed in SEARCHED_SEEDS for each in run.simulate(seed).violations)
    assert kind in found
