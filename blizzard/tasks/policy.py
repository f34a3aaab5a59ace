"""How often, and for how long, a task's calls are tried."""

from dataclasses import dataclass

from blizzard.actors.client.api.values.arguments import as_seconds
from blizzard.wire.errors import InvalidArgument
from blizzard.wire.settings import Settings

Errors = type[BaseException] | tuple[type[BaseException], ...]


@dataclass(frozen=True, slots=True)
class Policy:
    max_attempts: float
    backoff: Settings
    timeout: float | None
    retry_on: Errors


def as_policy(
    max_attempts: int | None, backoff: tuple[float, float], timeout: float | None, retry_on: Errors
) -> Policy:
    settings = Settings().changed({"max_attempts": max_attempts, "backoff": backoff})
    kinds = retry_on if isinstance(retry_on, tuple) else (retry_on,)
    if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in kinds):
        raise InvalidArgument(
            f"retry_on is an exception class or a tuple of them, not {retry_on!r:.80}"
        )
    return Policy(
        max_attempts or float("inf"),
        settings,
        None if timeout is None else as_seconds("timeout", timeout, positive=True),
        retry_on,
    )


DEFAULT = as_policy(3, (1, 300), None, BaseException)
