"""A `transformFunction`, parsed into calls from a fixed table. No text is ever run as code."""

import re
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

from blizzard.actors.decoder.rows.functions import FUNCTIONS, Function, parse_path
from blizzard.wire.dynamodb.attributes import Value
from blizzard.wire.dynamodb.errors import MalformedAttribute
from blizzard.wire.dynamodb.limits import NESTING_MAX
from blizzard.wire.dynamodb.numbers import DECIMAL_TEXT, decode_number
from blizzard.wire.errors import InvalidArgument

_TOKEN = re.compile(rf"""'(?:[^']|'')*'|"(?:[^"]|"")*"|{DECIMAL_TEXT.pattern}|\w+|\S""")
# Pinot ignores case and underscores in a function's name.
_BY_PLAIN_NAME = {name.lower(): function for name, function in FUNCTIONS.items()}


class Literal(NamedTuple):
    value: Value


class Reference(NamedTuple):
    name: str


class FunctionCall(NamedTuple):
    function: Function
    arguments: tuple["Expression", ...]


Expression = Literal | Reference | FunctionCall


def parse_expression(text: str) -> Expression:
    """Parse names, literals and calls, or raise `InvalidArgument`."""
    tokens = deque([*_TOKEN.findall(text), ""])
    expression = _parse(tokens, 0)
    if tokens[0]:
        raise _unexpected(tokens[0])
    return expression


def references(expression: Expression) -> set[str]:
    """The names that `expression` reads."""
    if isinstance(expression, FunctionCall):
        return set().union(*map(references, expression.arguments))
    return {expression.name} if isinstance(expression, Reference) else set()


def compute(expression: Expression, values: Mapping[str, Value]) -> Value:
    if isinstance(expression, FunctionCall):
        return expression.function.call(*(compute(each, values) for each in expression.arguments))
    return values.get(expression.name) if isinstance(expression, Reference) else expression.value


def _parse(tokens: deque[str], depth: int) -> Expression:
    token = tokens.popleft()
    if len(token) > 1 and token[0] == "'":
        return Literal(token[1:-1].replace("''", "'"))
    if len(token) > 1 and token[0] == '"':
        return Reference(token[1:-1].replace('""', '"'))
    if DECIMAL_TEXT.fullmatch(token):
        try:
            return Literal(decode_number(token))
        except MalformedAttribute:
            raise _unexpected(token) from None
    if not token.isidentifier() or depth > NESTING_MAX:
        raise _unexpected(token)
    return _parse_call(token, tokens, depth) if tokens[0] == "(" else Reference(token)


def _parse_call(name: str, tokens: deque[str], depth: int) -> FunctionCall:
    function = _BY_PLAIN_NAME.get(name.lower().replace("_", ""))
    if function is None:
        raise InvalidArgument(
            f"the function {name} is not supported; use one of {', '.join(FUNCTIONS)}"
        )
    arguments = []
    mark = tokens.popleft()
    while mark != ")":
        arguments.append(_parse(tokens, depth + 1))
        if (mark := tokens.popleft()) not in (",", ")"):
            raise _unexpected(mark)
    if len(arguments) not in function.argument_counts:
        counts = " or ".join(map(str, function.argument_counts))
        raise InvalidArgument(f"{name} takes {counts} arguments, not {len(arguments)}")
    if function.takes_path:
        path = arguments[1]
        if not isinstance(path, Literal) or not isinstance(path.value, str):
            raise InvalidArgument(f"the second argument of {name} must be a path in single quotes")
        parse_path(path.value)
    return FunctionCall(function, tuple(arguments))


def _unexpected(token: str) -> InvalidArgument:
    return InvalidArgument(
        f"{f'{token!r} is not supported there' if token else 'it ends too soon'}; "
        "a transform is made of function calls, column names, numbers and 'text'"
    )
