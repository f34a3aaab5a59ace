"""`bin/bench fan-in` is the same at full size."""

import random

from bench.tasks import fan_in


def test_a_fan_in_is_exact_whatever_is_killed(cluster):
    seed = random.randrange(1000)
    print("seed", seed)
    figures = fan_in.run(cluster, calls=400, seconds=0.03, rounds=1, seed=seed)
    assert figures["the answer's error"] == 0
    assert figures["calls that were handed out again"] > 0
