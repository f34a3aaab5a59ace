"""Running seeds until they have met every kind of event."""

from collections import Counter

from tests.harness.simulator.run import simulate

_SEEDS_MAX = 200


def pass_until_met(expected: set[str], at_least: int, failover: bool = False) -> Counter[str]:
    """Any change to the code changes what each seed meets, so their number is not fixed."""
    counts: Counter[str] = Counter()
    for seed in range(_SEEDS_MAX):
        result = simulate(seed, failover=failover)
        assert not result.violations, str(result)
        counts += result.counts
        if seed + 1 >= at_least and expected <= counts.keys():
            return counts
    raise AssertionError(f"no seed met {sorted(expected - counts.keys())}")
