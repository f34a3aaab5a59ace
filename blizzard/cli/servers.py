"""The commands that run a master or a node."""

from typing import Annotated

import typer

from blizzard.cli import group as groups
from blizzard.cli.options import (
    DirectoryOption,
    InsecureOption,
    ListenOption,
    MasterOption,
    MemberKeyOption,
    SupervisorOption,
    duration_option,
    parse_size,
)
from blizzard.supervisor import stop_with_parent
from blizzard.wire.address import DEFAULT_MASTER

_DEAD_AFTER_MIN = 0.2

AdvertiseOption = Annotated[
    str | None,
    typer.Option(metavar="HOST[:PORT]", help="Where others dial this server, if not at --listen."),
]
PublishPortOption = Annotated[
    int,
    typer.Option(
        min=0, max=65535, metavar="PORT", help="The port that members subscribe to; 0 is any."
    ),
]


def master(
    directory: DirectoryOption,
    listen: ListenOption = DEFAULT_MASTER,
    dead_after: Annotated[
        float, duration_option("How long a node may be silent before it counts as dead.")
    ] = 5,
    max_history: Annotated[
        int | None,
        typer.Option(
            parser=parse_size,
            metavar="SIZE",
            help="The most disk space for the history of finished messages. Default: 512MiB.",
        ),
    ] = None,
    etcd: groups.EtcdOption = None,
    group: groups.GroupOption = None,
    etcd_ca: groups.EtcdCaOption = None,
    etcd_cert: groups.EtcdCertOption = None,
    etcd_key: groups.EtcdKeyOption = None,
    advertise: AdvertiseOption = None,
    publish_port: PublishPortOption = 0,
    key_file: MemberKeyOption = None,
    insecure: InsecureOption = False,
    parent_pid: SupervisorOption = None,
    # For `LocalCluster(nodes=1)`, where waiting for a second node would be in vain.
    one_node: Annotated[bool, typer.Option("--one-node", hidden=True)] = False,
) -> None:
    """Run the master, which keeps the order of the queues. With --etcd, it is one of several."""
    from blizzard.actors.master.serve import serve_master
    from blizzard.actors.runtime.net.endpoints import Endpoints
    from blizzard.actors.runtime.storage.volume import Tuning

    if dead_after < _DEAD_AFTER_MIN:
        raise typer.BadParameter(f"must be at least {_DEAD_AFTER_MIN} s", param_hint="--dead-after")
    settings = groups.etcd_settings(etcd, group, etcd_ca, etcd_cert, etcd_key)
    endpoints = Endpoints(listen, advertise, publish_port, key_file, insecure)
    if parent_pid is not None:
        stop_with_parent(parent_pid)
    tuning = Tuning() if max_history is None else Tuning(archive_bytes=max_history)
    if settings is None:
        serve_master(directory, endpoints, dead_after, tuning, one_node)
    else:
        from blizzard.actors.master.failover.serve import serve_in_group

        serve_in_group(directory, endpoints, dead_after, tuning, settings)


def node(
    directory: DirectoryOption,
    master: MasterOption = None,
    listen: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="This node's address. Default: a free port."),
    ] = None,
    zone: Annotated[str, typer.Option(help="The rack or zone that this node is in.")] = "",
    max_bytes: Annotated[
        int | None,
        typer.Option(parser=parse_size, metavar="SIZE", help="The most disk space to use."),
    ] = None,
    advertise: AdvertiseOption = None,
    publish_port: PublishPortOption = 0,
    key_file: MemberKeyOption = None,
    insecure: InsecureOption = False,
    parent_pid: SupervisorOption = None,
) -> None:
    """Run a node, which keeps copies of messages."""
    from blizzard.actors.node.serve import serve_node
    from blizzard.actors.runtime.masters import master_or_default
    from blizzard.actors.runtime.net.endpoints import Endpoints

    if parent_pid is not None:
        stop_with_parent(parent_pid)
    endpoints = Endpoints(listen or "127.0.0.1:0", advertise, publish_port, key_file, insecure)
    serve_node(directory, master_or_default(master), endpoints, zone, max_bytes)
