"""Nodes, queues and messages, as tables for people."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from blizzard import Message

# Wider than any row: a name that is cut to fit the terminal cannot be copied or searched for.
CONSOLE_WIDTH = 1000
PREVIEW_LENGTH = 100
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

    counts = ["tolerate", "ready", "leased", "delayed", "dead"]
    rows = [
        [
            queue["name"],
            *(f"{queue[count]:,}" for count in counts),
            decimal(queue["bytes"]),
            _duration(queue["oldest_age"]),
            queue["blocked_by"] or "-",
            "yes" if queue["paused"] else "-",
            # A master of the first release gives neither.
            _duration(queue.get("oldest_ready_age")),
            _duration(queue.get("history_cut_to")),
        ]
        for queue in queues
    ]
    others = ["SIZE", "OLDEST", "BLOCKED BY", "PAUSED", "OLDEST READY", "HISTORY CUT TO"]
    print_table(["QUEUE"], [*map(str.upper, counts), *others], rows)


def _duration(seconds: float | None) -> str:
    return "-" if seconds is None else str(timedelta(seconds=round(seconds)))


def print_messages(messages: Sequence[Message]) -> None:
    from rich.text import Text

    def preview(text: str | None) -> Text:
        shown = "-" if text is None else printable(text[:PREVIEW_LENGTH])
        # As `Text`, so that brackets in it are not read as markup.
        return Text(shown + "..." * (len(text or "") > PREVIEW_LENGTH))

    rows = [
        [
            message.id,
            preview(message.key),
            str(message.attempts),
            preview(message.error),
            preview(message.body.decode(errors="backslashreplace")),
        ]
        for message in messages
    ]
    print_table(["ID", "KEY", "ATTEMPTS", "ERROR", "BODY"], [], rows)


def printable(text: str) -> str:
    """The text, with line ends and terminal escape codes spelled out."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def print_table(labels: list[str], figures: list[str], rows: Sequence[Sequence[Any]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    columns = (Column(heading, justify="right") for heading in figures)
    table = Table(*labels, *columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    Console(width=CONSOLE_WIDTH, emoji=False).print(table)
