"""`bin/simulate`: run a range of seeds, or trace one."""

import argparse
import os
import sys
import time
from collections import Counter
from collections.abc import Iterable
from functools import partial
from multiprocessing import Pool

from tests.harness.simulator.run import Result, simulate

_FAILURES_SHOWN = 10


def main() -> int:
    parser = argparse.ArgumentParser(prog="bin/simulate", description="Run the seeded simulator.")
    parser.add_argument("--seeds", type=int, default=200, help="how many seeds (%(default)s)")
    parser.add_argument("--first", type=int, default=0, help="the first seed (%(default)s)")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="processes (%(default)s)")
    parser.add_argument("--trace", type=int, metavar="SEED", help="print all that one seed does")
    parser.add_argument("--failover", action="store_true", help="run a group of masters on etcd")
    options = parser.parse_args()
    run = partial(simulate, failover=options.failover)
    if options.seeds < 1 or options.jobs < 1:
        parser.error("--seeds and --jobs must be 1 or more")
    if options.trace is not None:
        return _report([run(options.trace, print)])
    seeds = range(options.first, options.first + options.seeds)
    if options.jobs == 1:
        return _report(map(run, seeds))
    with Pool(options.jobs) as pool:
        return _report(pool.imap(run, seeds, chunksize=10))


def _report(results: Iterable[Result]) -> int:
    started, passed, failed = time.monotonic(), 0, 0
    counts: Counter[str] = Counter()
    for result in results:
        counts += result.counts
        if result.violations:
            failed += 1
            text = str(result)
            print(text if failed <= _FAILURES_SHOWN else text.partition("\n")[0], flush=True)
        else:
            passed += 1
        if sys.stderr.isatty():
            print(f"{passed + failed} seeds", end="\r", file=sys.stderr)
    print(", ".join(f"{count:,} {name}" for name, count in counts.most_common()))
    print(f"{passed:,} seeds passed and {failed:,} failed in {time.monotonic() - started:.1f} s")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
