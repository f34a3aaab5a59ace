"""A policy's structure and its limits."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from blizzard.wire.errors import InvalidArgument
from blizzard.wire.filters.candidate import Candidate
from blizzard.wire.filters.terms import Terms
from blizzard.wire.limits import KIB

SCOPES = ("headers", "body")
FILTERS_MAX = 200
"""Of one topic."""
POLICY_BYTES_MAX = 256 * KIB
KEYS_MAX = 5
KEY_LENGTH_MAX = 1024
DEPTH_MAX = 32
COMBINATIONS_MAX = 150
WILDCARD_POINTS_MAX = 100


class _Way(NamedTuple):
    """One way to match, with each `$or` decided. All its conditions must hold."""

    conditions: tuple[tuple[str, Terms], ...]
    combinations: int


class Filter:
    """Raises `InvalidArgument`, a `ValueError`, for a bad policy. An empty one matches all."""

    def __init__(self, policy: Mapping[str, Any], scope: str = "headers") -> None:
        if scope not in SCOPES:
            raise InvalidArgument(f'a filter\'s scope is "headers" or "body", not {scope!r:.80}')
        if not isinstance(policy, Mapping):
            raise InvalidArgument('a filter policy is an object, like {"region": ["de", "fr"]}')
        self.scope = scope
        self._keys: set[str] = set()
        self._wildcard_points = 0
        self._ways = self._read_object(policy, (), 1) if policy else []
        self.text = _as_json(policy)
        """The policy as JSON, with one spelling whatever the order of its keys."""

    def matches(self, headers: Mapping[str, Any] | None, body: bytes | str) -> bool:
        return self.accepts(Candidate(headers, body))

    def accepts(self, message: Candidate) -> bool:
        """Like `matches`, for filters that share the parsing of one message."""
        if not self._ways:
            return True
        on_body = self.scope == "body"
        if not (message.document if on_body else message.has_headers):
            return False
        verdicts: dict[Terms, bool] = {}
        for way in self._ways:
            for key, terms in way.conditions:
                if terms not in verdicts:
                    values = message.in_body(key) if on_body else message.in_headers(key)
                    verdicts[terms] = terms.accept(values)
                if not verdicts[terms]:
                    break
            else:
                return True
        return False

    def _read_object(self, policy: object, path: tuple[str, ...], nesting: int) -> list[_Way]:
        if not isinstance(policy, Mapping) or not policy:
            raise _bad(path, "expected an object with at least one key")
        if nesting > DEPTH_MAX:
            raise _bad(path, f"it is nested over {DEPTH_MAX} deep; flatten it")
        ways = [_Way((), 1)]
        for key, value in policy.items():
            if not isinstance(key, str):
                raise _bad(path, f"a key is a string, not a {type(key).__name__}")
            if key == "$or":
                choices = self._read_choices(value, path, nesting)
            elif not isinstance(value, Mapping):
                choices = [self._read_leaf(value, (*path, key))]
            elif self.scope == "body":
                choices = self._read_object(value, (*path, key), nesting + 1)
            else:
                raise _bad(
                    (key,),
                    "only a filter on the body can be nested; an operator goes in a list, "
                    'like [{"prefix": "a"}]',
                )
            ways = [
                _Way(way.conditions + choice.conditions, way.combinations * choice.combinations)
                for way in ways
                for choice in choices
            ]
            _check_combinations(sum(way.combinations for way in ways))
        return ways

    def _read_choices(self, choices: object, path: tuple[str, ...], nesting: int) -> list[_Way]:
        if not isinstance(choices, list | tuple) or len(choices) < 2:
            raise _bad(path, "$or takes a list of two or more policies")
        ways: list[_Way] = []
        for choice in choices:
            ways += self._read_object(choice, path, nesting + 1)
            _check_combinations(len(ways))
        return ways

    def _read_leaf(self, listed: object, path: tuple[str, ...]) -> _Way:
        if not isinstance(listed, list | tuple) or not listed:
            raise _bad(path, 'expected a list of one or more values, like ["de", "fr"]')
        key = ".".join(path)
        if len(key) > KEY_LENGTH_MAX or key.count(".") >= DEPTH_MAX:
            raise _bad(path, f"a key has at most {KEY_LENGTH_MAX} characters and {DEPTH_MAX} parts")
        self._keys.add(key)
        if len(self._keys) > KEYS_MAX:
            raise InvalidArgument(f"a filter policy tests at most {KEYS_MAX} keys; use fewer")
        _check_combinations(len(listed))
        try:
            terms = Terms(listed)
        except InvalidArgument as error:
            raise _bad(path, str(error)) from None
        self._wildcard_points += terms.wildcard_points
        if self._wildcard_points > WILDCARD_POINTS_MAX:
            raise InvalidArgument(
                f"the filter policy's wildcards cost over {WILDCARD_POINTS_MAX} points; "
                "use fewer, or prefix and suffix, which cost none"
            )
        return _Way(((key, terms),), len(listed) * len(path))


def _check_combinations(count: int) -> None:
    if count > COMBINATIONS_MAX:
        raise InvalidArgument(
            f"the filter policy is too complex: its lists make over {COMBINATIONS_MAX} "
            "combinations; shorten them"
        )


def _as_json(policy: Mapping[str, Any]) -> str:
    try:
        encoded = msgspec.json.encode(policy, enc_hook=_plain, order="sorted")
    except UnicodeError:
        raise InvalidArgument("the filter policy has a lone surrogate; remove it") from None
    if len(encoded) > POLICY_BYTES_MAX:
        raise InvalidArgument(
            f"the filter policy is {len(encoded)} bytes but the limit is {POLICY_BYTES_MAX}; "
            "shorten it"
        )
    return encoded.decode()


def _plain(value: Any) -> object:
    """The built-in value for any other kind of mapping, or a subclass of a scalar."""
    for kind in (str, int, float):
        if isinstance(value, kind):
            return kind(value)
    return dict(value)


def _bad(path: tuple[str, ...], text: str) -> InvalidArgument:
    where = f" at {'.'.join(path)!r:.80}" if path else ""
    return InvalidArgument(f"in the filter policy{where}, {text}")
