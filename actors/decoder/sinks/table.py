"""The upsert table, whatever the database: which changes it takes, and which of them stand."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

import msgspec
from msgspec.structs import replace

from blizzard.actors.decoder.errors import BadConfig, SinkFailed
from blizzard.actors.decoder.rows.layout import encode_json
from blizzard.wire.dynamodb.attributes import Item
from blizzard.wire.dynamodb.changes import Change, KeyState, is_blank, is_outdated, state_after
from blizzard.wire.dynamodb.errors import MalformedRecord

_T = TypeVar("_T")

BOOKKEEPING_VERSION = 1
_KEY_TYPES = (str, int, Decimal)

decode_state = msgspec.json.Decoder(KeyState).decode


class Standing(NamedTuple):
    """What a transaction leaves of the keys that it changes, each by its `key_text`."""

    changes: dict[str, Change]
    states: dict[str, KeyState]


class StoredTable(Protocol):
    """A table as one transaction sees it, while no other decoder can write it."""

    key_names: list[str]
    """Empty until a record has fitted."""
    source_table: str | None
    """The DynamoDB table that this one mirrors, once a record has named it."""

    def set_key(self, key: Item) -> None:
        """Give a new table a primary key like this one. Until then it can only be empty."""

    def set_source_table(self, name: str) -> None: ...

    def states(self, keys: Iterable[str]) -> dict[str, KeyState]:
        """What is remembered of each of these keys that has been seen."""

    def write(self, standing: Standing) -> None:
        """Store these, whose `states` have just been asked for."""

    def rows(self, keys: Sequence[Item]) -> list[Item]:
        """The attributes of the rows that have these keys, without nulls."""

    def keys(self) -> Iterator[Item]:
        """Every row's key."""


class TableSink(ABC):
    """Applies changes a transaction at a time. Every decision is made from the database itself,
    under the table's write lock, so several processes may share it.
    """

    def __init__(self, table: str, key_names: Sequence[str]) -> None:
        self.table = table
        self.key_names = sorted(key_names)
        self._key_order = key_names
        self.is_key_stored = False
        self.source_table: str | None = None
        self.outdated_count = 0
        """How many changes have lost to later ones."""
        self._pending: list[tuple[str, Change]] = []

    @abstractmethod
    def transact(self, work: Callable[[StoredTable], _T], *, writes: bool = True) -> _T:
        """Run `work` in a durable transaction. It may be run again if that fails."""

    @abstractmethod
    def as_stored(self, item: Item) -> Item:
        """What `StoredTable.rows` gives for a row of this item."""

    @abstractmethod
    def check_key(self, key: Item, text: str) -> None:
        """Raise `MalformedRecord` if this database cannot hold the key."""

    @abstractmethod
    def close(self) -> None: ...

    def add(self, changes: Sequence[Change]) -> None:
        if not (self.is_key_stored and self.source_table) and changes:
            names_source = any(change.table for change in changes)
            if names_source or not self.is_key_stored:
                self._adopt(self.transact(partial(self._claim, changes)))
        self._pending += self._admit(changes, self.key_names, self.source_table)

    def flush(self) -> None:
        if self._pending:
            self.detach_flush()()

    def detach_flush(self, also: Callable[[StoredTable], None] | None = None) -> Callable[[], None]:
        """Return a call that writes what has been added so far, and does `also` in the same
        transaction. Another thread may make it while more is added.
        """
        pending, self._pending = self._pending, []

        def work(stored: StoredTable) -> int:
            outdated_count = self._apply(stored, pending) if pending else 0
            if also:
                also(stored)
            return outdated_count

        def flush() -> None:
            self.outdated_count += self.transact(work)

        return flush

    def mend(self, changes: Sequence[Change], seen: Mapping[str, KeyState]) -> None:
        """Write these whatever their time, except where a key's state is no longer as `seen`."""
        if changes and not self.is_key_stored:
            self._adopt(self.transact(partial(self._claim, changes)))
        # They are not admitted as records are: a row that no decoder wrote may have any key.
        pending = [(key_text(change.key), change) for change in changes]

        def work(stored: StoredTable) -> None:
            states = stored.states(key for key, _ in pending)
            standing = Standing({}, {})
            for key, change in pending:
                state = states.get(key)
                if state != seen.get(key):
                    continue
                # A key's place in the stream never goes back, or a late change could undo this.
                if state and is_outdated(change, state):
                    standing.states[key] = replace(state, deleted=change.deleted)
                else:
                    standing.states[key] = state_after(change)
                standing.changes[key] = replace(change, time_ns=standing.states[key].time_ns)
            stored.write(standing)

        self.transact(work)

    def _adopt(self, stored: StoredTable) -> None:
        # The key is stored only once a record fits it, so a mistyped --key leaves no trace.
        self._check_key_names(stored)
        self.key_names = self.key_names or sorted(stored.key_names)
        self.is_key_stored = bool(stored.key_names)
        self.source_table = stored.source_table

    def _claim(self, changes: Sequence[Change], stored: StoredTable) -> StoredTable:
        """Store the key and source table that these changes name, unless others came first."""
        self._check_key_names(stored)
        first_key = changes[0].key
        key_names = sorted(stored.key_names or self.key_names or first_key)
        if not key_names:
            raise BadConfig("a full export names no key attributes; give them with --key")
        if not stored.key_names and first_key and first_key.keys() != set(key_names):
            # Rejecting the record instead would go on to reject the whole stream.
            raise BadConfig(
                f"the records' key is {_listed(first_key)}, not {_listed(key_names)}; "
                "correct --key or the schema's primaryKeyColumns"
            )
        source = stored.source_table or next(filter(None, (c.table for c in changes)), None)
        admitted = self._admit(changes, key_names, source)
        if not stored.key_names:
            self._set_key(stored, admitted[0][1].key)
        if source and not stored.source_table:
            stored.set_source_table(source)
        return stored

    def _admit(
        self, changes: Sequence[Change], key_names: Sequence[str], source_table: str | None
    ) -> list[tuple[str, Change]]:
        """Return each change, with its key filled in, after its `key_text`; or refuse them all."""
        admitted = []
        for change in changes:
            if not change.key:
                change = change.keyed_by(key_names)
            key, table = change.key, change.table
            if table is not None and table != source_table:
                raise MalformedRecord(
                    f"it is from the DynamoDB table {table!r} but table {self.table!r} "
                    f"mirrors {source_table!r}; give each DynamoDB table its own stream and --table"
                )
            if sorted(key) != key_names:
                raise MalformedRecord(
                    f"its key is {_listed(key)} but table {self.table!r} is keyed by "
                    f"{_listed(key_names)}; give each DynamoDB table its own stream and --table"
                )
            values = []
            for name in key_names:
                if type(value := key[name]) not in _KEY_TYPES:
                    raise MalformedRecord(f"key attribute {name!r} must be of type S, N or B")
                values.append(value)
            text = encode_json(values).decode()
            self.check_key(key, text)
            admitted.append((text, change))
        return admitted

    def _set_key(self, stored: StoredTable, key: Item) -> None:
        stored.set_key({name: key[name] for name in self._key_order or key})

    def _check_key_names(self, stored: StoredTable) -> None:
        if stored.key_names and self.key_names and sorted(stored.key_names) != self.key_names:
            raise SinkFailed(
                f"table {self.table!r} is keyed by {_listed(stored.key_names)}, not "
                f"{_listed(self.key_names)}; correct --key, or choose another --table"
            )

    def _apply(self, stored: StoredTable, pending: Sequence[tuple[str, Change]]) -> int:
        """Write the changes that win, at most one a key, and count those that lose."""
        self._check_key_names(stored)
        if not stored.key_names:  # Someone has dropped the table, to start over.
            self._set_key(stored, pending[0][1].key)
            if self.source_table:
                stored.set_source_table(self.source_table)
        before = stored.states(dict(pending))
        changes, states = standing = Standing({}, {})
        outdated_count = 0
        for key, change in pending:
            if state := states.get(key) or before.get(key):
                if is_outdated(change, state):
                    outdated_count += 1
                    continue
                if is_blank(change, state):
                    continue
            changes[key] = change
            states[key] = state_after(change)
        stored.write(standing)
        return outdated_count


def key_text(key: Item) -> str:
    """One spelling for a key: a JSON array of its values, in the order of their names."""
    return encode_json([key[name] for name in sorted(key)]).decode()


def check_version(version: int, place: object) -> None:
    if version != BOOKKEEPING_VERSION:
        raise SinkFailed(f"the tables in {place} are from a newer Blizzard; upgrade this one")


def _listed(names: Iterable[str]) -> str:
    return f"({', '.join(sorted(names))})"
