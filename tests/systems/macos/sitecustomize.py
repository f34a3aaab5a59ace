"""Makes a Python on Linux look as on macOS, and notes its syncs in the file `$SYNCS`."""
# ruff: noqa: TID251

import fcntl
import os
import select
import selectors  # noqa: F401  (It keeps epoll, which stands in for kqueue.)
import sqlite3

_fcntl, _fsync, _connect = fcntl.fcntl, os.fsync, sqlite3.connect


def _note(kind, path):
    with open(os.environ["SYNCS"], "a") as file:
        file.write(f"{kind} {path}\n")


def _control(descriptor, command, *arguments):
    if command != fcntl.F_FULLFSYNC:
        return _fcntl(descriptor, command, *arguments)
    _note("full", os.readlink(f"/proc/self/fd/{descriptor}"))
    return _fsync(descriptor)


def _open_database(path, *arguments, **options):
    """SQLite syncs in C, so what shows is whether it was told how before it first wrote."""
    database, is_told = _connect(path, *arguments, **options), False

    def on_statement(text):
        nonlocal is_told
        if text.lower() == "pragma fullfsync=on":
            is_told = True
        elif text.lower().startswith(("insert", "replace", "delete", "update")):
            _note("full" if is_told else "weak", path)

    database.set_trace_callback(on_statement)
    return database


fcntl.F_FULLFSYNC, fcntl.fcntl, sqlite3.connect = 51, _control, _open_database
os.fsync = lambda descriptor: _note("weak", os.readlink(f"/proc/self/fd/{descriptor}"))
del os.fdatasync, os.posix_fallocate, os.sched_getaffinity, select.epoll
os.process_cpu_count = os.cpu_count
