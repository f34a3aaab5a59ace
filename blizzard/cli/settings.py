"""A queue's settings as command-line options, for `queue create` and `queue set`."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import typer

from blizzard.cli.options import SECONDS_PER_UNIT, parse_duration, parse_size


class _Setting(NamedTuple):
    parse: Callable[[str], object]
    metavar: str
    meaning: str

    @property
    def may_be_none(self) -> bool:
        return self.metavar.endswith("|none")


def _parse_count(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not a count; write a whole number") from None


def _parse_backoff(text: str) -> tuple[float, float]:
    first, comma, longest = text.partition(",")
    return parse_duration(first), parse_duration(longest if comma else first)


def _parse_rate(text: str) -> tuple[int, float]:
    count, _, span = text.partition("/")
    try:
        return int(count), SECONDS_PER_UNIT.get(span) or parse_duration(span)
    except (ValueError, typer.BadParameter):
        raise typer.BadParameter(f"{text!r} is not a rate; write it like 50/s or 100/15m") from None


def _parse_share(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not a share; write it like 0.5") from None


_SETTINGS = {
    "tolerate": _Setting(_parse_count, "F", "How many node losses to survive. Default: 1."),
    "window": _Setting(
        _parse_count, "N|none", "Hand out only the N oldest unfinished; 1 is strict FIFO."
    ),
    "max_attempts": _Setting(
        _parse_count, "N|none", "Deliveries before the dead queue. Default: 10."
    ),
    "backoff": _Setting(
        _parse_backoff, "FIRST[,LONGEST]", "The retry delay, which doubles. Default: 1s,5m."
    ),
    "max_hold": _Setting(parse_duration, "DURATION|none", "The longest that a worker may hold."),
    "max_bytes": _Setting(parse_size, "SIZE|none", "Refuse enqueues beyond this size."),
    "history": _Setting(
        parse_duration, "DURATION", "How long finished messages can be tracked. Default: 1d."
    ),
    "dedup_window": _Setting(
        parse_duration, "DURATION", "How long a dedup id repels duplicates. Default: 5m."
    ),
    "dead_queue": _Setting(str, "QUEUE|none", "Where dead letters go, in place of NAME.dead."),
    "retention": _Setting(parse_duration, "DURATION|none", "Remove messages that wait this long."),
    "concurrency": _Setting(_parse_count, "N|none", "The most held at once, over all workers."),
    "tenant_concurrency": _Setting(_parse_count, "N|none", "The same, for each tenant."),
    "rate": _Setting(_parse_rate, "N/DURATION|none", "The most deliveries in any such span."),
    "tenant_rate": _Setting(_parse_rate, "N/DURATION|none", "The same, for each tenant."),
    "jitter": _Setting(
        _parse_share, "SHARE", "How much of a backoff may be cut off at random, 0 to 1. Default: 0."
    ),
}


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Shows typer an option for each setting, in place of the command's `settings` parameter.

    The command gets only the settings that were given. The client checks their ranges.
    """

    @functools.wraps(command)
    def run(**options: Any) -> None:
        texts = {name: options.pop(name) for name in _SETTINGS}
        given = {name: _parse(name, text) for name, text in texts.items() if text is not None}
        command(settings=given, **options)

    parameters: list[inspect.Parameter] = []
    for each in inspect.signature(command).parameters.values():
        parameters += map(_parameter, _SETTINGS) if each.name == "settings" else [each]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return run


def _parameter(name: str) -> inspect.Parameter:
    option = typer.Option(metavar=_SETTINGS[name].metavar, help=_SETTINGS[name].meaning)
    # Text, because `none` has to be told from an option that was left out.
    annotation = Annotated[str | None, option]
    return inspect.Parameter(
        name, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=None, annotation=annotation
    )


def _parse(name: str, text: str) -> object:
    setting = _SETTINGS[name]
    try:
        return None if setting.may_be_none and text == "none" else setting.parse(text)
    except typer.BadParameter as error:
        advice = error.message + (", or none" if setting.may_be_none else "")
        raise typer.BadParameter(advice, param_hint=f"--{name.replace('_', '-')}") from None
