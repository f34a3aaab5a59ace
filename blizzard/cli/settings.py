"""A queue's settings as command-line options, for `queue create` and `queue set`."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any

import typer

from blizzard.cli.options import parse_duration, parse_size


def _option(metavar: str, meaning: str) -> Any:
    return typer.Option(metavar=metavar, help=meaning)


# All are text, because `none` has to be told from an option that was left out.
Tolerate = Annotated[str | None, _option("F", "How many node losses to survive. Default: 1.")]
Window = Annotated[
    str | None, _option("N|none", "Hand out only the N oldest unfinished; 1 is strict FIFO.")
]
MaxAttempts = Annotated[
    str | None, _option("N|none", "Deliveries before the dead queue. Default: 10.")
]
Backoff = Annotated[
    str | None, _option("FIRST[,LONGEST]", "The retry delay, which doubles. Default: 1s,5m.")
]
MaxHold = Annotated[str | None, _option("DURATION|none", "The longest that a worker may hold.")]
MaxBytes = Annotated[str | None, _option("SIZE|none", "Refuse enqueues beyond this size.")]
History = Annotated[
    str | None, _option("DURATION", "How long finished messages can be tracked. Default: 1d.")
]
DedupWindow = Annotated[
    str | None, _option("DURATION", "How long a dedup id repels duplicates. Default: 5m.")
]
DeadQueue = Annotated[
    str | None, _option("QUEUE|none", "Where dead letters go, in place of NAME.dead.")
]
Retention = Annotated[str | None, _option("DURATION|none", "Remove messages that wait this long.")]


def parse_settings(options: Mapping[str, Any]) -> dict[str, object]:
    """The settings among a command's options that were given. The client checks their ranges."""
    settings = {}
    for name, parse in _PARSERS.items():
        if (text := options[name]) is not None:
            try:
                settings[name] = None if name in _OPTIONAL and text == "none" else parse(text)
            except typer.BadParameter as error:
                advice = error.message + (", or none" if name in _OPTIONAL else "")
                raise typer.BadParameter(advice, param_hint=f"--{name.replace('_', '-')}") from None
    return settings


def _parse_count(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not a count; write a whole number") from None


def _parse_backoff(text: str) -> tuple[float, float]:
    first, comma, longest = text.partition(",")
    return parse_duration(first), parse_duration(longest if comma else first)


_PARSERS: dict[str, Callable[[str], object]] = {
    "tolerate": _parse_count,
    "window": _parse_count,
    "max_attempts": _parse_count,
    "backoff": _parse_backoff,
    "max_hold": parse_duration,
    "max_bytes": parse_size,
    "history": parse_duration,
    "dedup_window": parse_duration,
    "dead_queue": str,
    "retention": parse_duration,
}
_OPTIONAL = {"window", "max_attempts", "max_hold", "max_bytes", "dead_queue", "retention"}
