"""A parallel Scan that can stop after any page and go on later, at a capped rate."""

import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct

from blizzard.actors.decoder.sources.table import Table, TaggedKey

_SEGMENT_COUNT = 8


class _Place(Struct, omit_defaults=True):
    count: int = 0
    after: TaggedKey | None = None
    is_ended: bool = False


class Page(NamedTuple):
    items: list[Raw]
    position: dict[str, str]
    """What to save once the items are durable."""


def first_positions() -> dict[str, str]:
    return {str(segment): "{}" for segment in range(_SEGMENT_COUNT)}


class Scan:
    """Reads in rounds of a page from each segment. Between rounds, no read is under way."""

    def __init__(self, table: Table, positions: Mapping[str, str], rate: int | None) -> None:
        """`rate` is the most items a second."""
        self._table = table
        self._rate = rate
        self._places = {
            int(segment): msgspec.json.decode(text, type=_Place)
            for segment, text in positions.items()
        }
        self.due = 0.0
        """The monotonic time before which the next round would exceed the rate."""

    @property
    def count(self) -> int:
        return sum(place.count for place in self._places.values())

    @property
    def is_ended(self) -> bool:
        return all(place.is_ended for place in self._places.values())

    def read_round(self) -> list[Page]:
        began = time.monotonic()
        segments = [number for number, place in self._places.items() if not place.is_ended]
        segments = segments[: self._rate]
        limit = self._rate and self._rate // len(segments)
        with ThreadPoolExecutor(len(segments)) as readers:
            pages = list(readers.map(lambda segment: self._read_page(segment, limit), segments))
        if self._rate:
            self.due = began + sum(len(page.items) for page in pages) / self._rate
        return pages

    def _read_page(self, segment: int, limit: int | None) -> Page:
        before = self._places[segment]
        page = self._table.scan(segment, len(self._places), before.after, limit)
        after = page.last_evaluated_key
        place = self._places[segment] = _Place(before.count + len(page.items), after, not after)
        return Page(page.items, {str(segment): msgspec.json.encode(place).decode()})
