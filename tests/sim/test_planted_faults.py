"""Each check of the richer features notices a master that breaks that feature's promise."""

from dataclasses import replace

import pytest
from msgspec import structs

from blizzard.actors.master import apply, commits, lifecycle, records
from blizzard.actors.master.backlog import Backlog, Run
from blizzard.actors.master.delivery import Delivery
from blizzard.actors.master.history import Ending
from blizzard.wire.settings import Settings
from blizzard.wire.values import NUMBER_MAX, Verdict
from tests.sim import run
from tests.sim.ending import Ending as RunEnding
from tests.sim.network import Weather
from tests.sim.plan import draw_plan

SEARCHED_SEEDS = range(40)


def altering(owner, name, change):
    """Plants a fault by passing a function's arguments through `change`."""
    real = getattr(owner, name)
    return owner, name, lambda *arguments, **named: real(*change(*arguments), **named)


def appending(**fields):
    def change(state, queue, row, size):
        return state, queue, structs.replace(row, **fields), size

    return altering(lifecycle, "_append", change)


def expire_at_once(state, queue, row, size):
    expires_ms = row.expires_ms and state.root.time_ms + 1
    return state, queue, structs.replace(row, expires_ms=expires_ms), size


def shorten_term(state, record):
    return state, structs.replace(record, term=record.term / 20)


def shorten_extension(state, settlement):
    is_extension = settlement.verdict == Verdict.EXTEND
    return state, structs.replace(settlement, seconds=0.001) if is_extension else settlement


def count_no_attempt(state, queue, position, row, *delay):
    return state, queue, position, structs.replace(row, attempts=0), *delay


def fail_for_good(state, queue, position, row, *_, **__):
    if queue.ledger.dead:
        lifecycle._move(state, queue, position, row, state.queues[queue.ledger.dead])
    else:
        lifecycle._give_back(state, queue, position, row)


def fail_for_now(state, queue, position, row, delay=0, **_):
    lifecycle._give_back(state, queue, position, row, delay)


def drop_as_done(state, queue, position, row, _target):
    lifecycle._end(state, queue, position, row, Ending.DONE)


def call_it_expired(state, queue, position, row, _ending):
    return state, queue, position, row, Ending.EXPIRED


def ignoring(kind, real=apply._act):
    return apply, "_act", lambda state, action: isinstance(action, kind) or real(state, action)


def lease_without_max_hold(state, record, real=lifecycle.lease):
    ledger = state.root.ledgers[record.queue]
    settings, ledger.settings = ledger.settings, structs.replace(ledger.settings, max_hold=None)
    real(state, record)
    ledger.settings = settings


def enqueue_without_acking(state, record):
    released = tuple(structs.replace(each, verdict=Verdict.RELEASE) for each in record.settlements)
    return state, structs.replace(record, settlements=released) if record.entries else record


def check_only_names(state, entries):
    for entry in entries:
        state.queue_named(entry.queue)


def nothing(*_):
    return None


PLANTED = {
    "keys are ignored": ("key overtaken", appending(key="")),
    "the window is ignored": ("beyond window", (Delivery, "window_end", lambda _: NUMBER_MAX)),
    "delays are ignored": ("early", appending(due_ms=0)),
    "nothing expires": ("late", appending(expires_ms=0)),
    "messages expire early": ("mistracked", altering(lifecycle, "_append", expire_at_once)),
    "dedup ids are ignored": ("not deduplicated", (Backlog, "duplicate_of", nothing)),
    "a new dedup id is taken for a repeat": ("lost", (Backlog, "duplicate_of", lambda *_: 0)),
    "fixed leases end early": ("two holders", altering(lifecycle, "lease", shorten_term)),
    "extensions are cut short": ("two holders", altering(lifecycle, "settle", shorten_extension)),
    "fixed leases never end": (
        "stuck",
        (Run, "is_overdue", lambda row, now, real=Run.is_overdue: not row.lease and real(row, now)),
    ),
    "nacks do not back off": ("no backoff", (Settings, "retry_delay", lambda *_: 0)),
    "nacks cost no attempt": ("miscounted", altering(lifecycle, "_give_back", count_no_attempt)),
    "nothing is dead-lettered": ("not dead", (lifecycle, "_fail", fail_for_now)),
    "the first failure dead-letters": ("moved", (lifecycle, "_fail", fail_for_good)),
    "dead letters are dropped": ("lost", (lifecycle, "_move", drop_as_done)),
    "a moved message gets a new id": ("duplicate", appending(origin=None)),
    "cancel does nothing": ("not cancelled", (lifecycle, "remove", nothing)),
    "revoke does nothing": ("not revoked", (lifecycle, "revoke", nothing)),
    "an ack's enqueue happens without it": (
        "returned",
        altering(apply, "_commit", enqueue_without_acking),
    ),
    "history names the wrong end": ("mistracked", altering(lifecycle, "_end", call_it_expired)),
    "pause does nothing": ("not paused", ignoring(records.Paused)),
    "purge does nothing": ("not purged", ignoring(records.Discarded)),
    "delete does nothing": ("not deleted", ignoring(records.Deleted)),
    "max_hold is ignored": ("held too long", (lifecycle, "lease", lease_without_max_hold)),
    "retention is ignored": ("kept too long", (Backlog, "has_outlived", nothing)),
    "max_bytes is ignored": ("overfull", (commits, "check_entries", check_only_names)),
    "a key's run is split": ("key shared", (Delivery, "_has_held_successor", nothing)),
}

NEEDS = {
    "not paused": {"chores": 6},
    "not purged": {"chores": 6},
    "not deleted": {"doomed": "b", "tolerances": {"a": 0, "b": 0}},
    "held too long": {"limits": {"max_hold": 0.1}},
    "kept too long": {"limits": {"retention": 0.1}},
    "overfull": {"limits": {"max_bytes": 100}},
}


@pytest.mark.parametrize("fault", PLANTED)
def test_the_checker_catches(fault, monkeypatch):
    kind, patch = PLANTED[fault]
    window = 4 if kind == "beyond window" else None
    settings = {"window": window, "max_attempts": 2, "backoff": (0.4, 1.0)}

    def quiet_rich_plan(random):
        plan = replace(draw_plan(random), calm=True, faults=0, weather=Weather(), nodes=1)
        plan = replace(plan, seconds=2.0, session_seconds=300.0, dead_after=5.0, lease_grace_ms=0)
        plan = replace(plan, limits={}, chores=0, doomed="")
        plan = replace(plan, tolerances={"a": 0}, rich_settings={"a": settings})
        return replace(plan, **NEEDS.get(kind, {}))

    monkeypatch.setattr(run, "draw_plan", quiet_rich_plan)
    # No planted fault is in repair, and waiting for that is much of a run's cost.
    monkeypatch.setattr(RunEnding, "converge", nothing)
    monkeypatch.setattr(*patch)
    found = (each.kind for seed in SEARCHED_SEEDS for each in run.simulate(seed).violations)
    assert kind in found
