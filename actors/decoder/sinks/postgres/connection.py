"""Transactions on a PostgreSQL server that may come and go. No message shows the password."""

import hashlib
from collections.abc import Callable
from threading import Event, Lock
from typing import Any, TypeAlias, TypeVar

import psycopg
from psycopg import errors, pq
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from blizzard.actors.decoder.errors import BadConfig, SinkFailed
from blizzard.actors.decoder.retry import CALL_TIMEOUT_SECONDS, Unavailable, keep_trying

_T = TypeVar("_T")
Database: TypeAlias = psycopg.Connection[Any]

_DEFAULTS = {
    "connect_timeout": str(int(CALL_TIMEOUT_SECONDS)),
    "fallback_application_name": "blizzard decoder",
    # A server that vanishes is noticed within a minute.
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
}
_SESSION = """
    select set_config('synchronous_commit', 'on', false)
        where current_setting('synchronous_commit') = 'off';
    set default_transaction_isolation = 'read committed';
    -- Adding a column waits for readers, and new readers would wait behind it.
    set lock_timeout = '3s';
    -- So that the locks of a decoder that vanishes do not outlast it for hours.
    set tcp_keepalives_idle = 30; set tcp_keepalives_interval = 10; set tcp_keepalives_count = 3;
    set extra_float_digits = 1;
    -- Every statement finds its rows by key, whatever the statistics of a growing table suggest.
    set enable_hashjoin = off; set enable_mergejoin = off; set enable_bitmapscan = off;
    set enable_seqscan = off; set jit = off"""
# By class of SQLSTATE: a lost connection, a rollback, a shutdown or a cancelled statement.
_PASSING_CLASSES = ("08", "40", "57")
_AWAY = (pq.Ping.REJECT, pq.Ping.NO_RESPONSE)


class Connection:
    def __init__(self, url: str, stop: Event) -> None:
        try:
            given = conninfo_to_dict(url)
        except (psycopg.Error, UnicodeError):
            given = None  # The error may quote the password.
        # An @ or / in a password leaves its rest in one of these, which errors quote.
        if given is None or any("@" in str(given.get(part)) for part in ("host", "port", "dbname")):
            raise BadConfig(
                "--postgres is not a URL like postgresql://user:password@host:5432/database; "
                "in a password, write @ as %40, / as %2F and % as %25"
            )
        self._conninfo = make_conninfo("", **{**_DEFAULTS, **given, "client_encoding": "utf8"})
        self._stop = stop
        self._database: Database | None = None
        self._has_connected = False
        self._claims: list[str] = []
        self._claims_held = 0
        self._in_use = Lock()

    def claim(self, reader: str) -> None:
        """From now on, transactions wait while another decoder has claimed this `reader`."""
        if reader not in self._claims:
            self._claims.append(reader)

    def transact(self, work: Callable[[Database], _T], failure: str) -> _T:
        """Run `work` until it commits. A commit whose answer was lost is repeated too."""

        def attempt() -> _T:
            try:
                database = self._database = self._database or self._connect()
                self._take_claims(database)
                with database.transaction():
                    return work(database)
            except psycopg.Error as error:
                if self._database and self._database.closed:
                    self._database = None
                reason = error.diag.message_primary or _one_line(error)
                if self._database is None or _passes(error):
                    raise Unavailable(reason) from None
                raise SinkFailed(f"{failure}: {reason}") from None

        with self._in_use:
            return keep_trying(attempt, self._stop, "PostgreSQL")

    def close(self) -> None:
        with self._in_use:
            if self._database:
                self._database.close()

    def _connect(self) -> Database:
        # libpq gives no code for a failed login. If the server is up at the start and still
        # refuses, the URL is wrong. Later on, the server is more likely full or failing over.
        is_refusal_final = (
            not self._has_connected and pq.PGconn.ping(self._conninfo.encode()) not in _AWAY
        )
        try:
            database = psycopg.connect(
                self._conninfo, autocommit=True, cursor_factory=psycopg.RawCursor
            )
        except psycopg.Error as error:
            if is_refusal_final:
                raise SinkFailed(f"PostgreSQL refused the connection: {_one_line(error)}") from None
            raise
        # A plan that was made for a small table would be kept as the table grows.
        database.prepare_threshold = None
        self._has_connected, self._claims_held = True, 0
        encoding = database.info.parameter_status("server_encoding")
        if encoding != "UTF8":
            database.close()
            raise SinkFailed(
                f"the database's encoding is {encoding}, which cannot hold all text; "
                "use one made with `createdb --encoding UTF8 --template template0`"
            )
        database.execute(_SESSION)
        return database

    def _take_claims(self, database: Database) -> None:
        for reader in self._claims[self._claims_held :]:
            take = "select pg_try_advisory_lock(hashtext(current_schema()), $1)"
            if not one(database, take, lock_number(f"reader {reader}")):
                raise _Claimed(
                    f"another decoder is moving {reader}; this one takes over when it ends"
                )
            self._claims_held += 1


class _Claimed(Unavailable): ...


def one(database: Database, query: str, *parameters: object) -> Any:
    """The first value of the first row, if there is one."""
    row = database.execute(query, parameters).fetchone()
    return row[0] if row else None


def lock_number(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:4], signed=True)


def _passes(error: psycopg.Error) -> bool:
    return isinstance(error, errors.LockNotAvailable) or (error.sqlstate or "").startswith(
        _PASSING_CLASSES
    )


def _one_line(error: psycopg.Error) -> str:
    return " ".join(str(error).split())
