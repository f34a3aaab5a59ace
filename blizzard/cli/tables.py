"""The cluster's status, as tables for people."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

# Wider than any row: a name that is cut to fit the terminal cannot be copied or searched for.
CONSOLE_WIDTH = 1000
STATE_COLORS = {"up": "green", "suspect": "yellow", "retiring": "yellow", "dead": "red"}


def print_nodes(nodes: Sequence[Mapping[str, Any]]) -> None:
    from rich.filesize import decimal
    from rich.markup import escape

    rows = [
        [
            node["id"],
            node["address"],
            escape(node["zone"]) or "-",
            f"[{STATE_COLORS.get(node['state'], 'default')}]{node['state']}[/]",
            decimal(node["bytes"]),
            decimal(node["free_bytes"]),
        ]
        for node in nodes
    ]
    print_table(["NODE", "ADDRESS", "ZONE", "STATE"], ["STORED", "FREE"], rows)


def print_queues(queues: Sequence[Mapping[str, Any]]) -> None:
    from rich.filesize import decimal

    counts = ["tolerate", "ready", "leased"]
    rows = [
        [
            queue["name"],
            *(f"{queue[count]:,}" for count in counts),
            decimal(queue["bytes"]),
            str(timedelta(seconds=round(queue["oldest_age"]))) if queue["oldest_age"] else "-",
        ]
        for queue in queues
    ]
    print_table(["QUEUE"], [*map(str.upper, counts), "SIZE", "OLDEST"], rows)


def print_table(labels: list[str], figures: list[str], rows: list[list[str]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    columns = (Column(heading, justify="right") for heading in figures)
    table = Table(*labels, *columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    Console(width=CONSOLE_WIDTH, emoji=False).print(table)
