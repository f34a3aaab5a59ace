"""Sorted maps that stay small in memory and are saved a page at a time.

Only the pages in recent use exist as objects. The rest wait as MessagePack, which costs a few
bytes a field, gives the garbage collector nothing to walk, and is already what a checkpoint saves.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial
from typing import Any, Generic, TypeVar

import msgspec

K = TypeVar("K", int, str, tuple[int, int], tuple[str, int], tuple[int, str], tuple[int, ...])
V = TypeVar("V")
Shorten = Callable[[Any], object]
"""Gives a row, or something that takes fewer bytes and decodes to the same row."""

_OPEN_PAGES_MAX = 256
# Shared by all closed pages, since two empty lists for each would add up.
_NONE_OPEN: Any = ()
_encode = msgspec.msgpack.Encoder().encode
_decode_head = msgspec.msgpack.Decoder(tuple[msgspec.Raw, msgspec.Raw, msgspec.Raw]).decode


class _Page:
    __slots__ = ("keys", "low", "name", "packed", "rows", "saved", "shorten")

    def __init__(self, name: str, low: Any, packed: bytes | None = None) -> None:
        self.name = name
        self.low = low
        self.keys: list[Any] = _NONE_OPEN
        self.rows: list[Any] = _NONE_OPEN
        self.packed = packed
        self.saved = packed is not None
        self.shorten: Shorten | None = None

    def pack(self) -> bytes:
        if self.packed is None:
            rows = self.rows if self.shorten is None else list(map(self.shorten, self.rows))
            # The encoder's buffer has slack, which a copy leaves behind.
            self.packed = bytes(memoryview(_encode((self.low, self.keys, rows))))
        return self.packed

    def close(self) -> bytes:
        packed = self.pack()
        self.keys = self.rows = _NONE_OPEN
        return packed

    def copy(self) -> "_Page":
        copy = _Page(self.name, self.low, self.packed)
        if self.packed is None:
            copy.keys, copy.rows = self.keys.copy(), self.rows.copy()
            copy.shorten = self.shorten
        return copy


Changes = dict[str, _Page | bytes | None]
"""Copies, so that the slow part, `pack_changes`, can run off the loop."""


def pack_changes(changes: Changes) -> dict[str, bytes | None]:
    # Closing frees the rows here, a page at a time, and not on the loop all at once.
    return {
        name: page.close() if isinstance(page, _Page) else page for name, page in changes.items()
    }


class FrozenPages:
    """All pages as they were at one moment. Only those that open later cost any memory."""

    def __init__(self, pages: list[_Page], open_pages: Iterable[_Page]) -> None:
        self._pages = pages
        self._copies = {page: page.copy() for page in open_pages}

    def __len__(self) -> int:
        return len(self._pages)

    def __getitem__(self, index: int) -> tuple[str, bytes]:
        page = self._pages[index]
        return page.name, self._copies.get(page, page).pack()

    def on_opened(self, page: _Page) -> None:
        """A page cannot change before it opens. One that opens with nothing packed is new."""
        if page.packed is not None and page not in self._copies:
            self._copies[page] = page.copy()


class PagePool:
    """The pages of all of one actor's maps: which are open, and which have changed."""

    def __init__(self, saved: Mapping[str, bytes], page_rows: int) -> None:
        self.page_rows = page_rows
        self._pages: dict[_Page, None] = {}
        self._unclaimed: dict[str, list[_Page]] = {}
        self._last_number = 0
        for name, value in saved.items():
            owner, _, number = name.rpartition("#")
            page = _Page(name, None, value)
            self._pages[page] = None
            self._unclaimed.setdefault(owner, []).append(page)
            self._last_number = max(self._last_number, int(number))
        self._open: dict[_Page, None] = {}
        self._open_besides = 0
        self._frozen: list[FrozenPages] = []
        self.changed: Changes = {}
        """Also takes bytes for the archive, which are saved with the pages but never loaded."""

    @property
    def count(self) -> int:
        return len(self._pages)

    def pack_all(self) -> Iterator[tuple[str, bytes]]:
        return ((page.name, page.pack()) for page in self._pages)

    def freeze(self) -> FrozenPages:
        """Call `thaw` when it has been read."""
        self._frozen.append(FrozenPages(list(self._pages), self._open))
        return self._frozen[-1]

    def thaw(self, frozen: FrozenPages) -> None:
        self._frozen.remove(frozen)

    def take_changes(self) -> Changes:
        """What a checkpoint must write, or delete, since the last call."""
        changes, self.changed = self.changed, {}
        for name, page in changes.items():
            if isinstance(page, _Page):
                changes[name], page.saved = page.copy(), True
        return changes

    def claim(self, owner: str) -> list[_Page]:
        return self._unclaimed.pop(owner, [])

    def create(self, owner: str, low: Any) -> _Page:
        self._last_number += 1
        page = _Page(f"{owner}#{self._last_number}", low)
        self._pages[page] = None
        self.changed[page.name] = page
        self.opened(page)
        return page

    def allow_open(self, count: int) -> None:
        """For work that touches that many pages in turn, and would else reopen each every time."""
        self._open_besides = max(self._open_besides, count)

    def opened(self, page: _Page) -> None:
        self._open[page] = None
        for frozen in self._frozen:
            frozen.on_opened(page)
        if len(self._open) > _OPEN_PAGES_MAX + self._open_besides:
            oldest = next(iter(self._open))
            del self._open[oldest]
            oldest.close()

    def discard(self, page: _Page) -> None:
        del self._pages[page]
        self._open.pop(page, None)
        if page.saved:
            self.changed[page.name] = None
        else:
            del self.changed[page.name]


@cache
def _page_decoder(key: type, row: type) -> Callable[[bytes], tuple[Any, list[Any], list[Any]]]:
    return msgspec.msgpack.Decoder(tuple[key, list[key], list[row]]).decode  # type: ignore[valid-type]


class PagedMap(Generic[K, V]):
    """Rows must be immutable: to change one, `put` its replacement."""

    def __init__(
        self, pool: PagePool, name: str, key: type[K], row: type[V], shorten: Shorten | None = None
    ) -> None:
        self._shorten = shorten
        self._pool = pool
        self._name = name
        self._decode = _page_decoder(key, row)  # type: ignore[arg-type]
        self._pages = pool.claim(name)
        for page in self._pages:
            page.shorten = shorten
            page.low = msgspec.msgpack.decode(_decode_head(page.pack())[0], type=key)
        self._pages.sort(key=lambda page: page.low)
        self._lows: list[K] = [page.low for page in self._pages]

    def __bool__(self) -> bool:
        return bool(self._pages)

    def __getitem__(self, key: K) -> V:
        row = self.get(key)
        if row is None:
            raise KeyError(key)
        return row

    def get(self, key: K) -> V | None:
        number = bisect_right(self._lows, key) - 1
        if number < 0:
            return None
        page = self._pages[number]
        index = bisect_right(page.keys or self._open(page), key) - 1
        return page.rows[index] if page.keys[index] == key else None

    def floor(self, key: K) -> tuple[K, V] | None:
        """The last item at or before `key`."""
        number = bisect_right(self._lows, key) - 1
        if number < 0:
            return None
        page = self._pages[number]
        index = bisect_right(page.keys or self._open(page), key) - 1
        return page.keys[index], page.rows[index]

    def ceiling(self, key: K) -> tuple[K, V] | None:
        """The first item at or after `key`."""
        for number in range(max(0, bisect_right(self._lows, key) - 1), len(self._pages)):
            page = self._pages[number]
            index = bisect_left(page.keys or self._open(page), key)
            if index < len(page.keys):
                return page.keys[index], page.rows[index]
        return None

    def items(self, start: K) -> Iterator[tuple[K, V]]:
        """The items from `start` on. The map must not change meanwhile."""
        for number in range(max(0, bisect_right(self._lows, start) - 1), len(self._pages)):
            page = self._pages[number]
            keys, rows = page.keys or self._open(page), page.rows
            for index in range(bisect_left(keys, start), len(keys)):
                yield keys[index], rows[index]

    def count(self, start: K, end: K) -> int:
        """How many keys there are from `start` up to `end`."""
        found = 0
        first = max(0, bisect_right(self._lows, start) - 1)
        for page in self._pages[first : bisect_left(self._lows, end)]:
            keys = page.keys or self._open(page)
            found += bisect_left(keys, end) - bisect_left(keys, start)
        return found

    def frozen(self, start: K, end: K) -> list[Callable[[], Iterator[tuple[K, V]]]]:
        """A reader for each page that may have keys in the range, as it is now, for any thread."""
        first = max(0, bisect_right(self._lows, start) - 1)
        pages = self._pages[first : bisect_left(self._lows, end)]
        return [partial(self._items_in, page.pack()) for page in pages]

    def put(self, key: K, row: V) -> V | None:
        """Returns the row that it replaced."""
        if not self._pages:
            self._insert_page(0, [key], [row])
            return None
        number = (bisect_right(self._lows, key) or 1) - 1
        page = self._pages[number]
        keys = page.keys or self._open(page)
        index = bisect_left(keys, key)
        page.packed = None
        self._pool.changed[page.name] = page
        if index < len(keys) and keys[index] == key:
            replaced: V = page.rows[index]
            page.rows[index] = row
            return replaced
        keys.insert(index, key)
        page.rows.insert(index, row)
        if not index:
            page.low = self._lows[number] = key
        if len(keys) > self._pool.page_rows:
            # Keys mostly arrive in order, and then halving would leave every page half empty.
            cut = index if index == len(keys) - 1 else len(keys) // 2
            moved = keys[cut:], page.rows[cut:]
            del keys[cut:], page.rows[cut:]
            self._insert_page(number + 1, *moved)
        return None

    def pop(self, key: K) -> V:
        number = bisect_right(self._lows, key) - 1
        if number < 0:
            raise KeyError(key)
        page = self._pages[number]
        index = bisect_right(page.keys or self._open(page), key) - 1
        if page.keys[index] != key:
            raise KeyError(key)
        del page.keys[index]
        row: V = page.rows.pop(index)
        if page.keys:
            page.low = self._lows[number] = page.keys[0]
            page.packed = None
            self._pool.changed[page.name] = page
        else:
            del self._pages[number], self._lows[number]
            self._pool.discard(page)
        return row

    def clear(self) -> None:
        for page in self._pages:
            self._pool.discard(page)
        self._pages, self._lows = [], []

    def _items_in(self, packed: bytes) -> Iterator[tuple[K, V]]:
        _, keys, rows = self._decode(packed)
        return zip(keys, rows, strict=True)

    def _open(self, page: _Page) -> list[Any]:
        """Returns its keys."""
        _, page.keys, page.rows = self._decode(page.pack())
        self._pool.opened(page)
        return page.keys

    def _insert_page(self, number: int, keys: list[K], rows: list[V]) -> None:
        page = self._pool.create(self._name, keys[0])
        page.keys, page.rows, page.shorten = keys, rows, self._shorten
        self._pages.insert(number, page)
        self._lows.insert(number, keys[0])
