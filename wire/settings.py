"""A queue's name and settings, checked the same way by client and master."""

import difflib
import re
from collections.abc import Mapping
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from blizzard.wire import limits
from blizzard.wire.errors import InvalidArgument

_QUEUE_NAME = re.compile(rf"[A-Za-z0-9_.-]{{1,{limits.QUEUE_NAME_LENGTH_MAX}}}")
_MEANINGS = {"tolerate": f"a number of node losses, from 0 to {limits.TOLERATE_MAX}"}


class Settings(Struct, frozen=True):
    tolerate: Annotated[int, Meta(ge=0, le=limits.TOLERATE_MAX)] = 1

    @property
    def copies(self) -> int:
        return self.tolerate + 1

    def changed(self, changes: Mapping[str, object]) -> "Settings":
        """These settings with `changes` made, or an `InvalidArgument` that says what is wrong."""
        for name in changes:
            if name not in self.__struct_fields__:
                close = difflib.get_close_matches(name, self.__struct_fields__, n=1)
                known = f"did you mean {close[0]}?" if close else _KNOWN_SETTINGS
                raise InvalidArgument(f"{name!r} is not a queue setting; {known}")
        for name, value in changes.items():
            try:
                msgspec.convert({name: value}, Settings)
            except msgspec.ValidationError:
                raise InvalidArgument(f"{name} is {_MEANINGS[name]}, not {value!r:.80}") from None
        return msgspec.convert({**msgspec.structs.asdict(self), **changes}, Settings)


_KNOWN_SETTINGS = "there are " + ", ".join(Settings.__struct_fields__)


def check_queue_name(name: object) -> str:
    if not isinstance(name, str) or not _QUEUE_NAME.fullmatch(name):
        raise InvalidArgument(
            f"{name!r:.80} is not a queue name; use 1 to {limits.QUEUE_NAME_LENGTH_MAX} "
            "letters, digits, '_', '-' and '.'"
        )
    # A subclass of str, such as an enum's member, cannot be encoded as it is.
    return str.__str__(name)
