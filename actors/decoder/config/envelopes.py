"""Envelope decoders: installed packages that turn a message of another format into records."""

from collections.abc import Callable

from blizzard.actors.decoder.config.stream import JSON_DECODERS
from blizzard.actors.decoder.errors import BadConfig
from blizzard.actors.decoder.rows.layout import encode_json
from blizzard.wire.dynamodb.errors import MalformedRecord

_ENTRY_POINT_GROUP = "blizzard.envelope_decoders"


class Envelope:
    """An installed decoder. Its exceptions make the message a bad one, and the stream goes on."""

    def __init__(self, name: str, decode: Callable[[bytes], object]) -> None:
        self._name = name
        self._decode = decode

    def open(self, message: bytes) -> bytes:
        """Return the JSON that `message` stands for."""
        try:
            content = self._decode(message)
            if isinstance(content, str):
                return content.encode()
            return content if isinstance(content, bytes) else encode_json(content)
        except Exception as error:
            raise MalformedRecord(f"the envelope decoder {self._name} failed: {error!r}") from None


def load_envelope(name: str, properties: dict[str, str]) -> Envelope | None:
    """Find the decoder registered as `name`. JSON needs none."""
    if name in JSON_DECODERS:
        return None
    from importlib.metadata import entry_points  # Slow to import, and seldom needed.

    installed = entry_points(group=_ENTRY_POINT_GROUP)
    if name not in installed.names:
        known = ", ".join([JSON_DECODERS[0], *sorted(installed.names)])
        raise BadConfig(
            f'the envelope decoder "{name}" is not installed, only {known}; a package adds one '
            f'with an entry point of that name in the group "{_ENTRY_POINT_GROUP}"'
        )
    try:
        return Envelope(name, installed[name].load()(properties))
    except Exception as error:
        raise BadConfig(f'the envelope decoder "{name}" would not start: {error!r}') from None
