"""Blizzard's medians over the peers'."""

from bench import report
from bench.results import Results
from bench.systems.blizzard_cluster import BLIZZARD


def table(results: Results) -> str:
    def ratio(row: str, peer: str) -> str:
        return report.number(results.median(row, BLIZZARD.name) / results.median(row, peer)) + "x"

    peers = [name for name in results.columns if name != BLIZZARD.name]
    return report.markdown(
        ["work", *(f"{BLIZZARD.name} / {peer}" for peer in peers)],
        [[row, *(ratio(row, peer) for peer in peers)] for row in results.samples],
    )
