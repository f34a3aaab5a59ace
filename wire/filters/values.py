"""JSON's scalars, in the form in which a policy's and a message's are compared."""

from enum import Enum

DECIMALS = 5


class Word(Enum):
    """Python's own `True` would equal the number 1."""

    TRUE = True
    FALSE = False
    NULL = None


Scalar = str | int | float | Word
Value = tuple[Scalar, ...]
"""Each way to read one value of a message: the plain header `5` is both text and a number."""


def as_scalar(value: str | float | None) -> Scalar:
    if value is None or isinstance(value, bool):
        return Word(value)
    return round(value, DECIMALS) if isinstance(value, float) else value
