"""A frame of every message type and command, with no field left empty."""

# isort: skip_file
import itertools
import typing

from msgspec import inspect

from blizzard.wire import commands, messages
from blizzard.wire.frames import MESSAGE_TYPES, decode_message, encode_message

from .saving import save_manifest


def make(_scratch):
    examples = {kind.__name__: _example_of(kind) for kind in MESSAGE_TYPES}
    for kind in typing.get_args(commands.Command):
        commit = messages.Commit(1, 2, 3, 3, command=_example_of(kind))
        examples[f"Commit of {kind.__name__}"] = commit
    frames = {name: encode_message(message) for name, message in examples.items()}
    assert {name: decode_message(frame) for name, frame in frames.items()} == examples
    save_manifest("frames", {name: frame.hex() for name, frame in frames.items()})


def _example_of(kind):
    return _example(inspect.type_info(kind), itertools.count(1))


def _example(kind, numbers):
    match kind:
        case inspect.StructType():
            return kind.cls(*[_example(field.type, numbers) for field in kind.fields])
        case inspect.UnionType():
            return _example(kind.types[0], numbers)
        case inspect.TupleType():
            return tuple(_example(each, numbers) for each in kind.item_types)
        case inspect.VarTupleType():
            return (_example(kind.item_type, numbers),)
        case inspect.DictType():
            return {_example(kind.key_type, numbers): _example(kind.value_type, numbers)}
        case inspect.EnumType():
            return max(kind.cls)
        case inspect.BoolType():
            return True
        case inspect.IntType() | inspect.AnyType():
            return next(numbers)
        case inspect.FloatType():
            return next(numbers) + 0.5
        case inspect.BytesType():
            return b"bytes-%d" % next(numbers)
        case inspect.StrType():
            return f"tcp://127.0.0.1:{next(numbers)}" if kind.pattern else f"text-{next(numbers)}"
    raise NotImplementedError(kind)
