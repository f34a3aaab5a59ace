"""The command that runs a whole cluster on this machine."""

import contextlib
import signal
from pathlib import Path
from typing import Annotated

import typer

from blizzard.cli.gateway import DEFAULT_GATEWAY
from blizzard.cli.options import (
    AccessKeysOption,
    AllowHostOption,
    DirectoryOption,
    EncryptedDisksOption,
    InsecureOption,
    ListenOption,
    MemberKeyOption,
    UuidIdsOption,
)
from blizzard.hangup import drop_unwritable_logs, stop_on_hangup
from blizzard.supervisor import Supervisor
from blizzard.wire.address import DEFAULT_MASTER, is_wildcard, split_address
from blizzard.wire.errors import CannotStart


def up(
    directory: DirectoryOption = Path("blizzard-data"),
    nodes: Annotated[int, typer.Option(min=1, metavar="N", help="How many nodes to run.")] = 3,
    listen: ListenOption = DEFAULT_MASTER,
    gateway: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT",
            help=f"The gateway's address. Default: {DEFAULT_GATEWAY}, or a free port if the "
            "master takes one.",
        ),
    ] = None,
    no_gateway: Annotated[bool, typer.Option("--no-gateway", help="Run no gateway.")] = False,
    access_keys: AccessKeysOption = None,
    allow_host: AllowHostOption = None,
    key_file: MemberKeyOption = None,
    insecure: InsecureOption = False,
    uuid_ids: UuidIdsOption = False,
    encrypted_disks: EncryptedDisksOption = False,
) -> None:
    """Run a local cluster and its gateway in the foreground, restarting whatever dies."""
    import structlog

    from blizzard.actors.runtime.diagnostics import configure_logging

    gateway_flags = [f"--allow-host={name}" for name in allow_host or ()]
    if access_keys is not None:
        gateway_flags.append(f"--access-keys={access_keys}")
    if uuid_ids:
        gateway_flags.append("--uuid-ids")
    if encrypted_disks:
        gateway_flags.append("--encrypted-disks")
    if no_gateway and (gateway is not None or gateway_flags):
        raise typer.BadParameter("contradicts the gateway's options", param_hint="--no-gateway")
    shared_flags = ["--insecure"] if insecure else []
    gateway_flags += shared_flags
    host, port = split_address(listen)
    if is_wildcard(listen):
        raise CannotStart(f"other hosts cannot dial {host}; give --listen this host's own address")
    # Clients dial the nodes too.
    node_flags = ["--listen", f"{host}:0", *shared_flags]
    if gateway is None:
        gateway = DEFAULT_GATEWAY if port else "127.0.0.1:0"

    drop_unwritable_logs()
    configure_logging("up")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    stop_on_hangup(lambda: signal.raise_signal(signal.SIGTERM))
    processes = Supervisor(directory, listen, shared_flags, node_flags, str(key_file or ""))
    with contextlib.suppress(KeyboardInterrupt), contextlib.closing(processes):
        processes.start_cluster(nodes)
        urls = [] if no_gateway else [_start_gateway(processes, gateway, gateway_flags)]
        structlog.get_logger().info(
            "cluster is up", processes=processes.names, logs=str(directory / "*.log")
        )
        print(processes.address, *urls, sep="\n", flush=True)
        processes.restart_forever()


def _start_gateway(processes: Supervisor, listen: str, flags: list[str]) -> str:
    try:
        return processes.start_gateway(listen, flags)
    except CannotStart as error:
        error.add_note("--gateway HOST:PORT moves it, and --no-gateway leaves it out")
        raise
