"""What a type checker makes of tasks. With `--strict`, an `ignore` that is not needed fails."""

import subprocess
import sys

from tests.harness.processes import ROOT


def test_mypy_checks_arguments_and_knows_results():
    # With the project's settings, so that it shares the cache of the project's own check.
    command = [sys.executable, "-m", "mypy", "tests/tasks/typed.py"]
    checked = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout
