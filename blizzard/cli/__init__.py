"""The `blizzard` command."""

import gc
import sys

from blizzard.wire.errors import BlizzardError


def main() -> None:
    """Run the command in `sys.argv`. An expected failure is one line and exit code 1."""
    from blizzard.cli.app import make_app
    from blizzard.cli.startup import prepare_for

    command = sys.argv[1] if len(sys.argv) > 1 else ""
    # Typer itself ends quietly on a broken pipe and on Ctrl-C.
    try:
        prepare_for(command)
        app = make_app(command)
        # What the imports made stays to the end, so no collection need walk it, not even the last.
        gc.freeze()
        app(prog_name="blizzard")
    except (BlizzardError, OSError) as error:
        sys.exit(f"blizzard: {_describe(error)}")


def _describe(error: Exception) -> str:
    cause = str(error)
    if isinstance(error, OSError) and error.filename is not None:
        cause = f"{error.filename}: {error.strerror}"
    return "; ".join([cause, *getattr(error, "__notes__", ())])
