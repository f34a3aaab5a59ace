"""The checks of results, waits, dependencies and browsing notice a master that breaks them."""

from dataclasses import replace

import pytest
from msgspec import structs

from blizzard.actors.master.commits.admin import Admin
from blizzard.actors.master.leasing.grants import Grants
from blizzard.actors.master.reports.endings import Endings
from blizzard.actors.master.reports.progress import Progress
from blizzard.actors.master.state import search
from blizzard.actors.master.state.dependencies import Dependencies
from blizzard.actors.master.state.queues import history
from blizzard.actors.master.state.steps.lifecycle import Lifecycle
from blizzard.actors.master.state.steps.resolving import Resolving
from blizzard.actors.master.timers.result_batches import ResultBatches
from tests.harness.simulator import run
from tests.harness.simulator.ending import Ending
from tests.harness.simulator.planting import altering, nothing, quiet_plan

SEARCHED_SEEDS = range(30)


def with_results(change):
    def settle(life, settlement):
        return life, structs.replace(settlement, results=change(settlement.results))

    return altering(Lifecycle, "settle", settle)


def waking_nobody_in(name):
    real = getattr(Lifecycle, name)

    def silently(life, *arguments):
        before = len(life.consequences.removals)
        real(life, *arguments)
        del life.consequences.removals[before:]

    return Lifecycle, name, silently


def never_dead(ending, _is_dead):
    return history.state_of(ending, False)


def ending_inputs_as(state):
    return altering(Resolving, "on_ended", lambda *given: (*given[:4], state, ()))


def peeking_behind(shift):
    def change(grants, peek, permit):
        after = peek.after and (peek.after[0], max(0, peek.after[1] + shift))
        return grants, structs.replace(peek, after=after), permit

    return altering(Grants, "peek", change)


def read_the_one_before(grants, read, permit):
    queue, position = read.message
    return grants, structs.replace(read, message=(queue, max(0, position - 1))), permit


def redrive_nothing(admin, command, real=Admin._redrive_some):
    return None, real(admin, command)[1]


def report_whoever_holds_it(progress, report):
    progress.reports[report.lease, report.position] = report.progress


PLANTED = {
    "results are dropped": ("wrong result", with_results(lambda _: ())),
    "neighbours' results are swapped": ("wrong result", with_results(lambda some: some[::-1])),
    "an ack of a dead letter is a success": ("wrong ending", (search, "state_of", never_dead)),
    "large results go early": ("wrong ending", (ResultBatches, "_is_over", lambda *_: True)),
    "large results stay for ever": ("stuck", (ResultBatches, "_is_over", nothing)),
    "nothing wakes a long wait": ("stuck", (Endings, "on_removals", nothing)),
    "an ack wakes nobody": ("not woken", waking_nobody_in("settle")),
    "a death wakes nobody": ("not woken", waking_nobody_in("_give_up")),
    "a cancel wakes nobody": ("not woken", waking_nobody_in("remove")),
    "after is ignored": (
        "not held back",
        altering(Resolving, "link", lambda *given: (*given[:3], ())),
    ),
    "only one input is waited for": (
        "not held back",
        altering(Resolving, "link", lambda *given: (*given[:3], given[3][:1])),
    ),
    "any end frees a dependant": ("not held back", ending_inputs_as("done")),
    "any end kills a dependant": ("moved", ending_inputs_as("expired")),
    "a redriven dependant does not wait": (
        "not held back",
        (Resolving, "on_moved", lambda *given, real=Resolving.on_moved: real(*given) and given[1]),
    ),
    "dependants are never told": ("stuck", (Resolving, "_tell_one", nothing)),
    "inputs are kept for ever": ("stuck", (Resolving, "unclaim", nothing)),
    "track lists no inputs": ("mistracked", (Dependencies, "waiting_for", lambda *_: [])),
    "progress is dropped": ("wrong progress", (Progress, "on_report", nothing)),
    "anybody can report": ("wrong progress", (Progress, "on_report", report_whoever_holds_it)),
    "read finds another": ("misread", altering(Grants, "read", read_the_one_before)),
    "a page repeats its id": ("mispaged", peeking_behind(-1)),
    "a page skips a message": ("mispaged", peeking_behind(1)),
    "a redrive by id does nothing": ("not redriven", (Admin, "_redrive_some", redrive_nothing)),
}


@pytest.mark.parametrize("fault", PLANTED)
def test_the_checker_catches(fault, monkeypatch):
    kind, patch = PLANTED[fault]

    def plan_with_results(random):
        settings = {"max_attempts": 2, "backoff": (0.0, 0.0)}
        plan = replace(quiet_plan(random, settings), has_results=True, released_clients=0)
        return replace(plan, small_result_bytes=40, watched_together=1)

    monkeypatch.setattr(run, "draw_plan", plan_with_results)
    monkeypatch.setattr(Ending, "converge", nothing)
    if kind != "stuck":
        monkeypatch.setattr(Ending, "empty", nothing)
    monkeypatch.setattr(*patch)
    found = (each.kind for seed in SEARCHED_SEEDS for each in run.simulate(seed).violations)
    assert kind in found
