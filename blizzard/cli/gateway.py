"""The `gateway` command."""

from pathlib import Path
from typing import Annotated

import typer

from blizzard import AsyncClient
from blizzard.cli.options import (
    AccessKeysOption,
    AllowHostOption,
    EncryptedDisksOption,
    InsecureOption,
    KeyFileOption,
    MasterOption,
    SupervisorOption,
    UuidIdsOption,
)
from blizzard.supervisor import stop_with_parent

DEFAULT_GATEWAY = "127.0.0.1:9324"


def gateway(
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where to listen; port 0 takes a free port.")
    ] = DEFAULT_GATEWAY,
    master: MasterOption = None,
    key_file: KeyFileOption = None,
    access_keys: AccessKeysOption = None,
    tls_cert: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Serve HTTPS with this PEM certificate.")
    ] = None,
    tls_key: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The certificate's key, if it is in a file of its own."),
    ] = None,
    allow_host: AllowHostOption = None,
    insecure: InsecureOption = False,
    uuid_ids: UuidIdsOption = False,
    encrypted_disks: EncryptedDisksOption = False,
    parent_pid: SupervisorOption = None,
) -> None:
    """Serve SQS, SNS, the dashboard and metrics over HTTP."""
    from blizzard.actors.gateway.flags import Flags
    from blizzard.actors.gateway.serve import GatewayOptions, serve_gateway

    if tls_key is not None and tls_cert is None:
        raise typer.BadParameter("needs --tls-cert as well", param_hint="--tls-key")
    if parent_pid is not None:
        stop_with_parent(parent_pid)
    options = GatewayOptions(
        listen=listen,
        access_keys=access_keys,
        tls_cert=tls_cert,
        tls_key=tls_key,
        allowed_hosts=allow_host or (),
        insecure=insecure,
        flags=Flags(uuid_ids, encrypted_disks),
    )
    serve_gateway(AsyncClient(master, key_file=key_file), options)
