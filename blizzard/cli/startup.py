"""What is settled before a command's own modules are imported."""

import sys
from importlib import import_module

from blizzard.actors.runtime.system import IS_UNIX, require_unix

_SERVERS = {"up", "master", "node", "gateway", "decoder", "work", "recover", "promote"}
_UNIX_ONLY = _SERVERS | {"worker", "keys", "decode", "backup", "restore"}


def is_available(command: str) -> bool:
    return IS_UNIX or command not in _UNIX_ONLY


def prepare_for(command: str) -> None:
    if command in _UNIX_ONLY:
        require_unix(f"`blizzard {command}`")
    if command in _SERVERS | {"backup", "restore"}:
        _import_structlog_without_rich()


def _import_structlog_without_rich() -> None:
    """It takes a third of a server's start, and only to colour tracebacks and show their locals."""
    if "rich" not in sys.modules:
        sys.modules["rich"] = None  # type: ignore[assignment]
        try:
            import_module("structlog")
        finally:
            del sys.modules["rich"]
