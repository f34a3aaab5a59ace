"""Asking a person at a terminal before something is destroyed."""

import sys
from typing import Annotated

import typer

from blizzard import InvalidArgument

YesOption = Annotated[bool, typer.Option("--yes", help="Do not ask for confirmation.")]


def should_ask(yes: bool) -> bool:
    return not yes and sys.stdin is not None and sys.stdin.isatty()


def confirm(question: str) -> None:
    print(question, "This cannot be undone. [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise InvalidArgument("not confirmed, so nothing was changed")
