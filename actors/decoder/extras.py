"""The libraries that only some sources and sinks need."""

from importlib.util import find_spec

from blizzard.actors.decoder.errors import MissingLibrary

_LIBRARIES = {"kafka": "confluent-kafka", "aws": "boto3", "postgres": "psycopg[binary]"}


def require_extra(extra: str, needed_for: str) -> None:
    library = _LIBRARIES[extra]
    argument = f'"{library}"' if "[" in library else library
    if find_spec(library.replace("-", "_").partition("[")[0]) is None:
        raise MissingLibrary(
            f"{needed_for} needs {library}, which is not installed; run `pip install {argument}`, "
            f'or `pip install ".[{extra}]"` in a clone of Blizzard'
        )
