"""Lists of message ids on the command line."""

from collections.abc import Iterable

from blizzard.cli.messages.lines import read_lines
from blizzard.wire.ids import parse_message_id

FROM_INPUT = "-"


def read_ids(arguments: Iterable[str]) -> list[str]:
    """An argument may hold several, between commas or spaces, or be `-` for standard input's."""
    ids: list[str] = []
    for argument in arguments:
        texts: Iterable[str] = [argument]
        if argument == FROM_INPUT:
            texts = (line.decode(errors="replace") for line in read_lines([]))
        for text in texts:
            for id in text.replace(",", " ").split():
                parse_message_id(id)
                ids.append(id)
    return ids
