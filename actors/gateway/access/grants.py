"""What an access key allows."""

from typing import NamedTuple

from blizzard.wire.errors import NotAllowed
from blizzard.wire.settings import DEAD_SUFFIX

Names = tuple[str, ...]
"""Each is a name, or a prefix and a star."""


class Grants(NamedTuple):
    queues: Names = ()
    publish: Names = ()
    subscribe: Names = ()
    is_read_only: bool = False

    @property
    def has_limits(self) -> bool:
        """Whether it is kept to some queues or topics."""
        return self is not EVERYTHING and self is not READ_EVERYTHING

    def has_queue(self, name: str) -> bool:
        return _covers(self.queues, name.removesuffix(DEAD_SUFFIX))

    def has_topic(self, name: str) -> bool:
        return _covers(self.publish + self.subscribe, name)

    def check_queue(self, name: str) -> None:
        if not self.has_queue(name):
            raise _lacks(f"use the queue {name}", "queues=")

    def check_topic(self, name: str) -> None:
        if not self.has_topic(name):
            raise _lacks(f"use the topic {name}", "publish= or subscribe=")

    def check_publish(self, topic: str) -> None:
        if not _covers(self.publish, topic):
            raise _lacks(f"publish to {topic}", "publish=")

    def check_subscribe(self, topic: str) -> None:
        if not _covers(self.subscribe, topic):
            raise _lacks(f"subscribe to {topic}", "subscribe=")

    def check_may_change(self, operation: str) -> None:
        if self.is_read_only:
            raise NotAllowed(f"this access key is read-only; use another key for {operation}")

    def check_unlimited(self, operation: str) -> None:
        if self.has_limits:
            raise NotAllowed(f"{operation} needs an access key with no limits; use another key")


EVERYTHING = Grants(("*",), ("*",), ("*",))
"""Those of a key with no limits, and of every caller of a gateway with no keys."""
READ_EVERYTHING = EVERYTHING._replace(is_read_only=True)


def _covers(names: Names, name: str) -> bool:
    return any(name.startswith(each[:-1]) if each[-1] == "*" else name == each for each in names)


def _lacks(action: str, field: str) -> NotAllowed:
    return NotAllowed(
        f"this access key may not {action}; add it to the key's {field} in the gateway's file"
    )
