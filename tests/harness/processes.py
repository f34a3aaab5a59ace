"""What tests of real processes share."""

import contextvars
import io
import os
import shutil
import subprocess
import sys
import textwrap
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import structlog

import blizzard
from blizzard.cli import main
from blizzard.wire.limits import INLINE_BYTES_MAX

ROOT = Path(__file__).parents[2]
BLIZZARD = [sys.executable, "-m", "blizzard"]
ENVIRONMENT = {**os.environ, "PYTHONPATH": str(ROOT)}
# Only a broken test waits this long, so it can be generous to a busy machine.
PATIENCE_SECONDS = 60


def wait_until(condition, timeout=PATIENCE_SECONDS):
    """Return the first true result of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"{condition} was still false after {timeout} s"
        time.sleep(0.02)
    return result


def local_cluster(directory, nodes=3, master_flags=(), node_flags=(), key_file=""):
    """A `LocalCluster` whose processes get extra flags, such as `["--dead-after", "1s"]`.

    With `key_file`, a member's key from a `Keyring`, it has keys.
    """

    class ClusterWithFlags(blizzard.LocalCluster):
        _master_flags = master_flags
        _node_flags = node_flags
        _key_file = str(key_file)

    return ClusterWithFlags(directory, nodes)


def run_blizzard(*arguments, input=b"", stdout=subprocess.PIPE, env=None, encoding=None):
    """Run the `blizzard` command to its end. Without `encoding`, its input and output are bytes."""
    return subprocess.run(
        [*BLIZZARD, *map(str, arguments)],
        input=input,
        stdout=stdout,
        stderr=subprocess.PIPE,
        env={**ENVIRONMENT, **(env or {})},
        encoding=encoding,
        timeout=PATIENCE_SECONDS,
    )


def call_blizzard(*arguments):
    """Like `run_blizzard`, but cheaper: in this process. Not for servers or `dequeue`."""
    with (
        patch("sys.argv", ["blizzard", *map(str, arguments)]),
        redirect_stdout(io.StringIO()) as output,
        redirect_stderr(io.StringIO()) as errors,
    ):
        code, logging = 0, structlog.get_config()
        try:
            contextvars.copy_context().run(main)
        except SystemExit as ending:
            code = ending.code or 0
        finally:
            structlog.configure(**logging)
    if isinstance(code, str):
        errors.write(f"{code}\n")
        code = 1
    streams = (each.getvalue().encode() for each in (output, errors))
    return subprocess.CompletedProcess(arguments, code, *streams)


@contextmanager
def running_up(directory, *flags, nodes=1, stderr=None):
    """`blizzard up` on free ports, as a process. SIGTERM at the end must stop it cleanly."""
    command = [*BLIZZARD, "up", "--dir", directory, "--nodes", nodes, "--listen", "127.0.0.1:0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": stderr, "text": True}
    with subprocess.Popen([*map(str, command), *flags], env=ENVIRONMENT, **pipes) as up:
        try:
            yield up
        finally:
            up.terminate()
        assert up.wait(PATIENCE_SECONDS) == 0


def required(name):
    """Skips the test on a machine that lacks it."""
    if not shutil.which(name):
        import pytest

        pytest.skip(f"no {name} is on PATH")
    return name


def children_of(pid, pattern="."):
    """The ids of the children whose command lines match."""
    command = [required("pgrep"), "-P", str(pid), "-f", str(pattern)]
    found = subprocess.run(command, capture_output=True)
    return [int(each) for each in found.stdout.split()]


def drain(queue):
    """Take and acknowledge all that is ready, and return the bodies."""
    bodies = []
    while messages := queue.dequeue_many(1000):
        bodies += [message.body for message in messages]
        queue.ack_many(messages)
    return bodies


def large(label):
    """A body that is too large to pass through the master."""
    return label.ljust(INLINE_BYTES_MAX + 1)


def is_in_log(directory, body):
    """Whether the log of this master or node has the body, which shows the route that it took."""
    return any(body in path.read_bytes() for path in directory.glob("*.log"))


def run_program(code, *arguments):
    """Run Python to a successful end, and return the finished process."""
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    ended = subprocess.run(
        command, env=ENVIRONMENT, capture_output=True, text=True, timeout=PATIENCE_SECONDS
    )
    assert ended.returncode == 0, ended.stderr
    return ended


def is_running(pid):
    """False for a process that has ended, even if nobody has reaped it."""
    command = [required("ps"), "-o", "stat=", "-p", str(pid)]
    state = subprocess.run(command, capture_output=True).stdout
    return state.strip()[:1] not in (b"", b"Z")
