"""The `keys` commands. They work on a directory, and need no cluster."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from blizzard.actors.runtime.security.keyring import Keyring
from blizzard.wire.permits import Role

app = typer.Typer(help="Make, list and revoke a cluster's keys.", no_args_is_help=True)

_DEFAULT_DIRECTORY = Path("blizzard-keys")

DirectoryOption = Annotated[Path, typer.Option("--dir", metavar="DIR", help="Where the keys are.")]
NameArgument = Annotated[str, typer.Argument(help="The key's name.")]


@app.command()
def init(directory: DirectoryOption = _DEFAULT_DIRECTORY) -> None:
    """Make a new cluster's keys: one for its servers, and one for an administrator."""
    keyring = Keyring(directory)
    keyring.create()
    member, admin = keyring.path_of(Role.MEMBER), keyring.path_of(Role.ADMIN)
    print(member, admin, sep="\n", flush=True)
    print(
        f"give each master and node --key-file {member}, with {keyring.allow_list.name} beside it",
        file=sys.stderr,
    )


@app.command()
def add(
    name: NameArgument,
    role: Annotated[Role, typer.Option(help="What the key may do.")] = Role.CLIENT,
    queue: Annotated[
        list[str] | None,
        typer.Option("--queue", metavar="QUEUE", help="A client's queue; give one for each."),
    ] = None,
    publish: Annotated[
        list[str] | None,
        typer.Option(metavar="TOPIC", help="A topic that a client may publish to. Repeatable."),
    ] = None,
    subscribe: Annotated[
        list[str] | None,
        typer.Option(metavar="TOPIC", help="One that it may subscribe its queues to. Repeatable."),
    ] = None,
    directory: DirectoryOption = _DEFAULT_DIRECTORY,
) -> None:
    """Make a key, and print its file's path."""
    keyring = Keyring(directory)
    path = keyring.add(name, role, queue or (), publish=publish or (), subscribe=subscribe or ())
    print(path, flush=True)
    _remind(keyring)


@app.command("list")
def list_keys(directory: DirectoryOption = _DEFAULT_DIRECTORY) -> None:
    """List each key's name, role, state, queues and topics."""
    keys = Keyring(directory).listed()
    width = max((len(key.name) for key in keys), default=0)
    for key in keys:
        state = "revoked" if key.revoked else "valid"
        rights = [
            *key.queues,
            *(f"publish:{topic}" for topic in key.publish),
            *(f"subscribe:{topic}" for topic in key.subscribe),
        ]
        line = f"{key.name:<{width}}  {key.role:<6}  {state:<7}  {' '.join(rights)}"
        print(line.rstrip(), flush=True)


@app.command()
def revoke(name: NameArgument, directory: DirectoryOption = _DEFAULT_DIRECTORY) -> None:
    """Withdraw a key for good. Its open connections are cut."""
    keyring = Keyring(directory)
    keyring.revoke(name)
    _remind(keyring)


def _remind(keyring: Keyring) -> None:
    print(f"copy {keyring.allow_list} to every host that runs a master or node", file=sys.stderr)
