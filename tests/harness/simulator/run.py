"""One seed, from the first boot to the verdict."""

import gc
import logging
import traceback
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import structlog
from structlog.typing import EventDict

from tests.harness.history.checker import Violation, check
from tests.harness.simulator.administrator import Administrator
from tests.harness.simulator.backups import Archivist
from tests.harness.simulator.breach import Breach
from tests.harness.simulator.cluster import Cluster
from tests.harness.simulator.ending import Ending
from tests.harness.simulator.faults import Faults
from tests.harness.simulator.group.cluster import GroupCluster
from tests.harness.simulator.group.faults import GroupFaults
from tests.harness.simulator.plan import Plan, draw_failover_plan, draw_plan, shrunken_constants
from tests.harness.simulator.regulator import Regulator
from tests.harness.simulator.result_program import ResultProgram
from tests.harness.simulator.rich_program import RichProgram
from tests.harness.simulator.subscriber import Subscriber
from tests.harness.simulator.watcher import Watcher
from tests.harness.simulator.workload import Program, Workload
from tests.harness.simulator.world import Tracer, World

_VIOLATIONS_SHOWN = 5
# The janitor's rest, and a tick or two.
_LATENESS_SECONDS = 1.0
_JOINING_SECONDS = 1.0
# A run has too little data for any chore to need so many.
_BUSY_TURNS_MAX = 3000


@dataclass(frozen=True)
class Result:
    seed: int
    violations: list[Violation]
    counts: Counter[str]
    failover: bool

    def __str__(self) -> str:
        if not self.violations:
            return f"seed {self.seed} passed"
        command = "bin/simulate --failover" if self.failover else "bin/simulate"
        return "\n  ".join(
            [
                f"seed {self.seed} FAILED; replay it with: {command} --trace {self.seed}",
                *map(str, self.violations[:_VIOLATIONS_SHOWN]),
            ]
        )


def simulate(seed: int, tracer: Tracer | None = None, failover: bool = False) -> Result:
    world = World(seed, tracer)
    world.busy_turns_max = _BUSY_TURNS_MAX
    plan = (draw_failover_plan if failover else draw_plan)(world.random)
    with simulated_cluster(world, plan) as cluster:
        kind = ResultProgram if plan.has_results else RichProgram if plan.rich_settings else Program
        workload = Workload(cluster, kind)
        violations = workload.violations
        try:
            with Archivist(cluster).at_work(plan.backups):
                _play(cluster, workload)
            violations += check(workload.history)
        except Breach as breach:
            violations.append(Violation(breach.kind, f"at {world.now:.4f}, {breach.text}"))
        except Exception:
            violations.append(Violation("exception", traceback.format_exc(limit=-6)))
    if world.counts["malformed frames"]:
        violations.append(Violation("malformed frame", "an actor sent what no peer can decode"))
    return Result(seed, violations, world.counts, failover)


@contextmanager
def simulated_cluster(world: World, plan: Plan) -> Iterator[Cluster]:
    """A cluster that is not yet started. What its actors log goes to the trace."""

    def into_trace(_logger: object, level: str, event: EventDict) -> EventDict:
        world.note("log", f"{level} {event}")
        raise structlog.DropEvent

    world.note("plan", str(plan))
    before = structlog.get_config()
    lowest = logging.CRITICAL if world.tracer is None else logging.INFO
    structlog.configure([into_trace], structlog.make_filtering_bound_logger(lowest))
    # Nearly all of a run's objects are freed at once or live to its end, so collecting is waste.
    gc.disable()
    try:
        with shrunken_constants(plan):
            yield (GroupCluster if plan.group else Cluster)(world, plan)
    finally:
        structlog.configure(**before)
        gc.enable()


def _play(cluster: Cluster, workload: Workload) -> None:
    if cluster.plan.calm and not cluster.plan.rich_settings:
        workload.history.calm_from = 0.0
    faults = (
        GroupFaults(cluster, workload)
        if isinstance(cluster, GroupCluster)
        else Faults(cluster, workload)
    )
    if cluster.plan.calm:
        workload.history.lateness = cluster.plan.lease_grace_ms / 1000 + _LATENESS_SECONDS
        workload.history.placed_from = _JOINING_SECONDS
    faults.start()
    workload.start()
    administrator = Administrator(workload) if cluster.plan.has_administrator else None
    is_regulated = cluster.plan.is_limited or cluster.plan.schedule_seconds
    regulator = Regulator(workload) if is_regulated else None
    subscriber = Subscriber(workload) if cluster.plan.topics else None
    watcher = Watcher(workload) if cluster.plan.has_results else None
    for each in filter(None, [administrator, regulator, subscriber, watcher]):
        each.start()
    cluster.world.run_for(cluster.plan.seconds)
    faults.heal()
    ending = Ending(workload, faults.churn, administrator, regulator, subscriber)
    ending.come_to_rest()
    ending.converge()
    ending.drain()
    if cluster.plan.rich_settings:
        ending.track_everything()
    if watcher is not None:
        ending.hear_everything(watcher)
    ending.empty()
