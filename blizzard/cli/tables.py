"""Nodes, queues, topics, messages and schedules, as tables for people."""

import json
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from blizzard import Message, ScheduleInfo, SubscriptionInfo

if TYPE_CHECKING:
    from rich.text import Text

# Wider than any row: a name that is cut to fit the terminal cannot be copied or searched for.
CONSOLE_WIDTH = 1000
PREVIEW_LENGTH = 100
TENANTS_SHOWN = 3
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
            escape(printable(node["release"] or "-")),
        ]
        for node in nodes
    ]
    print_table(["NODE", "ADDRESS", "ZONE", "STATE"], ["STORED", "FREE", "RELEASE"], rows)


def print_queues(queues: Sequence[Mapping[str, Any]]) -> None:
    from rich.filesize import decimal

    counts = ["tolerate", "ready", "leased", "delayed", "dead"]
    has_tenants = any(queue.get("tenants") for queue in queues)
    rows = [
        [
            queue["name"],
            *(f"{queue[count]:,}" for count in counts),
            decimal(queue["bytes"]),
            _duration(queue["oldest_age"]),
            queue["blocked_by"] or "-",
            "yes" if queue["paused"] else "-",
            # A master of the first release gives none of these.
            _duration(queue.get("oldest_ready_age")),
            _duration(queue.get("history_cut_to")),
            queue.get("held_back_by") or "-",
            *([_largest_tenants(queue["tenants"])] if has_tenants else []),
        ]
        for queue in queues
    ]
    others = ["SIZE", "OLDEST", "BLOCKED BY", "PAUSED", "OLDEST READY", "HISTORY CUT TO"]
    others += ["HELD BACK BY", "LARGEST TENANTS"] if has_tenants else ["HELD BACK BY"]
    print_table(["QUEUE"], [*map(str.upper, counts), *others], rows)


def print_topics(topics: Sequence[Mapping[str, Any]]) -> None:
    from rich.filesize import decimal

    counts = "tolerate", "subscriptions", "replaying", "published", "missed", "retained"
    rows = [
        [
            topic["name"],
            *(f"{topic[count]:,}" for count in counts),
            decimal(topic["bytes"]),
            _duration(topic["retention"]),
            _utc(topic["oldest_at"]),
        ]
        for topic in topics
    ]
    print_table(["TOPIC"], [*map(str.upper, counts), "SIZE", "RETENTION", "OLDEST"], rows)


def print_subscriptions(subscriptions: Sequence[SubscriptionInfo]) -> None:
    rows = [
        [
            each["queue"],
            each["state"] + ", but the queue is deleted" * each["queue_deleted"],
            each["fallback"] or "-",
            f"{each['missed']:,}",
            each["scope"] if each["where"] else "-",
            _preview(json.dumps(each["where"], ensure_ascii=False) if each["where"] else None),
        ]
        for each in subscriptions
    ]
    print_table(["QUEUE", "STATE", "FALLBACK", "MISSED", "SCOPE", "WHERE"], [], rows)


def _duration(seconds: float | None) -> str:
    return "-" if seconds is None else str(timedelta(seconds=round(seconds)))


def _largest_tenants(tenants: Sequence[Mapping[str, Any]]) -> "Text":
    counts = [f"{each['name']} ({each['unfinished']:,})" for each in tenants[:TENANTS_SHOWN]]
    return _preview(", ".join(counts) or None)


def print_messages(messages: Sequence[Message]) -> None:
    is_ranked = any(message.priority or message.tenant for message in messages)
    rows = [
        [
            message.id,
            _preview(message.key),
            *([str(message.priority), _preview(message.tenant)] if is_ranked else []),
            str(message.attempts),
            _preview(message.error),
            _preview(message.body.decode(errors="backslashreplace")),
        ]
        for message in messages
    ]
    ranks = ["PRIORITY", "TENANT"] if is_ranked else []
    print_table(["ID", "KEY", *ranks, "ATTEMPTS", "ERROR", "BODY"], [], rows)


def print_schedules(schedules: Sequence[ScheduleInfo]) -> None:
    from rich.text import Text

    rows = [
        [
            Text(printable(each["name"])),
            each["queue"],
            _preview(
                f"{each['cron']} ({each['timezone']})"
                if each["cron"]
                else f"every {each['every']:.12g} s"
            ),
            _utc(each["next_due"]),
            each["last_message"] or "-",
            _preview(each["error"]),
            _preview(each["body"].decode(errors="backslashreplace")),
        ]
        for each in schedules
    ]
    print_table(["NAME", "QUEUE", "WHEN", "NEXT DUE", "LAST MESSAGE", "ERROR", "BODY"], [], rows)


def _utc(time: float | None) -> str:
    return "-" if time is None else f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%S} UTC"


def _preview(text: str | None) -> "Text":
    from rich.text import Text

    shown = "-" if text is None else printable(text[:PREVIEW_LENGTH])
    # As `Text`, so that brackets in it are not read as markup.
    return Text(shown + "..." * (len(text or "") > PREVIEW_LENGTH))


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
