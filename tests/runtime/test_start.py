"""A master's start, which can take long, and the turn that follows it."""

from tests.harness.processes import run_program

# The first turn comes a minute after the start began, as it would after a long replay.
SLOW_START = """
import sys, time
from blizzard.actors.runtime.contract import Tick
from blizzard.actors.runtime.shell import Shell
from blizzard.actors.runtime.turn import run_turn
from blizzard.cli import main

def first_turn(shell, master, spacing):
    wall = time.time() + 60
    run_turn(master, [Tick(wall)], time.monotonic() + 60, lambda effect: None)
    print(wall - master.state.root.time_ms / 1000)

Shell.run = first_turn
sys.argv[1:] = ["master", "--dir", sys.argv[1], "--listen", "tcp://127.0.0.1:0"]
main()
"""


def test_the_first_turn_dates_its_leases_and_rates_from_its_own_time(tmp_path):
    for _ in range(2):
        assert abs(float(run_program(SLOW_START, tmp_path / "master").stdout)) < 30
