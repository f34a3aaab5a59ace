"""The soak's judgement, on made-up series and on a process that really leaks."""

import mmap
import os
from random import Random

import pytest

from tests.soak.growth import trend
from tests.soak.usage import MEASURES, Watched

SECONDS, ALLOWANCE = 1000, 2

LEVEL = {
    "flat": lambda t: 50,
    "a log that fills and empties": lambda t: 50 + 16 * (t % 40) / 40,
    "one step": lambda t: 50 + 16 * (t > 450),
    "a cache that fills early": lambda t: 50 + min(t, 300) / 10,
    "a spike at the end": lambda t: 50 + 100 * (t > 950),
    "up and down again": lambda t: 50 - abs(t - 500) / 10,
    "shrinking": lambda t: 50 - t / 100,
}
GROWING = {
    "slowly": lambda t: 50 + t / 200,
    "under a log's teeth": lambda t: 50 + 16 * (t % 40) / 40 + t / 200,
    "in steps": lambda t: 50 + 4 * (t // 350),
    "a table that doubles": lambda t: 2 ** (t + 200).bit_length() / 100,
    "only in the second half": lambda t: 50 + max(0, t - 500) / 50,
    "after a drop": lambda t: 50 - 5 * (t > 300) + t / 50,
}


def noisy(shape):
    random = Random(0)
    return [(t, shape(t) + random.uniform(-1, 1)) for t in range(SECONDS)]


@pytest.mark.parametrize("name", [*LEVEL, *GROWING])
def test_only_what_keeps_growing_fails(name):
    assert trend(noisy((LEVEL | GROWING)[name]), ALLOWANCE).keeps_growing == (name in GROWING)


def test_the_level_is_the_last_and_the_slope_is_for_a_second():
    found = trend(noisy(GROWING["slowly"]), ALLOWANCE)
    assert found.level == pytest.approx(54.5, abs=0.3)
    assert found.slope == pytest.approx(1 / 200, rel=0.1)


@pytest.mark.skipif(not os.path.exists("/proc/self/status"), reason="needs Linux's /proc")
def test_each_measure_sees_its_own_leak(tmp_path):
    me = Watched(os.getpid(), tmp_path)
    before = [measure.read(me) for measure in MEASURES]
    # A mapping of its own, since the heap may have that much left from earlier tests.
    memory = mmap.mmap(-1, 80_000_000, mmap.MAP_PRIVATE)
    memory[:: mmap.PAGESIZE] = b"x" * len(memory[:: mmap.PAGESIZE])
    for name, size in {"00000001.log": 3, "spare-0": 4, "spare-4": 1, "other": 1}.items():
        (tmp_path / name).write_bytes(memory[: size * 1_000_000])
    descriptors = [os.open(tmp_path, os.O_RDONLY) for _ in range(100)]
    rises = [measure.read(me) - was for measure, was in zip(MEASURES, before, strict=True)]
    for descriptor in descriptors:
        os.close(descriptor)
    assert rises == [pytest.approx(80, rel=0.5), 3, 2, pytest.approx(100, rel=0.5)]
