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

    def check_unlimited(self, operation: str) -> None:
        if self is not EVERYTHING:
            raise NotAllowed(f"{operation} needs an access key with no limits; use another key")


EVERYTHING = Grants(("*",), ("*",), ("*",))
"""Those of a key with no limits, and of every caller of a gateway with no keys."""


def _covers(names: Names, name: str) -> bool:
    return any(name.startswith(each[:-1]) if each[-1] == "*" else name == each for each in names)


def _lacks(action: str, field: str) -> NotAllowed:
    return NotAllowed(
        f"this access key may not {action}; add it to the key's {field} in the gateway's file"
    )
