"""Each program has a process of its own, since the collector's settings are global."""

import sys

import pytest

from tests.harness.processes import run_program

pytestmark = pytest.mark.skipif(sys.version_info >= (3, 14), reason="its collector differs")

PROGRAM = """
    import gc, sys
    from blizzard.actors.runtime.collection import collect_fully_only_after_growth

    state = [[] for _ in range(50_000)]
    gc.collect()
    if "tuned" in sys.argv:
        collect_fully_only_after_growth()
    start, full, most = sys.getallocatedblocks(), gc.get_stats()[2]["collections"], 0
    for _ in range(100):
        passing = [[] for _ in range(15_000)]
        if "cycles" in sys.argv:
            passing.append(passing)
        most = max(most, sys.getallocatedblocks())
        del passing
    print(gc.get_stats()[2]["collections"] - full, most / start)
"""


def full_collections_and_growth(*arguments):
    return tuple(map(float, run_program(PROGRAM, *arguments).stdout.split()))


def test_objects_that_come_and_go_set_off_no_full_collection():
    assert full_collections_and_growth()[0] > 0
    assert full_collections_and_growth("tuned")[0] == 0


def test_old_cycles_are_still_collected():
    collections, growth = full_collections_and_growth("tuned", "cycles")
    assert collections > 0 and growth < 2.5
