"""The libraries that only some sources and sinks need."""

from importlib.util import find_spec

from blizzard.actors.decoder.errors import MissingLibrary

_LIBRARIES = {"kafka": "confluent-kafka", "aws": "boto3"}


def require_extra(extra: str, needed_for: str) -> None:
    library = _LIBRARIES[extra]
    if find_spec(library.replace("-", "_")) is None:
        raise MissingLibrary(
            f"{needed_for} needs {library}, which is not installed; run `pip install {library}`, "
            f'or `pip install ".[{extra}]"` in a clone of Blizzard'
        )
