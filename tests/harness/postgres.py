"""A real PostgreSQL server on loopback, with a password."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path
from typing import Any

import psycopg
from psycopg.rows import dict_row

from tests.harness.ports import free_port
from tests.harness.processes import wait_until

PASSWORD = "hunter2-of-the-tests"


def _find_programs() -> Path | None:
    # Debian keeps the server's programs off the path.
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    return Path(found).resolve().parent if found else None


def why_unavailable() -> str | None:
    if _find_programs() is None:
        return "PostgreSQL's server is not installed"
    if os.getuid() == 0 and not any(user.pw_name == "postgres" for user in pwd.getpwall()):
        return "PostgreSQL does not run as root, and there is no user postgres"
    return None


def query(url: str, statement: str) -> list[dict[str, Any]]:
    with psycopg.connect(url, autocommit=True, row_factory=dict_row) as database:
        cursor = database.execute(statement.encode())
        return cursor.fetchall() if cursor.description else []


class PostgresServer:
    def __init__(self, parent: Path | None = None, *, syncs: bool = False) -> None:
        """The data goes in a new directory in `parent`, by default the temporary one."""
        programs = _find_programs()
        assert programs
        self._programs = programs
        self._directory = Path(tempfile.mkdtemp(prefix="postgres-", dir=parent)).resolve()
        self._log = self._directory / "log"
        self._port = free_port()
        self._syncs = syncs
        self._process: subprocess.Popen[bytes] | None = None
        self._as_owner: dict[str, Any] = {"cwd": self._directory}
        if os.getuid() == 0:
            shutil.chown(self._directory, "postgres")
            self._as_owner |= {"user": "postgres", "group": "postgres", "extra_groups": []}
        self.url = f"postgresql://postgres:{PASSWORD}@127.0.0.1:{self._port}/postgres"

    def __enter__(self) -> "PostgresServer":
        (self._directory / "password").write_text(PASSWORD)
        flags = ["--username=postgres", "--pwfile=password", "--auth=password", "--encoding=UTF8"]
        command = [str(self._programs / "initdb"), *flags, "--no-locale", "--no-sync", "data"]
        try:
            made = subprocess.run(command, capture_output=True, text=True, **self._as_owner)
            if made.returncode:
                raise OSError(f"initdb failed: {made.stderr}")
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.crash()
        shutil.rmtree(self._directory)

    def start(self) -> None:
        command = [str(self._programs / "postgres"), "-D", "data", "-p", str(self._port)]
        command += ["-h", "127.0.0.1", "-k", "", *([] if self._syncs else ["-F"])]
        with self._log.open("wb") as log:
            process = self._process = subprocess.Popen(command, stderr=log, **self._as_owner)
        wait_until(lambda: "ready to accept" in self._log.read_text() or process.poll())
        if process.poll():
            raise OSError(f"PostgreSQL did not start: {self._log.read_text()[-500:]}")

    def crash(self) -> None:
        """Stop at once, with no checkpoint."""
        if self._process is not None:
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait()

    def new_schema(self) -> str:
        """The URL of a place that holds no tables yet."""
        name = f"s{uuid.uuid4().hex}"
        query(self.url, f"create schema {name}")
        return f"{self.url}?options=-csearch_path%3D{name}"
