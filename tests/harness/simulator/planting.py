"""What the tests that plant a fault in the product share."""

from collections.abc import Callable
from dataclasses import replace
from random import Random
from typing import Any

from tests.harness.simulator.network import Weather
from tests.harness.simulator.plan import Plan, draw_plan


def altering(owner: object, name: str, change: Callable[..., Any]) -> tuple[object, str, Any]:
    """Plants a fault by passing a function's arguments through `change`."""
    real = getattr(owner, name)
    return owner, name, lambda *arguments, **named: real(*change(*arguments), **named)


def nothing(*_: object) -> None:
    return None


def quiet_plan(random: Random, settings: dict[str, Any]) -> Plan:
    """A short run of one queue on one node, in which only the planted fault goes wrong."""
    plan = replace(draw_plan(random), calm=True, faults=0, weather=Weather(), nodes=1)
    plan = replace(plan, seconds=2.0, session_seconds=300.0, dead_after=5.0, lease_grace_ms=0)
    plan = replace(plan, limits={}, chores=0, doomed="", released_servers=(), has_results=False)
    plan = replace(plan, ranked_share=0, is_limited=False, schedule_seconds=0, topics=())
    plan = replace(plan, quickly_indexed=2000, counts_work=False, backups=0)
    return replace(plan, tolerances={"a": 0}, rich_settings={"a": settings})
