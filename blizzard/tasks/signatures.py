"""For type checkers: the arguments of `submit` and `map`, where a `Call` may stand for one.

Python's types cannot say "each parameter, or a call of its type", so the first three positions are
spelt out. Elsewhere `call.as_argument()` does it.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Concatenate, Generic, ParamSpec, TypeAlias, TypeVar, overload

from blizzard.tasks.call import Call

P = ParamSpec("P")
Rest = ParamSpec("Rest")
Function = TypeVar("Function", covariant=True)
Returned = TypeVar("Returned", covariant=True)
A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")

Argument: TypeAlias = A | Call[A] | list[Call[Any]]
Column: TypeAlias = Iterable[A | Call[A]]


class Submit(Generic[P, Function, Returned]):
    @overload
    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> Returned: ...
    @overload
    def __call__(
        self: "Submit[..., Callable[Concatenate[list[A], Rest], object], Returned]",
        first: Sequence[A | Call[A]],
        /,
        *args: Rest.args,
        **kwargs: Rest.kwargs,
    ) -> Returned: ...
    @overload
    def __call__(
        self: "Submit[..., Callable[Concatenate[A, Rest], object], Returned]",
        first: Call[A],
        /,
        *args: Rest.args,
        **kwargs: Rest.kwargs,
    ) -> Returned: ...
    @overload
    def __call__(
        self: "Submit[..., Callable[Concatenate[A, B, Rest], object], Returned]",
        first: Argument[A],
        second: Argument[B],
        /,
        *args: Rest.args,
        **kwargs: Rest.kwargs,
    ) -> Returned: ...
    @overload
    def __call__(
        self: "Submit[..., Callable[Concatenate[A, B, C, Rest], object], Returned]",
        first: Argument[A],
        second: Argument[B],
        third: Argument[C],
        /,
        *args: Rest.args,
        **kwargs: Rest.kwargs,
    ) -> Returned: ...
    def __call__(self: Any, /, *args: Any, **kwargs: Any) -> Any: ...


class Map(Generic[Function, Returned]):
    @overload
    def __call__(
        self: "Map[Callable[[list[A]], object], Returned]",
        firsts: Iterable[Sequence[A | Call[A]]],
        /,
    ) -> Returned: ...
    @overload
    def __call__(
        self: "Map[Callable[[A], object], Returned]", firsts: Column[A], /
    ) -> Returned: ...
    @overload
    def __call__(
        self: "Map[Callable[[A, B], object], Returned]", firsts: Column[A], seconds: Column[B], /
    ) -> Returned: ...
    @overload
    def __call__(
        self: "Map[Callable[[A, B, C], object], Returned]",
        firsts: Column[A],
        seconds: Column[B],
        thirds: Column[C],
        /,
    ) -> Returned: ...
    @overload
    def __call__(
        self,
        firsts: Iterable[Any],
        seconds: Iterable[Any],
        thirds: Iterable[Any],
        fourths: Iterable[Any],
        /,
        *others: Iterable[Any],
    ) -> Returned: ...
    def __call__(self: Any, *columns: Any) -> Any: ...
