"""What can be wrong with a change record."""

import reprlib

from blizzard.wire.errors import BlizzardError


class MalformedRecord(BlizzardError):
    """The input is not a change record that can be decoded."""


class NotJson(MalformedRecord):
    """The input is not JSON."""


class WrongKey(MalformedRecord):
    """The record does not have the key attributes that were asked for."""


class MalformedMember(MalformedRecord):
    """One of several records is wrong. They are counted from 1."""

    def __init__(self, number: int, cause: MalformedRecord) -> None:
        super().__init__(f"record {number}: {cause}")
        self.number = number
        self.cause = cause


class MalformedAttribute(MalformedRecord):
    """One value is wrong. Each enclosing list and map adds its step to `path` on the way out."""

    def __init__(self, value: object, problem: str) -> None:
        super().__init__(f"{reprlib.repr(value)} {problem}")
        self.path: list[str | int] = []

    def __str__(self) -> str:
        steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.path)
        return f"attribute {''.join(steps)[1:]!r}: {super().__str__()}"
