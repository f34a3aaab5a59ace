"""The options of a group of masters, and the `promote` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from blizzard.wire.errors import InvalidArgument

if TYPE_CHECKING:
    from blizzard.actors.master.failover.etcd import EtcdSettings

EtcdOption = Annotated[
    list[str] | None,
    typer.Option(metavar="URL", help="The etcd of a group of masters. Several may be given."),
]
GroupOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The group's name in etcd. Default: blizzard."),
]
EtcdCaOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The authority that signed etcd's certificate.")
]
EtcdCertOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A certificate to show etcd.")
]
EtcdKeyOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="That certificate's private key.")
]


def etcd_settings(
    urls: list[str] | None, group: str | None, *tls_files: Path | None
) -> "EtcdSettings | None":
    if not urls:
        if group is not None or any(tls_files):
            raise InvalidArgument("--group and etcd's TLS files need --etcd; give its URL")
        return None
    from blizzard.actors.master.failover.etcd import DEFAULT_GROUP, EtcdSettings

    return EtcdSettings(",".join(urls), DEFAULT_GROUP if group is None else group, *tls_files)


def promote(
    directory: Annotated[
        Path, typer.Option("--dir", metavar="DIR", help="A stopped master's directory.")
    ],
    etcd: EtcdOption = None,
    group: GroupOption = None,
    etcd_ca: EtcdCaOption = None,
    etcd_cert: EtcdCertOption = None,
    etcd_key: EtcdKeyOption = None,
    alone: Annotated[
        bool, typer.Option("--alone", help="Make it a single master, with no etcd.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Confirm.")] = False,
) -> None:
    """Choose the master to go on from, when a group cannot.

    That is after `recover`, or when etcd has lost its data and no leader ran. Stop every master
    first. Whatever the others have and this one lacks is lost.
    """
    from blizzard.actors.master.failover import promotion

    settings = etcd_settings(etcd, group, etcd_ca, etcd_cert, etcd_key)
    if alone == (settings is not None):
        raise InvalidArgument("give either --etcd, to go on as a group, or --alone")
    if not yes:
        raise InvalidArgument(
            "whatever the other masters have and this one lacks is lost; add --yes to confirm"
        )
    promotion.promote(directory, settings)
    print(f"promoted; start the master on {directory}{'' if alone else ', then the others'}")
