"""In a child: fetching the results that calls take as arguments."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice

from blizzard import BlizzardError
from blizzard.tasks import formats
from blizzard.tasks.link import Link
from blizzard.tasks.worker.pipes import Job
from blizzard.wire.errors import OUTAGES

_AHEAD_IDS_MAX = 1000
_RETRY_SECONDS = 0.2


class Inputs:
    def __init__(self, link: Link, upcoming: Callable[[], Iterable[Job]]) -> None:
        self._link = link
        self._upcoming = upcoming
        self._ahead: dict[str, bytes] = {}
        """For the next jobs, or each short one would wait for a round trip of its own."""

    def of(self, request: formats.Request) -> dict[str, bytes]:
        ids, ahead = dict.fromkeys(each.call for each in request.inputs), self._ahead
        results = {id: ahead[id] for id in ids if id in ahead}
        wants_ahead = True
        while missing := [id for id in ids if id not in results]:
            room = _AHEAD_IDS_MAX - len(missing) if wants_ahead else 0
            try:
                ended = self._link.client.results([*missing, *islice(self._next(), max(0, room))])
            except OUTAGES:
                # That is no fault of the call, so it is waited out.
                time.sleep(_RETRY_SECONDS)
                continue
            except BlizzardError:
                if not wants_ahead:
                    raise
                ended = {}  # The fault may be another job's.
            if not ended and not wants_ahead:
                raise formats.FormatError(
                    f"its input {missing[0]} is unfinished; enqueue a call with after= its inputs"
                )
            for id in filter(ids.__contains__, ended):
                if isinstance(ending := ended[id], BlizzardError):
                    raise ending
                results[id] = ending
            if wants_ahead:
                self._ahead = {id: it for id, it in ended.items() if isinstance(it, bytes)}
                wants_ahead = False
        return results

    def _next(self) -> Iterator[str]:
        for job in self._upcoming():
            with suppress(formats.FormatError):
                yield from (each.call for each in formats.read_request(job.body).inputs)
