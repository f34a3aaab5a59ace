"""What differs between operating systems. Windows has only the client."""

import os
from collections.abc import Callable

from blizzard.wire.errors import CannotStart

IS_UNIX = hasattr(os, "fork")


def require_unix(what: str) -> None:
    if not IS_UNIX:
        raise CannotStart(
            f"{what} needs Linux or macOS; run it there or under WSL. "
            "On Windows, Blizzard can only be the client of a cluster"
        )


def call_in_forked_children(function: Callable[[], object]) -> None:
    if IS_UNIX:
        os.register_at_fork(after_in_child=function)
