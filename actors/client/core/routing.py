"""Applying a topic's filters to what is published, and cutting it to the size of a turn."""

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import repeat

from blizzard.actors.client.core.batching import OutgoingCommit, take_commit
from blizzard.actors.client.core.calls import Call, Draft, Publish, Write
from blizzard.actors.client.core.requests import Requests
from blizzard.wire import limits
from blizzard.wire.batch import NO_OPTIONS, size_of_headers, traits_of
from blizzard.wire.errors import BlizzardError, InvalidArgument
from blizzard.wire.filters import Candidate, Filter
from blizzard.wire.messages import GetRoutes, Refused, Reply, Routes
from blizzard.wire.topics import mask_of, read_policy, topic_in
from blizzard.wire.values import Routing

_UNUSED_SECONDS = 60.0
# A batch cannot be cut again once it is in a commit, so a large one is cut by recent routes.
_FEW_MESSAGES = 32
_RECENT_SECONDS = 0.25


class _Routes:
    """One topic's. At version 0 it knows nothing, and the master says why in the commit's turn."""

    def __init__(self, now: float, reply: Routes | None = None) -> None:
        self.version = reply.version if reply else 0
        self.subscriptions = reply.subscriptions if reply else 0
        self.received = self.used = now
        self._filtered = len(reply.filters) if reply else 0
        sharing: dict[tuple[str, str], list[int]] = {}
        for id, where, scope in reply.filters if reply else ():
            sharing.setdefault((where, scope), []).append(id)
        self._filters = [
            (Filter(read_policy(where), scope), ids) for (where, scope), ids in sharing.items()
        ]

    def apply(self, draft: Draft) -> Routing:
        matches: dict[int, bytes] = {}
        if self._filters:
            candidates = [
                Candidate((options or NO_OPTIONS).headers, body)
                for body, options in zip(draft.bodies, draft.options or repeat(None), strict=False)
            ]
            for each, ids in self._filters:
                if mask := mask_of(map(each.accepts, candidates)):
                    matches |= dict.fromkeys(ids, mask)
        return Routing(self.version, matches)

    def rows_for(self, runs: int, count: int) -> int:
        """At most, whatever the filters take."""
        unfiltered = self.subscriptions - self._filtered
        return runs * (1 + unfiltered) + self._filtered * min(count, runs + count // 2)


class Router:
    def __init__(self, requests: Requests, on_changed: Callable[[float], None]) -> None:
        self._requests = requests
        self._on_changed = on_changed
        self._routes: dict[str, _Routes] = {}
        self._asked: dict[str, int] = {}

    def take_commit(self, waiting: deque[Write], serial: int, now: float) -> OutgoingCommit | None:
        """For the publish that is first. None until the routes of its topics have come."""
        first = waiting[0]
        is_large = len(waiting) > _FEW_MESSAGES or first.chain is not None
        unknown = [
            topic
            for topic in _topics_in(first.drafts)
            if topic not in self._routes
            or (is_large and now - self._routes[topic].received > _RECENT_SECONDS)
        ]
        for topic in unknown:
            self._ask(topic, now)
        if unknown:
            return None
        routes = self._routes.get(topic_in(first.drafts[0].queue) or "") or _Routes(now)
        if first.chain is not None:
            waiting.popleft()
            waiting.extendleft(reversed(_cut(first, routes)))
        count_max = limits.PUBLISH_ROWS_TARGET // (1 + routes.subscriptions)
        commit = take_commit(waiting, serial, True, count_max)
        self.route(commit, now)
        return commit

    def route(self, commit: OutgoingCommit, now: float) -> bool:
        """Applies the latest filters. Returns whether that changed the commit."""
        before, routings = commit.routings, []
        for draft, routing in zip(commit.drafts, before or repeat(None), strict=False):
            if (routes := self._routes.get(topic_in(draft.queue) or "")) is not None:
                routes.used = now
                if routing is None or routing.version != routes.version:
                    routing = routes.apply(draft)
            routings.append(routing)
        commit.routings = routings if any(routings) else None
        return commit.routings != before

    def on_stale(self, commit: OutgoingCommit, now: float) -> None:
        for topic in _topics_in(commit.drafts):
            self._ask(topic, now)

    def on_tick(self, now: float, is_busy: bool) -> None:
        for topic in [name for name, of in self._routes.items() if now - of.used > _UNUSED_SECONDS]:
            del self._routes[topic]
        while self._asked and not is_busy:
            self._requests.done(self._asked.popitem()[1])

    def on_session_lost(self) -> None:
        self._routes.clear()

    def _ask(self, topic: str, now: float) -> None:
        def on_reply(reply: Reply, now: float) -> None:
            if isinstance(reply, Routes | Refused):
                self._requests.done(self._asked.pop(topic))
                self._learn(topic, reply if isinstance(reply, Routes) else None, now)

        if topic not in self._asked:
            self._asked[topic] = self._requests.ask(
                lambda id, _: GetRoutes(id, topic), on_reply, now
            )

    def _learn(self, topic: str, reply: Routes | None, now: float) -> None:
        known = self._routes.get(topic)
        if known is not None and reply is not None and known.version == reply.version:
            known.received, known.subscriptions = now, reply.subscriptions
        else:
            self._routes[topic] = _Routes(now)
            # The master has checked every filter, so only a faulty one sends any other.
            with suppress(InvalidArgument):
                self._routes[topic] = _Routes(now, reply)
        self._on_changed(now)


def _topics_in(drafts: Sequence[Draft]) -> list[str]:
    return [topic for draft in drafts if (topic := topic_in(draft.queue))]


def _cut(whole: Write, routes: _Routes) -> list[Write]:
    """A stream's write as several, if the master would spend too many rows on it at once."""
    (draft,) = whole.drafts
    draft.seal()
    total, options = len(draft.bodies), draft.options
    rows = routes.rows_for(len(traits_of(options)) or 1, total)
    # With slack, so that a part is not cut again.
    if rows <= 2 * limits.PUBLISH_ROWS_TARGET or total == 1:
        return [whole]
    step = max(1, total * limits.PUBLISH_ROWS_TARGET // rows)
    parts: list[Write] = []
    for start in range(0, total, step):
        bodies, some = draft.bodies[start : start + step], options and options[start : start + step]
        size = sum(map(len, bodies)) + sum(
            size_of_headers(each.headers) for each in some or () if each
        )
        parts.append(Publish((Draft(draft.queue, bodies, size, some),), chain=whole.chain))
        parts[-1].deadline = whole.deadline
    _finish_with(whole, parts)
    return parts


def _finish_with(whole: Write, parts: list[Write]) -> None:
    left = set[Call](parts)

    def on_done(part: Call) -> None:
        left.remove(part)
        if left:
            return
        ids: list[str] = []
        for each in parts:
            if isinstance(error := each.exception(), BlizzardError):
                error.ids = [*ids, *error.ids]
            if error is not None:
                whole.finish(None, error)
                return
            ids += each.result()
        whole.finish(ids)

    for part in parts:
        part.add_done_callback(on_done)
