"""One task's arguments and results, to their stored form and back."""

import inspect
import sys
import typing
from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter
from typing import Any, NoReturn, get_args, get_origin

import msgspec
from msgspec import Raw
from msgspec.structs import asdict, astuple

from blizzard.tasks import formats, values
from blizzard.tasks.formats import VERSION, Input, Request, Result
from blizzard.tasks.values import BadValue

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_UNKNOWN = object()


class Pending:
    """A result that is still to come, and so can stand for an argument."""

    __slots__ = ("id",)
    id: str


class Conversion:
    """Made on a task's first use, by when the names in its annotations exist."""

    def __init__(self, task: str, function: Callable[..., object]) -> None:
        self._task = task
        self._signature = signature_of(function)
        parameters = self._signature.parameters.values()
        self._positional = [each.name for each in parameters if each.kind in _POSITIONAL]
        self._is_plain = all(each.kind is each.POSITIONAL_OR_KEYWORD for each in parameters)
        self._the_result = f"the result of {task}"
        try:
            hints = typing.get_type_hints(function, include_extras=True)
        except NameError as error:
            raise BadValue(
                f"an annotation of {task} cannot be read: {error}; values are converted by them, "
                "so define or import it at the top of the module, outside `if TYPE_CHECKING`"
            ) from None
        self._annotations = {each.name: _annotation(each, hints) for each in parameters}
        for name, annotation in self._annotations.items():
            self._decoder(annotation, f"the argument {name!r} of {task}")
        returns = hints.get("return", Any)
        self._decode_result = self._decoder(
            None if returns in (NoReturn, typing.Never) else returns, self._the_result
        )
        fields = [(each.name, self._annotations[each.name], _default(each)) for each in parameters]
        self._decode_arguments = values.decoder_for(
            msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=True)
        )

    def request(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[bytes, list[str]]:
        """A call's body, and the ids of the calls that it waits for."""
        if self._is_plain:
            named = dict(zip(self._positional, args, strict=False), **kwargs)
            try:
                data = values.encode(named)
                if (
                    len(named) == len(args) + len(kwargs)
                    and named.items() <= asdict(self._decode_arguments(data)).items()
                ):
                    return formats.encode(Request(VERSION, self._task, Raw(data))), []
            except Exception:
                pass  # Going through the arguments one by one finds a call, or the fault.
        return self._request_by_parts(args, kwargs)

    def arguments(self, data: bytes | Raw) -> tuple[tuple[Any, ...], dict[str, Any]]:
        try:
            arrived = self._decode_arguments(data)
        except formats.UNREADABLE as error:
            raise BadValue(
                f"the arguments do not fit {self._task}: {error}; see that the worker and the "
                "caller run the same code, and that each call's result suits its place"
            ) from None
        if self._is_plain:
            return astuple(arrived), {}
        bound = self._signature.bind_partial()
        bound.arguments.update(asdict(arrived))
        return bound.args, bound.kwargs

    def result(self, value: object) -> bytes:
        data = values.checked(value, self._decode_result, self._the_result)
        return b"" if value is None else formats.encode(Result(VERSION, self._task, Raw(data)))

    def value(self, result: Result) -> Any:
        try:
            return self._decode_result(result.value)
        except formats.UNREADABLE as error:
            raise BadValue(
                f"{self._the_result} does not fit its annotation: {error}; see that the worker "
                "and the caller run the same code"
            ) from None

    def _decoder(self, annotation: Any, what: str) -> Callable[[bytes | Raw], Any]:
        try:
            return values.decoder_for(annotation)
        except (TypeError, NameError) as error:
            raise BadValue(f"{what} has an annotation that JSON cannot follow: {error}") from None

    def _request_by_parts(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[bytes, list[str]]:
        try:
            named = self._signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise BadValue(f"{self._task} cannot be called so: {error}") from None
        inputs: list[Input] = []
        parts = {
            name: self._part(value, self._annotations[name], [name], inputs)
            for name, value in named.items()
        }
        request = Request(VERSION, self._task, Raw(values.encode(parts)), tuple(inputs))
        return formats.encode(request), list(dict.fromkeys(each.call for each in inputs))

    def _part(self, value: Any, annotation: Any, path: list[str | int], inputs: list[Input]) -> Any:
        """The value, checked, with null for each call in it, which is added to `inputs`."""
        if isinstance(value, Pending):
            inputs.append(Input(value.id, path))
            return None
        if not _holds_pending(value):
            what = f"the argument {path[0]!r} of {self._task}"
            decode = (lambda _: value) if annotation is _UNKNOWN else values.decoder_for(annotation)
            return Raw(values.checked(value, decode, what))
        inner = _of_items(annotation)
        if isinstance(value, dict):
            return {
                key: self._part(each, inner, [*path, key], inputs) for key, each in value.items()
            }
        return [self._part(each, inner, [*path, at], inputs) for at, each in enumerate(value)]


def signature_of(function: Callable[..., object]) -> inspect.Signature:
    """Without evaluating its annotations, whose names may not exist."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


def with_inputs(request: Request, results: Mapping[str, bytes]) -> bytes:
    """The request's arguments, with the results of its inputs in their places."""
    arguments = msgspec.json.decode(request.args)
    for each in request.inputs:
        holder = arguments
        for step in each.path[:-1]:
            holder = holder[step]
        holder[each.path[-1]] = formats.read_result(results[each.call]).value
    return formats.encode(arguments)


def _annotation(parameter: Parameter, hints: Mapping[str, Any]) -> Any:
    annotation = hints.get(parameter.name, Any)
    if parameter.kind is parameter.VAR_POSITIONAL:
        return tuple[annotation, ...]  # type: ignore[valid-type]
    if parameter.kind is parameter.VAR_KEYWORD:
        if get_origin(annotation) is typing.Unpack:
            return get_args(annotation)[0]
        return dict[str, annotation]  # type: ignore[valid-type]
    return annotation


def _default(parameter: Parameter) -> Any:
    if parameter.kind is parameter.VAR_POSITIONAL:
        return ()
    if parameter.kind is parameter.VAR_KEYWORD:
        return msgspec.field(default_factory=dict)
    if parameter.default is parameter.empty:
        return msgspec.NODEFAULT
    return msgspec.field(default_factory=lambda: parameter.default)


def _holds_pending(value: object, depth: int = 8) -> bool:
    """The depth is bounded, since a list may contain itself."""
    if isinstance(value, dict) and all(type(key) is str for key in value):
        value = list(value.values())
    if depth and isinstance(value, list | tuple):
        return any(_holds_pending(each, depth - 1) for each in value)
    return isinstance(value, Pending)


def _of_items(annotation: Any) -> Any:
    """The annotation that all of a container's items share. The worker checks any others."""
    if annotation is Any:
        return Any
    origin, inner = get_origin(annotation), get_args(annotation)
    if inner and (origin in (list, Sequence) or (origin is tuple and inner[-1] is ...)):
        return inner[0]
    return inner[1] if inner and origin in (dict, Mapping) else _UNKNOWN
