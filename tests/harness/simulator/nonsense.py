"""Messages that are well typed and mean nothing, made from the protocol's own declarations."""

from collections.abc import Mapping, Sequence
from functools import cache
from random import Random
from typing import Any

from msgspec import inspect

from blizzard.wire.messages import Message

_ADDRESSES = ["tcp://nowhere:1", "tcp://nowhere:99999"]
_TEXTS = ["", "x", "tolerate", "not a name", "LeaseLost", "\0"]
_ANYTHING: list[object] = [None, -1, 0, 1, 2.5, "text", b"bytes", [], {"key": [1]}]

_describe = cache(inspect.type_info)


class Nonsense:
    """`known` has real values by field name. Using some gets a message past the first checks."""

    def __init__(self, random: Random, known: Mapping[str, Sequence[Any]] | None = None) -> None:
        self._random = random
        self._known = known or {}

    def message(self, kind: type[Message]) -> Message:
        message: Message = self._value(_describe(kind))
        return message

    def _field(self, field: inspect.Field) -> Any:
        known = self._known.get(field.name)
        if known and self._random.random() < 0.75:
            return self._random.choice(known[-8:])
        return self._value(field.type)

    def _value(self, kind: inspect.Type) -> Any:
        choice = self._random.choice
        match kind:
            case inspect.StructType():
                return kind.cls(*[self._field(field) for field in kind.fields])
            case inspect.IntType():
                low, high = kind.ge or 0, kind.le or (kind.lt or 2**62) - 1
                return choice([low, low + 1, min(high, self._random.randint(low, low + 20)), high])
            case inspect.FloatType():
                return float(choice([kind.ge or 0, 0.01, 1, kind.le or 1e300]))
            case inspect.StrType(pattern=None):
                return choice([text for text in _TEXTS if len(text) >= (kind.min_length or 0)])
            case inspect.StrType():
                return choice(_ADDRESSES)
            case inspect.BytesType():
                return choice([b"", b"bytes"])
            case inspect.BoolType():
                return choice([False, True])
            case inspect.EnumType():
                return choice(list(kind.cls))
            case inspect.VarTupleType() | inspect.ListType():
                length = (kind.min_length or 0) + choice([0, 1, 2])
                items = [self._value(kind.item_type) for _ in range(length)]
                return items if isinstance(kind, inspect.ListType) else tuple(items)
            case inspect.TupleType():
                return tuple(map(self._value, kind.item_types))
            case inspect.DictType():
                keys = [self._value(kind.key_type) for _ in range(choice([0, 1, 2]))]
                return {key: self._value(kind.value_type) for key in keys}
            case inspect.UnionType():
                return self._value(choice(kind.types))
            case inspect.NoneType():
                return None
            case inspect.AnyType():
                return choice(_ANYTHING)
        raise NotImplementedError(f"no nonsense is known for {kind}")
