"""Blizzard's medians against the peers'."""

from statistics import median

from bench.figures import Figure
from bench.peers.measures import (
    LARGE,
    MEDIAN_LATENCY,
    TAIL_LATENCY,
    TASKS,
    batched_rate,
    producer_rate,
)
from bench.results import Results
from bench.systems.blizzard_cluster import BLIZZARD
from bench.systems.nats_jetstream import NATS
from bench.systems.rabbitmq_quorum import RABBITMQ
from bench.systems.redis_streams import REDIS
from bench.workloads import DEPTH


def against_peers(results: Results) -> list[Figure]:
    def ratio(ours: str, systems: list[str], *theirs: str) -> float | None:
        rivals = [
            median(values)
            for measure in theirs or [ours]
            for system, values in results.samples.get(measure, {}).items()
            if system in systems
        ]
        if not rivals or ours not in results.samples:
            return None
        return results.median(ours, BLIZZARD.name) / max(rivals)

    replicated = [each.name for each in (RABBITMQ, NATS) if each.name in results.columns]
    rival = "a replicated peer"
    if replicated:
        rival = ("the faster of " if len(replicated) > 1 else "") + " and ".join(replicated)
    one, eight, many = map(producer_rate, (1, 8, 32))
    piped, single = batched_rate(DEPTH), batched_rate(1)
    # A peer that pipelining slows down is compared at its better rate.
    cycles = {
        f"{DEPTH} batches under way": (piped, (piped, single)),
        "1 batch under way": (single, (single,)),
    }
    rivals = (rival, replicated), (REDIS.name, [REDIS.name])
    return [
        *(
            Figure(f"cycle, {way}, against {name}", ratio(ours, systems, *theirs))
            for name, systems in rivals
            for way, (ours, theirs) in cycles.items()
        ),
        Figure(
            f"one enqueue's median latency, against {RABBITMQ.name}",
            ratio(MEDIAN_LATENCY, [RABBITMQ.name]),
        ),
        Figure(f"32 unbatched producers, against {rival}", ratio(many, replicated)),
        Figure(
            f"32 tasks on one `AsyncClient`, against {rival} with 32 producers",
            ratio(TASKS, replicated, many),
        ),
        Figure(
            f"32 tasks on one `AsyncClient`, against {rival} with 32 under way on one connection",
            ratio(TASKS, replicated),
        ),
        Figure("8 unbatched producers, against 1", ratio(eight, [BLIZZARD.name], one)),
        Figure(f"64 KiB messages, against {rival}", ratio(LARGE, replicated)),
    ]


def peer_wins(results: Results) -> str:
    wins = []
    for measure, row in results.samples.items():
        ours = median(row[BLIZZARD.name])
        for system, values in row.items():
            lead = median(values) / ours
            if measure in (MEDIAN_LATENCY, TAIL_LATENCY):
                lead = 1 / lead
            if lead > 1:
                wins.append(f"- {system}, by {lead:.2f}x: {measure}")
    if not wins:
        return "No peer that was measured wins a row."
    return "\n".join(["Where a peer wins:", "", *wins])
