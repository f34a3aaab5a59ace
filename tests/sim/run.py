"""One seed, from the first boot to the verdict."""

import logging
import traceback
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import structlog
from structlog.typing import EventDict

from tests.history.checker import Violation, check
from tests.sim.cluster import Cluster
from tests.sim.ending import Ending, Stuck
from tests.sim.faults import Faults
from tests.sim.group.audit import Breach
from tests.sim.group.cluster import GroupCluster
from tests.sim.group.faults import GroupFaults
from tests.sim.plan import Plan, draw_failover_plan, draw_plan, shrunken_constants
from tests.sim.rich_program import RichProgram
from tests.sim.steward import Steward
from tests.sim.workload import Program, Workload
from tests.sim.world import Tracer, World

_VIOLATIONS_SHOWN = 5
# The janitor's rest, and a tick or two.
_LATENESS_SECONDS = 1.0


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
    plan = (draw_failover_plan if failover else draw_plan)(world.random)
    with simulated_cluster(world, plan) as cluster:
        workload = Workload(cluster, RichProgram if cluster.plan.rich_settings else Program)
        violations = workload.violations
        try:
            _play(cluster, workload)
            violations += check(workload.history)
        except Stuck as error:
            violations.append(Violation("stuck", str(error)))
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
    try:
        with shrunken_constants(plan):
            yield (GroupCluster if plan.group else Cluster)(world, plan)
    finally:
        structlog.configure(**before)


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
    faults.start()
    workload.start()
    steward = Steward(workload) if cluster.plan.has_steward else None
    if steward is not None:
        steward.start()
    cluster.world.run_for(cluster.plan.seconds)
    faults.heal()
    ending = Ending(workload, faults.churn, steward)
    ending.come_to_rest()
    ending.converge()
    ending.drain()
    if cluster.plan.rich_settings:
        ending.track_everything()
