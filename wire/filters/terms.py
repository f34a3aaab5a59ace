"""The terms in a policy's lists. Each tests a value in one pass, with no backtracking."""

import ipaddress
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from blizzard.wire.errors import InvalidArgument
from blizzard.wire.filters.values import Scalar, Value, Word, as_scalar

NUMBER_MAX = 10**9
STARS_MAX = 3
_ADDRESS_LENGTH_MAX = 45
_OPERATORS = "prefix, suffix, equals-ignore-case, wildcard, cidr, numeric, exists or anything-but"
_COMPARISONS = {
    "=": operator.eq,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_WILDCARD_TOKEN = re.compile(r"\\[*\\]|.", re.DOTALL)
_BLANKS = ("", Word.NULL)

Test = Callable[[Scalar], bool]


class Terms:
    """One key's list. A message passes if any of its values there meets any term."""

    def __init__(self, terms: Sequence[object]) -> None:
        self._literals: set[Scalar] = set()
        self._tests: list[Test] = []
        self._exclusions: list[Test] = []
        self._exists: set[bool] = set()
        self._points: list[int] = []
        for term in terms:
            if not isinstance(term, Mapping):
                self._literals.add(_literal(term))
            elif len(term) == 1:
                self._add(*next(iter(term.items())))
            else:
                raise InvalidArgument(f"an object in a list has one key: {_OPERATORS}")

    @property
    def wildcard_points(self) -> int:
        return sum(self._points) * len(self._points)

    def accept(self, values: set[Value]) -> bool:
        if self._exists and any(value[-1] not in _BLANKS for value in values) in self._exists:
            return True
        return any(map(self._accept_one, values))

    def _accept_one(self, value: Value) -> bool:
        return (
            not self._literals.isdisjoint(value)
            or any(test(reading) for test in self._tests for reading in value)
            or any(not any(map(excludes, value)) for excludes in self._exclusions)
        )

    def _add(self, name: object, operand: Any) -> None:
        if name == "exists":
            if not isinstance(operand, bool):
                raise InvalidArgument("exists takes true or false")
            self._exists.add(operand)
        elif name == "anything-but":
            self._exclusions.append(self._excluded(operand))
        elif name == "numeric":
            self._tests.append(partial(_is_within, _bounds(operand)))
        elif name == "cidr":
            self._tests.append(partial(_is_in_network, _network(operand)))
        elif name == "equals-ignore-case":
            self._tests.append(partial(_equals_in_lower_case, _text(name, operand).lower()))
        elif name in ("prefix", "suffix", "wildcard"):
            self._tests.append(self._pattern(name, operand))
        else:
            raise InvalidArgument(f"{name!r:.80} is not an operator; use {_OPERATORS}")

    def _excluded(self, operand: Any) -> Test:
        if isinstance(operand, Mapping):
            if len(operand) == 1 and operand.keys() <= {"prefix", "suffix", "wildcard"}:
                return self._pattern(*next(iter(operand.items())))
        elif listed := operand if isinstance(operand, list | tuple) else [operand]:
            return frozenset(map(_literal, listed)).__contains__
        raise InvalidArgument(
            "anything-but takes a value, a list of values, or one prefix, suffix or wildcard"
        )

    def _pattern(self, name: str, operand: object) -> Test:
        text = _text(name, operand)
        if name != "wildcard":
            return partial(_fits, [text, ""] if name == "prefix" else ["", text])
        pieces: list[list[str]] = [[]]
        for token in _WILDCARD_TOKEN.findall(text):
            if token == "*":
                pieces.append([])
            else:
                pieces[-1].append(token[-1])
        stars = len(pieces) - 1
        if stars > STARS_MAX:
            raise InvalidArgument(f"a wildcard has at most {STARS_MAX} stars; write \\* for a star")
        self._points.append(stars if stars < 2 else 3 * stars)
        return partial(_fits, ["".join(piece) for piece in pieces])


def _literal(value: object) -> Scalar:
    if value is None or isinstance(value, str | bool):
        return as_scalar(value)
    if isinstance(value, int | float):
        return _number(value)
    raise InvalidArgument(
        f"a value is a string, a number, true, false or null, not a {type(value).__name__}"
    )


def _number(value: float) -> Scalar:
    if not -NUMBER_MAX <= value <= NUMBER_MAX:
        raise InvalidArgument(
            f"a number is from -{NUMBER_MAX} to {NUMBER_MAX}; match a larger one as a string"
        )
    return as_scalar(value)


def _text(name: object, operand: object) -> str:
    if not isinstance(operand, str) or not operand:
        raise InvalidArgument(f"{name} takes a string that is not empty")
    return operand


def _bounds(operand: Any) -> list[tuple[str, Scalar]]:
    match operand:
        case ["=" | "<" | "<=" | ">" | ">=" as sign, bound] if _is_number(bound):
            return [(sign, _number(bound))]
        case [">" | ">=" as above, low, "<" | "<=" as below, high] if (
            _is_number(low) and _is_number(high) and low < high
        ):
            return [(above, _number(low)), (below, _number(high))]
    raise InvalidArgument(
        'numeric takes one of = < <= > >= and a number, or a range like [">", 0, "<=", 5]'
    )


def _network(operand: object) -> ipaddress.IPv4Network | ipaddress.IPv6Network:
    try:
        if isinstance(operand, str) and "/" in operand:
            return ipaddress.ip_network(operand, strict=False)
    except ValueError:
        pass
    raise InvalidArgument("cidr takes a network like 10.0.0.0/24")


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _is_within(bounds: list[tuple[str, Any]], value: Any) -> bool:
    return _is_number(value) and all(_COMPARISONS[sign](value, bound) for sign, bound in bounds)


def _is_in_network(network: ipaddress.IPv4Network | ipaddress.IPv6Network, value: Scalar) -> bool:
    if not isinstance(value, str) or len(value) > _ADDRESS_LENGTH_MAX:
        return False
    try:
        return ipaddress.ip_address(value) in network
    except ValueError:
        return False


def _equals_in_lower_case(lowered: str, value: Scalar) -> bool:
    return isinstance(value, str) and len(value) <= len(lowered) and value.lower() == lowered


def _fits(pieces: list[str], value: Scalar) -> bool:
    """Whether the value is the pieces in order, with anything between them."""
    if not isinstance(value, str) or len(pieces) == 1:
        return value == pieces[0]
    first, *middle, last = pieces
    start, end = len(first), len(value) - len(last)
    if start > end or not value.startswith(first) or not value.endswith(last):
        return False
    # The earliest place for each piece leaves the most room for the rest.
    for piece in middle:
        start = value.find(piece, start, end)
        if start < 0:
            return False
        start += len(piece)
    return True
