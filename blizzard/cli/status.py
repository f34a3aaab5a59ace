"""The `status` command."""

import json
from typing import Annotated

import typer

from blizzard import Client
from blizzard.cli.options import MasterOption
from blizzard.cli.tables import print_nodes, print_queues


def status(
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")] = False,
    master: MasterOption = None,
) -> None:
    """Show the master, the nodes and the queues."""
    with Client(master) as client:
        report = client.status()
    if as_json:
        print(json.dumps(report, indent=2), flush=True)
        return
    for entry in report["masters"]:
        print(f"master {entry['address']} ({entry['role']})")
    print(
        f"messages under-replicated: {report['under_replicated']:,}, "
        f"unavailable: {report['unavailable']:,}\n"
    )
    print_nodes(report["nodes"])
    print()
    print_queues(report["queues"])
