"""For mypy to read; see test_types.py. Each line with an `ignore` must be an error."""

from typing import assert_type

from blizzard.tasks import App, Call

app = App()


@app.task
def add(x: int, y: int, note: str = "", scale: int = 1) -> int:
    return x + y


@app.task(queue="math", max_attempts=2)
def listed(numbers: list[int], separator: str = ",") -> str:
    return ""


@app.task(timeout=5)
async def fetch(url: str) -> bytes:
    return b""


async def right(number: Call[int], text: Call[str]) -> None:
    assert_type(add(1, 2), int)
    assert_type(await fetch("a"), bytes)
    assert_type(add.submit(1, y=2).result(), int)
    assert_type(await (await fetch.asubmit("a")), bytes)
    assert_type(await fetch.asubmit(text), Call[bytes])
    assert_type(add.options(delay=1).submit(number, y=2), Call[int])
    assert_type(add.submit(1, number, text, scale=2), Call[int])
    assert_type(add.submit(1, 2, scale=number.as_argument()), Call[int])
    assert_type(listed.submit([number, 2], separator=""), Call[str])
    assert_type(listed.submit(add.map([1], [number]), text), Call[str])
    assert_type(listed.map([[number], [1]]), list[Call[str]])
    assert_type(app.gather(fetch.map(["a"])), list[bytes])


async def wrong(number: Call[int], text: Call[str]) -> None:
    add("1", 2)  # type: ignore
    add.submit("1", 2)  # type: ignore
    add.submit(1)  # type: ignore
    add.submit(number)  # type: ignore
    add.submit(text, 2)  # type: ignore
    add.submit(1, text)  # type: ignore
    add.submit(number, 2, colour="red")  # type: ignore
    add.submit(1, 2, scale=text.as_argument())  # type: ignore
    add.options(delay=1).submit("1", 2)  # type: ignore
    listed.submit([text])  # type: ignore
    listed.submit(["1"])  # type: ignore
    await fetch.asubmit(number)  # type: ignore
    add.map([1])  # type: ignore
    add.map([1], ["2"])  # type: ignore
