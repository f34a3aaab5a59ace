"""Why a call failed: as the text that its message keeps, and as the error that a caller gets."""

import re
import traceback
from contextlib import suppress

from blizzard import BlizzardError, Client, MessageFailed
from blizzard.wire.limits import LONG_ERROR_LENGTH_MAX

_TRACEBACK = "\n\nTraceback (most recent call last):\n"
_NAMED = re.compile(r"([\w.<>]+)(?:: (.*))?", re.DOTALL)
_WAITED_FOR = re.compile(r"it waited for (\d+-\d+), which ")
_CHAIN_MAX = 100
_CUT = "  ...\n"


class TaskFailed(BlizzardError):
    """A call ended without a result.

    `state` is "dead", "expired" or "cancelled". `name`, `text` and `traceback` are those of the
    exception in the worker; `name` and `traceback` are empty if there was none. If a call that
    this one waited for failed, they are that call's, and `__cause__` is its `TaskFailed`.
    """

    def __init__(self, id: str, state: str, error: str) -> None:
        super().__init__(id, state, error)
        self.id = id
        self.state = state
        summary, heading, frames = (error if state == "dead" else "").partition(_TRACEBACK)
        named = _NAMED.fullmatch(summary)
        self.name: str = named[1] if named else ""
        self.text: str = named[2] or "" if named else summary
        self.traceback = heading.lstrip() + frames

    def __str__(self) -> str:
        if self.state != "dead":
            return f"call {self.id} {'expired' if self.state == 'expired' else 'was cancelled'}"
        summary = f"call {self.id} failed: {self.args[2]}"
        if isinstance(self.__cause__, TaskFailed):
            return f"{summary}; {str(self.__cause__).partition(_TRACEBACK)[0]}"
        return summary


def failure_of(ending: MessageFailed, client: Client) -> TaskFailed:
    """With the call that failed first as its cause, if that is another."""
    first = failure = TaskFailed(ending.id, ending.state, error := ending.error or "")
    with suppress(BlizzardError):
        for _ in range(_CHAIN_MAX):
            if first.state != "dead" or (waited := _WAITED_FOR.match(error)) is None:
                break
            earlier = client.results([waited[1]]).get(waited[1])
            if not isinstance(earlier, MessageFailed):
                break
            first = TaskFailed(earlier.id, earlier.state, error := earlier.error or "")
    if first is not failure:
        failure.__cause__ = first
        if first.state == "dead":
            failure.name, failure.text, failure.traceback = first.name, first.text, first.traceback
    return failure


def describe(error: BaseException) -> str:
    """The exception's name and text, then its traceback in full."""
    kind = type(error)
    is_plain = kind.__module__ == "builtins" or kind.__module__.startswith("blizzard.")
    name = kind.__qualname__ if is_plain else f"{kind.__module__}.{kind.__qualname__}"
    try:
        text = str(error)
    except Exception:
        text = "its __str__ failed"
    summary = f"{name}: {text}" if text else name
    if error.__traceback__ is not None:
        lines = "".join(traceback.format_exception(error)).rstrip()
        summary += _TRACEBACK + lines.removeprefix(_TRACEBACK.lstrip())
    return summary.encode(errors="backslashreplace").decode()


def shortened(description: str) -> str:
    """To what a message keeps. A traceback loses its middle: its two ends say the most."""
    if len(description) <= LONG_ERROR_LENGTH_MAX:
        return description
    summary, heading, frames = description.partition(_TRACEBACK)
    head = summary[: LONG_ERROR_LENGTH_MAX // 4 if heading else LONG_ERROR_LENGTH_MAX] + heading
    room = LONG_ERROR_LENGTH_MAX - len(head)
    if len(frames) <= room:
        return head + frames
    half = (room - len(_CUT) - 1) // 2
    return f"{head}{frames[:half]}\n{_CUT}{frames[-half:]}"
