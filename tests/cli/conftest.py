"""Commands that run in this process."""

import io
import re
from typing import NamedTuple

import pytest

from blizzard.cli import main


class Result(NamedTuple):
    code: int | str
    output: str
    errors: str


@pytest.fixture
def attempt(shared_cluster, monkeypatch, capfdbinary):
    """Runs a command. The code of a failure is its one line. `input` is bytes or a file."""
    monkeypatch.setenv("BLIZZARD_MASTER", shared_cluster.address)

    def run(*arguments, input=b"", terminal=False):
        stdin = io.TextIOWrapper(io.BytesIO(input) if isinstance(input, bytes) else input)
        stdin.isatty = lambda: terminal
        monkeypatch.setattr("sys.stdin", stdin)
        monkeypatch.setattr("sys.argv", ["blizzard", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        output, errors = (
            each.decode(errors="surrogateescape") for each in capfdbinary.readouterr()
        )
        # Usage errors come in a box, wrapped to the terminal's width.
        errors = " ".join(re.sub(r"\x1b\[[\d;]*m|[│|]", "", errors).split())
        return Result(ending.value.code, output, errors)

    return run


@pytest.fixture
def blizzard(attempt):
    """Runs a command that must succeed, and returns its output."""

    def run(*arguments, **options):
        result = attempt(*arguments, **options)
        assert (result.code, result.errors) == (0, "")
        return result.output

    return run
