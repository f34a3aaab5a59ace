"""The status, or a list of queues or topics, gathered from the master a page at a time."""

import re
from collections.abc import Iterator
from typing import Any

from blizzard.actors.client.api.operations import Operations
from blizzard.actors.client.core.calls import Ask
from blizzard.wire.errors import InvalidArgument
from blizzard.wire.limits import LABEL_LENGTH_MAX, PAGE_QUEUES_MAX
from blizzard.wire.messages import StatusPart
from blizzard.wire.versions import FIRST_RELEASE, FIRST_VERSION, features_after


class Listing:
    """The `queues` of its report have the prefix and come after `after`, up to `limit` of them."""

    def __init__(
        self,
        operations: Operations,
        part: StatusPart,
        prefix: str = "",
        after: str = "",
        limit: int | None = None,
    ) -> None:
        self._operations = operations
        self._part = part
        self._prefix = _as_prefix(prefix)
        self._after = _as_label(after)
        self._limit = limit
        self._report: dict[str, Any] = {}

    def result(self) -> dict[str, Any]:
        for page in self._pages():
            self._operations.result(page)
        return self._report

    async def awaited(self) -> dict[str, Any]:
        for page in self._pages():
            await self._operations.awaited(page)
        return self._report

    def _pages(self) -> Iterator[Ask]:
        part, after, limit = self._part, self._after, self._limit
        queues: list[Any] = []
        while True:
            count = PAGE_QUEUES_MAX if limit is None else min(PAGE_QUEUES_MAX, limit - len(queues))
            page = self._operations.status(part, self._prefix, after, count)
            yield page
            answer = page.result()
            queues += answer["queues"] if "next" in answer else self._from_whole(answer, after)
            after = answer.pop("next", None)
            self._report |= answer
            if after is None or len(queues) == limit:
                break
            part = StatusPart.NAMES if part is StatusPart.NAMES else StatusPart.COUNTS
        self._report["queues"] = queues[:limit]
        if self._part is StatusPart.CLUSTER:
            add_releases(self._report)
            topics = self._report["topics"] = []
            if self._report.pop("has_topics", False):
                yield from pages_of_topics(self._operations, topics, limit=limit)

    def _from_whole(self, status: dict[str, Any], after: str) -> list[Any]:
        """A master of the first release knows no pages, and answers with the whole status."""
        return [
            queue["name"] if self._part is StatusPart.NAMES else queue
            for queue in status["queues"]
            if queue["name"] > after and queue["name"].startswith(self._prefix)
        ]


def add_releases(status: dict[str, Any]) -> None:
    """A leader of the first release tells nobody's, which gives away only its own."""
    if "upgrade" in status:
        return
    for server in status["masters"] + status["nodes"]:
        server |= {"release": None, "version": None}
    leader = status["masters"][0]
    leader |= {"release": FIRST_RELEASE, "version": FIRST_VERSION}
    status["clients"] = []
    status["upgrade"] = {
        "version": FIRST_VERSION,
        "features": features_after(FIRST_VERSION),
        "waits_for": [f"the master at {leader['address']}"],
    }


def pages_of_topics(
    operations: Operations,
    found: list[Any],
    prefix: str = "",
    names_only: bool = False,
    limit: int | None = None,
) -> Iterator[Ask]:
    """The caller waits for each in turn, and `found` gets what is on it."""
    after: str | None = ""
    while after is not None and len(found) != limit:
        yield (page := operations.topics(_as_prefix(prefix), after, names_only))
        found += page.result()["topics"][: None if limit is None else limit - len(found)]
        after = page.result()["next"]


def _as_prefix(prefix: object) -> str:
    if not isinstance(prefix, str):
        raise InvalidArgument(f"prefix is {prefix!r:.100}, but it must be a str")
    return _as_label(prefix)


def _as_label(text: str) -> str:
    """What the protocol can carry. It compares with every name, which is ASCII, as `text` does."""
    return re.sub(r"[^\x00-\x7f]", "\x7f", text[:LABEL_LENGTH_MAX])
