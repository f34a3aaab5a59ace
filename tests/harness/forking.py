"""The `blizzard` command as a real process, forked from one that has done its imports.

Importing takes most of a short command's CPU time. A test of start-up itself, or one that needs
`PYTHON*` variables, a wrapper or the command line that `ps` shows, uses `processes.py` instead.
"""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from multiprocessing import connection, reduction
from tempfile import TemporaryFile

from tests.harness.processes import ENVIRONMENT, PATIENCE_SECONDS, ROOT

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.harness.preloaded"])
# An exit status can be read only once, and starting any process polls all the others.
_LOCK = threading.Lock()


class Forked:
    """Like a `Popen`. Each stream is a file, or None for the null device."""

    def __init__(self, *arguments, stdin=None, stdout=None, stderr=None, cwd=None, env=None):
        self.args = [*map(str, arguments)]
        assert ENVIRONMENT["PYTHONPATH"] == str(ROOT), "a fork cannot have another path; see above"
        place = cwd or os.getcwd(), {**os.environ, **(env or {})}
        with open(os.devnull, "r+b") as null, _LOCK:
            streams = [_Stream(each or null) for each in (stdin, stdout, stderr)]
            self._process = _CONTEXT.Process(
                target=_become, args=(self.args, streams, *place), daemon=True
            )
            self._process.start()
        self.pid = self._process.pid

    def poll(self):
        with _LOCK:
            return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        if not connection.wait([self._process.sentinel], timeout):
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def fork_child(command, stdout, stderr, **_):
    """Stands for a supervisor's `Popen`, without the parent's id: a fork has another parent."""
    arguments = command[command.index("blizzard") + 1 : command.index("--parent-pid")]
    return Forked(*arguments, stdout=stdout, stderr=stderr)


def run_forked(*arguments, input=b"", env=None, encoding=None):
    """Like `run_blizzard`."""
    with ExitStack() as resources:
        stdin, stdout, stderr = (resources.enter_context(TemporaryFile()) for _ in range(3))
        stdin.write(input)
        stdin.seek(0)
        process = Forked(*arguments, stdin=stdin, stdout=stdout, stderr=stderr, env=env)
        resources.callback(process.kill)
        code = process.wait(PATIENCE_SECONDS)
        stdout.seek(0)
        stderr.seek(0)
        texts = [
            each.read().decode(encoding) if encoding else each.read() for each in (stdout, stderr)
        ]
    return subprocess.CompletedProcess(process.args, code, *texts)


class _Stream:
    def __init__(self, file):
        self._file = file

    def __reduce__(self):
        return _received, (reduction.DupFd(self._file.fileno()),)


def _received(duplicate):
    return duplicate.detach()


def _become(arguments, descriptors, directory, environment):
    from blizzard.cli import main

    os.setsid()
    os.chdir(directory)
    os.environ.clear()
    os.environ.update(environment)
    for number, descriptor in enumerate(descriptors):
        os.dup2(descriptor, number)
        os.close(descriptor)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    sys.stdout = open(1, "w", closefd=False)  # noqa: SIM115
    sys.stderr = open(2, "w", 1, errors="backslashreplace", closefd=False)  # noqa: SIM115
    sys.argv = ["blizzard", *arguments]
    main()
