"""The `status` command."""

import json
from typing import Any

from blizzard import Client
from blizzard.cli.options import (
    JsonOption,
    KeyFileOption,
    MasterOption,
)
from blizzard.cli.tables import print_nodes, print_queues, print_topics, printable


def status(
    as_json: JsonOption = False,
    master: MasterOption = None,
    key_file: KeyFileOption = None,
) -> None:
    """Show the master, the nodes, the queues and the topics."""
    with Client(master, key_file=key_file) as client:
        report = client.status()
    if as_json:
        print(json.dumps(report, indent=2), flush=True)
        return
    for entry in report["masters"]:
        release = f", release {printable(entry['release'])}" if entry["release"] else ""
        print(f"master {entry['address']} ({describe_role(entry)}){release}")
    print(*describe_safety(report), *describe_upgrade(report), sep="\n", end="\n\n")
    print_nodes(report["nodes"])
    print()
    print_queues(report["queues"])
    if report["topics"]:
        print()
        print_topics(report["topics"])


def describe_role(master: dict[str, Any]) -> str:
    if master["role"] == "leader":
        return "leader"
    standing = "in sync" if master["in_sync"] else "NOT in sync"
    return f"standby, {standing}, {master['lag']:,} records behind"


def describe_upgrade(report: dict[str, Any]) -> list[str]:
    lines, upgrade = [], report["upgrade"]
    if upgrade["waits_for"]:
        lines.append(f"waiting for the upgrade of: {', '.join(upgrade['waits_for'])}")
        # The master's own warning lists them, once it knows of a server that is behind.
        if not any(each.startswith("upgrade Blizzard") for each in report["warnings"]):
            lines.append(f"not available until then: {'; '.join(upgrade['features'])}")
    for group in report["clients"]:
        line = f"clients on release {group['release']}: {group['count']:,}"
        if group["release"] != report["masters"][0]["release"]:
            line += f", such as {', '.join(group['names'])}"
        lines.append(printable(line))
    return lines


def describe_safety(report: dict[str, Any]) -> list[str]:
    from rich.filesize import decimal

    lines = ["the data is safe" if report["safe"] else "the data is NOT safe"]
    if left := report["repair"]["bytes_left"]:
        copied = decimal(report["repair"]["bytes_copied"])
        lines.append(f"repair: {decimal(left)} left to copy, {copied} copied so far")
    return lines + [f"warning: {warning}" for warning in report["warnings"]]
