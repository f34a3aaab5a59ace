"""Arguments and results follow the annotations, and the stored formats stay readable."""

import enum
import sys
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import pydantic
import pytest

from blizzard import InvalidArgument
from blizzard.tasks import App, Call, TaskFailed, formats
from blizzard.tasks.conversion import Conversion, with_inputs
from blizzard.tasks.failures import describe, shortened
from blizzard.wire.limits import LONG_ERROR_LENGTH_MAX


@dataclass(eq=False)
class Point:
    x: int
    tags: list[str]


@dataclass(eq=False)
class Labelled(Point):
    label: str


class Colour(enum.Enum):
    RED = "red"


class Pair(NamedTuple):
    left: int
    right: date


class Model(pydantic.BaseModel):
    when: datetime


class Markup(str):
    pass


def conversion_of(annotation):
    def function(thing):
        pass

    function.__annotations__ = {"thing": annotation, "return": annotation}
    return Conversion("shop.f", function)


def arrive(conversion, *args, **kwargs):
    return conversion.arguments(formats.read_request(conversion.request(args, kwargs)[0]).args)


def call(id):
    return Call(id, None, None)


@pytest.mark.parametrize(
    "value",
    [
        b"\0\xff",
        2**80,
        0.1,
        "é\0\U0001f600",
        Decimal("0.10"),
        UUID(int=7),
        date(2026, 1, 2),
        datetime(2026, 1, 2, 3, 4, 5, 6),
        timedelta(days=1, microseconds=1),
        Path("a/b"),
        Colour.RED,
        Pair(1, date(2026, 1, 2)),
        Model(when=datetime(2026, 1, 2)),
        frozenset({1}),
        None,
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_arrives_and_comes_back_as_itself(value):
    conversion = conversion_of(type(value))
    [arrived], _ = arrive(conversion, value)
    returned = conversion.value(formats.read_result(conversion.result(value)))
    assert repr(arrived) == repr(returned) == repr(value)


def test_differences_that_do_no_harm():
    assert arrive(conversion_of(Any), {"a": (1, Markup("b"))})[0] == ({"a": [1, "b"]},)
    assert vars(arrive(conversion_of(Point), Point(1, ["a"]))[0][0]) == {"x": 1, "tags": ["a"]}
    repeated_hour = datetime(2026, 11, 1, 1, 30, fold=1, tzinfo=ZoneInfo("America/New_York"))
    [arrived], _ = arrive(conversion_of(datetime), repeated_hour)
    assert arrived.timestamp() == repeated_hour.timestamp()


ENDLESS = []
ENDLESS.append(ENDLESS)


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (int, "7"),
        (str, b"bytes"),
        (bytes, "abcd"),
        (str, "\ud800"),
        (float, float("inf")),
        (float | None, float("nan")),
        (Literal["a"], "b"),
        (list[int], [1, None]),
        (Point, Labelled(1, [], "would be lost")),
        (Any, Point(1, [])),
        (Any, date(2026, 1, 2)),
        (Any, {1: "keys become text"}),
        (Any, print),
        (Any, ENDLESS),
        (list[int], [call("1-1"), "seven"]),
        (Point, Point(call("1-1"), [])),
    ],
    ids=lambda each: ascii(each)[:24].partition(" at ")[0],
)
def test_what_would_not_arrive_as_itself_is_refused_by_name(annotation, value):
    conversion = conversion_of(annotation)
    with pytest.raises(InvalidArgument, match=r"the argument 'thing' of shop\.f cannot be sent"):
        conversion.request([value], {})
    with pytest.raises(TypeError, match=r"the result of shop\.f cannot be sent"):
        conversion.result(value)


def test_every_kind_of_parameter():
    unsendable = object()

    def function(a: int, /, b: date = unsendable, *rest: bytes, c=3, **more: Decimal):
        pass

    conversion, day = Conversion("f", function), date(2026, 1, 2)
    assert arrive(conversion, 1) == ((1, unsendable), {"c": 3})
    assert arrive(conversion, 1, day, b"x", c=4, a=Decimal(5)) == (
        (1, day, b"x"),
        {"c": 4, "a": Decimal(5)},
    )


@pytest.mark.parametrize(
    ("args", "kwargs", "words"),
    [
        ([], {}, "missing a required argument: 'thing'"),
        ([1, 2], {}, "too many positional"),
        ([1], {"thing": 1}, "multiple values for argument 'thing'"),
        ([1], {"other": 1}, "unexpected keyword argument 'other'"),
    ],
)
def test_a_call_that_does_not_fit_the_signature(args, kwargs, words):
    with pytest.raises(TypeError, match=words):
        conversion_of(int).request(args, kwargs)


@pytest.mark.parametrize(
    ("annotation", "words"),
    [("Missing", "'Missing' is not defined"), (Point | Labelled, "'thing'")],
)
def test_an_annotation_that_cannot_work(annotation, words):
    with pytest.raises(InvalidArgument, match=words):
        conversion_of(annotation)


STORED_CALL = (
    b'{"v":1,"task":"shop.f","args":{"thing":{"a":[null,"2026-01-02"],"b":null}},"inputs":'
    b'[{"call":"3-1","path":["thing","a",0]},{"call":"3-2","path":["thing","b"]}]}'
)
STORED_RESULT = b'{"v":1,"task":"shop.f","value":"2026-03-04"}'


def test_version_1_of_the_formats():
    conversion = conversion_of(dict[str, list[date] | None])
    thing = {"a": [call("3-1"), date(2026, 1, 2)], "b": call("3-2")}
    assert conversion.request([thing], {}) == (STORED_CALL, ["3-1", "3-2"])
    assert conversion_of(date).result(date(2026, 3, 4)) == STORED_RESULT
    filled = with_inputs(formats.read_request(STORED_CALL), {"3-1": STORED_RESULT, "3-2": b""})
    assert conversion.arguments(filled)[0] == (
        {"a": [date(2026, 3, 4), date(2026, 1, 2)], "b": None},
    )


@pytest.mark.parametrize("read", [formats.read_request, formats.read_result])
def test_other_bytes_are_not_guessed_at(read):
    with pytest.raises(ValueError, match=r"version 2 of the format.*upgrade"):
        read(b'{"v":2,"task":"f","args":{},"value":1}')
    for body in (b"\x80\x04K\x01.", b"[" * 100_000, b'{"v":1,"task":"\xff"}', STORED_CALL[:-9]):
        with pytest.raises(ValueError, match="is not a task's"):
            read(body)


def test_a_long_failure_keeps_its_name_and_both_ends_of_its_traceback():
    try:
        raise KeyError("start" + "x" * 100_000 + "end")
    except KeyError as error:
        kept = shortened(describe(error))
    failure = TaskFailed("3-1", "dead", kept)
    assert len(kept) <= LONG_ERROR_LENGTH_MAX
    assert (failure.name, failure.text[:6]) == ("KeyError", "'start")
    assert __file__ in failure.traceback and failure.traceback.endswith("end'")


def needs_argument(x):
    pass


def generator():
    yield


@pytest.mark.parametrize(
    ("function", "options", "words"),
    [
        (needs_argument, {"every": 1}, "periodic, so it is called with no arguments"),
        (needs_argument, {"every": 1, "cron": "@daily"}, "either cron or every"),
        (needs_argument, {"max_attempts": 0}, "max_attempts"),
        (needs_argument, {"backoff": 5}, "backoff"),
        (needs_argument, {"timeout": 0}, "timeout"),
        (needs_argument, {"retry_on": [OSError]}, "retry_on"),
        (needs_argument, {"queue": "no spaces"}, "no spaces"),
        (needs_argument, {"name": "taken"}, "two tasks are named 'taken'"),
        (generator, {}, "is a generator"),
        ("mail", {}, "options go by name"),
    ],
)
def test_a_bad_definition_is_refused_at_once(function, options, words):
    app = App()
    app.task(name="taken")(lambda: None)
    with pytest.raises(InvalidArgument, match=words):
        app.task(**options)(function)


def test_one_name_is_one_function_unless_its_module_was_loaded_again():
    def scaler(factor):
        def scale(x):
            return x * factor

        return scale

    app = App()
    for first, second in [(scaler(2), scaler(3)), (lambda: 2, lambda: 3)]:
        app.task(first)
        app.task(queue="again")(first)
        with pytest.raises(InvalidArgument, match="two tasks are named"):
            app.task(second)
    for _ in range(2):
        exec("@app.task\ndef reloaded(): ...", {"app": app, "__name__": "shop"})


@pytest.mark.skipif(sys.version_info < (3, 14), reason="earlier, the def itself fails")
def test_an_annotation_may_name_what_is_defined_later():
    module = {"app": App(), "__name__": "shop"}
    exec("@app.task(every=1)\ndef report() -> Later: ...", module)
    with pytest.raises(InvalidArgument, match="'Later' is not defined"):
        module["report"].submit()
