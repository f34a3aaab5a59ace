"""The shape of one run. Each seed draws its own, since a fixed mix hides whole kinds of fault."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from random import Random
from typing import Any
from unittest.mock import patch

from blizzard.actors.client.core import batching, reservations
from blizzard.actors.client.core.reading import cache, thrift
from blizzard.actors.master import budget
from blizzard.actors.master.commits import admin
from blizzard.actors.master.failover import shipping, snapshot, tail
from blizzard.actors.master.leasing import ranked_picker, recent
from blizzard.actors.master.replicas import inventory, landing, repair, slowness
from blizzard.actors.master.reports import endings, listing, stats
from blizzard.actors.master.sessions import presence
from blizzard.actors.master.timers import alarms, pruning, sheets
from blizzard.actors.node import reading, upkeep
from blizzard.actors.runtime.storage import log, pages
from blizzard.actors.runtime.storage.volume import Tuning
from blizzard.wire import limits, pieces
from blizzard.wire.results import queue_with_results
from blizzard.wire.settings import DEAD_SUFFIX
from blizzard.wire.topics import destination_of
from tests.harness.history.calls import NEVER, PLAIN_SETTINGS
from tests.harness.simulator.network import Weather

# Longer than all of a run's clock jumps together.
YEAR_SECONDS = 365 * 86_400.0
SHARED_QUEUE = "a"
_SHARE_WITH_TOPICS = 0.25
_SHARE_WITH_BACKUPS = 0.15
_SHARE_WITH_RESULTS = 0.6
_LIMITS = {"max_hold": [0.3, 1.0, 2.5], "max_bytes": [400, 1500], "retention": [0.7, 2.0, 4.0]}


STEP_SIZES = [
    (budget, "_RUNS_A_TURN", 20),
    (pruning, "_SHEET_ROWS", 16),
    (sheets, "_SHEETS_A_STEP", 16),
    (limits, "LEASE_SPANS_MAX", 24),
    (limits, "PUBLISH_ROWS_TARGET", 24),
    (limits, "REPLAY_STEP_MESSAGES_MAX", 48),
    (admin, "RUNS_A_SWEEP_STEP", 24),
    (repair, "_ROWS_A_STEP", 40),
    (listing, "_STEPS_A_TURN", 40),
    (stats, "_RUNS_LOOKED_AT", 16),
]
"""Every limit on a step, made small enough for a modest state to be far beyond it."""


@dataclass(frozen=True)
class GroupPlan:
    masters: int = 3
    begins_single: bool = False
    etcd_flakiness: float = 0.0
    tail_bytes: int = 20_000
    part_bytes: int = 500
    shipment_bytes: int = 500


@dataclass(frozen=True)
class TopicPlan:
    name: str
    tolerate: int
    retention: float
    scope: str
    subscriptions: int
    feeds_shared_queue: bool
    is_doomed: bool


@dataclass(frozen=True)
class Plan:
    """A `calm` run only repeats and reorders messages, so more is demanded of it."""

    calm: bool
    seconds: float
    nodes: int
    clients: int
    tolerances: dict[str, int]
    """The lowest that each queue ever has."""
    zones: tuple[str, ...]
    actions: int
    faults: int
    weather: Weather
    tuning: Tuning
    sector_bytes: int
    dead_after: float
    session_seconds: float
    scan_steps: int
    block_ids: int
    inline_bytes: int = -1
    """The largest write that goes inline. By default none does."""
    sheet_rows: int = 512
    counts_work: bool = False
    """Whether each of a master's turns is held to a bound, which makes a run much slower."""
    recent_bytes: int = 1 << 20
    cache_bytes: int = 16 << 20
    """What the master keeps to put in grants, and what a client keeps of what it fetched."""
    piece_bytes: int = 0
    """If not 0, even tiny batches are cut into pieces of about this size, and are read in part."""
    echoes_judged: int = 18
    landing_bytes: int = 4 << 20
    landing_batches: int = 256
    released_clients: float = 0.0
    """The share of programs that use the first release."""
    released_servers: tuple[str, ...] = ()
    """The names of those that begin on the first release."""
    block_seconds: float = 2.0
    audit_seconds: float = 2.0
    lease_grace_ms: int = 3000
    rich_settings: dict[str, dict[str, Any]] = field(default_factory=dict)
    """For each queue, if the run uses every feature. Plain runs allow the checker fewer excuses."""
    limits: dict[str, float] = field(default_factory=dict)
    """Settings that every queue has besides."""
    chores: int = 0
    """How many pauses, purges and moves the administrator orders."""
    doomed: str = ""
    """The queue that the administrator deletes."""
    ranked_share: float = 0.0
    """Of the messages that are given a priority and a tenant."""
    quickly_indexed: int = 2000
    """A longer queue serves while it is being indexed, and so not strictly by rank."""
    is_limited: bool = False
    schedule_seconds: float = 0.0
    """The interval of the regulator's schedule, if it sets one."""
    topics: tuple[TopicPlan, ...] = ()
    replay_step: int = 1024
    has_results: bool = False
    """Whether programs also use results, waits, dependencies and progress, and browse."""
    small_result_bytes: int = 1024
    watched_together: int = 16
    """A neighbour's end makes the master look again, which would hide an end that it missed."""
    backups: int = 0
    group: GroupPlan | None = None

    def settings_of(self, queue: str) -> dict[str, Any]:
        return {"tolerate": self.tolerances[queue], **self.own_settings_of(queue), **self.limits}

    def own_settings_of(self, queue: str) -> dict[str, Any]:
        return self.rich_settings.get(queue, PLAIN_SETTINGS)

    def tolerance_of(self, destination: str) -> int:
        """The lowest that the batches of that queue or topic ever have."""
        if queue := queue_with_results(destination):
            destination = queue.removesuffix(DEAD_SUFFIX)
        of_topics = {destination_of(each.name): each.tolerate for each in self.topics}
        return (self.tolerances | of_topics).get(destination, 0)

    @property
    def has_administrator(self) -> bool:
        return bool(self.limits or self.chores or self.doomed)

    @property
    def sessions_expire(self) -> bool:
        return self.session_seconds < self.seconds


def draw_plan(random: Random) -> Plan:
    plan = _draw_plan_of_queues(random)
    # With randomness of their own, so that a change to them leaves the other seeds as they are.
    own = Random(plan.seconds)
    if own.random() < _SHARE_WITH_TOPICS:
        plan = with_topics(plan, own)
    if plan.rich_settings and own.random() < _SHARE_WITH_RESULTS:
        plan = replace(plan, has_results=True, small_result_bytes=own.choice([40, 40, 40, 1024]))
        plan = replace(plan, watched_together=own.choice([1, 1, 3, 16]))
    return replace(plan, backups=own.randint(1, 2) if own.random() < _SHARE_WITH_BACKUPS else 0)


def with_topics(plan: Plan, random: Random) -> Plan:
    choice, names = random.choice, random.choice(["t", "t", "t", "tu"])
    topics = tuple(
        TopicPlan(
            name,
            tolerate=min(plan.nodes - 1, choice([0, 1, 1, 2])),
            retention=choice([0, 0.7, 2.0, NEVER, NEVER, NEVER]),
            scope=choice(["headers", "body"]),
            subscriptions=random.randint(2, 4) // len(names),
            feeds_shared_queue=name == "t" and random.random() < 0.5,
            is_doomed=random.random() < 0.3,
        )
        for name in names
    )
    # A publish is work for several queues, and subscribing takes calls of its own.
    actions = round(0.65 * plan.actions)
    return replace(plan, topics=topics, replay_step=choice([4, 16, 1024]), actions=actions)


def _draw_plan_of_queues(random: Random) -> Plan:
    plan = _with_ranking(_draw_plain_plan(random), random)
    if random.random() < 0.5:
        return plan
    settings = {name: _draw_settings(random) for name in plan.tolerances}
    if "b" in settings and random.random() < 0.6:
        settings["b"]["dead_queue"] = "a"
    plan = replace(plan, rich_settings=settings, lease_grace_ms=random.choice([100, 100, 3000]))
    return _with_administrator(plan, random) if random.random() < 0.6 else plan


def _with_ranking(plan: Plan, random: Random) -> Plan:
    every = random.choice([0, 0, 0, 0, 0.4, 0.9])
    return replace(
        plan,
        ranked_share=random.choice([0, 0, 0, 0.05, 0.8]),
        quickly_indexed=2000 if plan.calm else random.choice([0, 2000]),
        is_limited=random.random() < 0.3,
        schedule_seconds=every,
        # Each of its runs costs as much as a few calls.
        actions=plan.actions - (round(12 / every) if every else 0),
    )


def _with_administrator(plan: Plan, random: Random) -> Plan:
    chosen = {
        name: random.choice(values) for name, values in _LIMITS.items() if random.random() < 0.4
    }
    plan = replace(plan, limits=chosen, chores=random.choice([0, 3, 6, 10]))
    if "b" not in plan.tolerances or random.random() < 0.5:
        return plan
    # What outlasts it is kept only as well as the other queue asks, and harm must allow for that.
    tolerances = plan.tolerances | {"b": min(plan.tolerances.values())}
    return replace(plan, doomed="b", tolerances=tolerances)


def draw_failover_plan(random: Random) -> Plan:
    plan, choice = draw_plan(random), random.choice
    group = GroupPlan(
        masters=choice([2, 3]),
        begins_single=not plan.calm and random.random() < 0.2,
        etcd_flakiness=0 if plan.calm else choice([0, 0.02, 0.1, 0.3]),
        tail_bytes=choice([500, 3000, 50_000]),
        part_bytes=choice([200, 1000, 5000]),
        shipment_bytes=choice([1, 300, 5000]),
    )
    # A takeover costs seconds, and a run should see several with work between them.
    return replace(plan, group=group, seconds=1.5 * plan.seconds)


def _draw_released_servers(nodes: int, random: Random) -> tuple[str, ...]:
    names = ["master", "master-1", "master-2", "master-3", *(f"node-{n + 1}" for n in range(nodes))]
    share = random.choice([0, 0, 0, 0, 0, 0, 0.4, 1, 1])
    return tuple(name for name in names if random.random() < share)


def _draw_settings(random: Random) -> dict[str, Any]:
    return {
        "window": random.choice([None, None, None, None, 1, 4, 12, 12]),
        "max_attempts": random.choice([None, 1, 2, 2, 3]),
        "backoff": random.choice([(0.0, 0.0), (0.05, 0.8), (0.4, 1.0)]),
        "history": YEAR_SECONDS,
        "dedup_window": YEAR_SECONDS,
    }


def _draw_plain_plan(random: Random) -> Plan:
    choice = random.choice
    calm, nodes = random.random() < 0.1, choice([1, 2, 3, 3, 3, 4, 5])
    return Plan(
        calm=calm,
        seconds=random.uniform(4, 8),
        nodes=nodes,
        clients=random.randint(2, 4),
        tolerances={
            name: min(nodes - 1, choice([0, 1, 1, 1, 2, 2]))
            for name in ["a", "b"][: choice([1, 2])]
        },
        zones=choice([("",), ("",), ("x", "y"), ("x", "y", "z")]),
        actions=random.randint(130, 200),
        faults=0 if calm else random.randint(4, 12),
        weather=Weather(
            loss=0 if calm else choice([0, 0.005, 0.02, 0.08]),
            repeat=choice([0, 0.02, 0.1]),
            straggle=choice([0, 0.02, 0.1]),
            latency=choice([0.0005, 0.002, 0.01]),
            straggle_seconds=0.2 if calm else choice([0.2, 3.0]),
        ),
        tuning=Tuning(
            segment_bytes=choice([512, 1024, 2048]),
            page_rows=choice([2, 3, 8]),
            checkpoint_changes=choice([10, 50, 200]),
            checkpoint_seconds=choice([0.5, 3.0]),
        ),
        sector_bytes=choice([16, 64, 512]),
        dead_after=5.0 if calm else choice([1.5, 2.0, 5.0]),
        session_seconds=300.0 if calm else choice([1.5, 300.0, 300.0]),
        scan_steps=choice([2, 20, 500]),
        sheet_rows=choice([2, 6, 512]),
        counts_work=random.random() < 0.025,
        block_ids=choice([8, 1024]),
        inline_bytes=choice([-1, 30, 30, 150, 150, 10_000]),
        recent_bytes=choice([0, 2000, 1 << 20]),
        cache_bytes=choice([0, 10_000, 16 << 20, 16 << 20]),
        piece_bytes=choice([0, 1, 1, 40]),
        echoes_judged=choice([4, 18]),
        landing_bytes=choice([400, 4 << 20, 4 << 20]),
        landing_batches=choice([3, 256, 256]),
        released_clients=choice([0, 0, 0.4]),
        released_servers=() if calm else _draw_released_servers(nodes, random),
    )


def _tiny_pieces(size: int) -> list[tuple[Any, str, int]]:
    return [
        (pieces, "WHOLE_BYTES_MAX", size),
        (pieces, "_PIECE_BYTES", size),
        (pieces, "_PLAIN_PIECE_BYTES", size),
        (reading, "_UNCUT_RECORD_BYTES_MAX", 100),
        (thrift, "_CREDIT_BYTES_MAX", 0),
    ]


@contextmanager
def shrunken_constants(plan: Plan) -> Iterator[None]:
    """Bring within a run of seconds the limits that production meets only after minutes."""
    group = plan.group or GroupPlan()
    with ExitStack() as stack:
        for module, name, value in [
            (presence, "SILENCE_SECONDS_MAX", plan.session_seconds),
            (alarms, "_GRACE_MS", plan.lease_grace_ms),
            (budget, "_RUNS_A_TURN", plan.scan_steps),
            (pruning, "_SHEET_ROWS", plan.sheet_rows),
            (ranked_picker, "_QUICKLY_INDEXED_MAX", plan.quickly_indexed),
            (limits, "REPLAY_STEP_MESSAGES_MAX", plan.replay_step),
            (limits, "SMALL_RESULT_BYTES_MAX", plan.small_result_bytes),
            (endings, "_BLOCK", plan.watched_together),
            *(STEP_SIZES if plan.counts_work else ()),
            (reservations, "_IDS_A_BLOCK", plan.block_ids),
            (reservations, "_IDS_LOW", plan.block_ids // 4),
            (reservations, "_BLOCK_SECONDS", plan.block_seconds),
            (inventory, "_DEAD_AFTERS_A_PERIOD", plan.audit_seconds / plan.dead_after),
            (batching, "_INLINE_BYTES_MAX", plan.inline_bytes),
            (landing, "_IDS_A_BLOCK", plan.block_ids),
            (landing, "_BYTES_MAX", plan.landing_bytes),
            (landing, "_BATCHES_MAX", plan.landing_batches),
            (recent, "_BYTES_MAX", plan.recent_bytes),
            (cache, "_BYTES_MAX", plan.cache_bytes),
            *(_tiny_pieces(plan.piece_bytes) if plan.piece_bytes else ()),
            (slowness, "_DELAYS_MIN", plan.echoes_judged),
            (upkeep, "_SCRUB_STEPS_A_SEGMENT", 1),
            # With so few open, swapping pages would be nearly half of the lines that are counted.
            *(() if plan.counts_work else [(pages, "_OPEN_PAGES_MAX", 4)]),
            (log, "_SMALL_SYNCS_A_SEGMENT", 8),
            (log, "_PIECES_AHEAD", 2),
            (tail, "_BYTES_KEPT", group.tail_bytes),
            (tail, "_BYTES_PINNED_MAX", 8 * group.tail_bytes),
            (snapshot, "_PART_BYTES", group.part_bytes),
            (shipping, "_SHIPMENT_BYTES", group.shipment_bytes),
        ]:
            stack.enter_context(patch.object(module, name, value))
        yield
