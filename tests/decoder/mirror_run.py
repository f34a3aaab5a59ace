"""Mirrors a table that is written throughout, kills the decoders at random, and checks the result.

At full size: bin/python -m tests.decoder.mirror_run --items 100000
"""

import argparse
import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

from tests.harness.moto_server import moto_endpoint
from tests.harness.postgres import PostgresServer
from tests.harness.processes import BLIZZARD, ENVIRONMENT, wait_until

from .live_table import LiveTable, item
from .running import Decoders, terminate

_ROUNDS = 8
_PATIENCE_SECONDS = 3600


def run(endpoint, url, directory, *, items, kills, seed, lives, verify):
    """`kills` come during the snapshot and as many after, within `lives` seconds of a write."""
    print(f"seed {seed}")
    table = LiveTable(endpoint)
    values = {f"k{number}": "first" for number in range(items)}
    table.put(*(item(*pair) for pair in values.items()))
    table.enable_stream()
    enough = Event()
    with ExitStack() as resources:
        threads = resources.enter_context(ThreadPoolExecutor(3))
        resources.callback(enough.set)
        mirrors = {}
        for name in ("SQLite", "PostgreSQL"):
            (directory / name).mkdir()
            mirrors[name] = resources.enter_context(closing(Decoders(directory / name)))
            mirrors[name].configure("dynamodb", table.name, **table.settings)
        mirrors["PostgreSQL"].use_postgres(url)
        writer = threads.submit(_write, table, values, random.Random(seed), enough)

        def follow(name):
            mirror, chance = mirrors[name], random.Random(f"{seed} {name}")
            mirror.options = ["--snapshot", "--scan-rate", max(150, items // _ROUNDS)]
            during = _kill(mirror, kills, chance, lives)
            assert during, "the snapshot ended before any kill"
            decoder = mirror.start()
            if not any("snapshot finished" in each.log() for each in mirror.started):
                _await_log(decoder, "snapshot finished")
            decoder.kill()
            _kill(mirror, kills - 1, chance, lives)
            print(f"{name}: {len(mirror.started)} kills, {during} of them during the snapshot")
            return mirror.start()

        def check(name, decoder):
            mirror = mirrors[name]
            wait_until(lambda: mirror.values() == values or time.sleep(lives / 10), 600)
            terminate(decoder)
            assert "snapshot started" not in decoder.log()
            key = min(values)
            mirror.execute(f"update mirror set v = 'tampered' where id = '{key}'")
            assert verify(mirror, mend=True) == (0, [f'different {{"id":"{key}"}} ["v"]'])
            assert verify(mirror) == (0, [])
            assert mirror.values() == values
            print(f"{name}: {len(values):,} rows match; one that was tampered with is mended")

        decoders = list(threads.map(follow, mirrors))
        # One at a time, as moto sorts the whole table for every page.
        for mirror in mirrors.values():
            assert verify(mirror) == (0, []), "it differs while the table is written"
        enough.set()
        print(f"{writer.result():,} writes to a table of {items:,} items")
        list(map(check, mirrors, decoders))


def _write(table, values, chance, enough):
    """Update, delete and insert, with a few keys far busier than the rest."""
    key_count, count = len(values) * 11 // 10, 0
    while not enough.wait(0.03):
        count += 1
        key = f"k{chance.randrange(chance.choice([5, key_count, key_count]))}"
        if chance.random() < 0.3:
            table.delete({"id": {"S": key}})
            values.pop(key, None)
        else:
            values[key] = str(count)
            table.put(item(key, values[key]))
    return count


def _kill(mirror, count, chance, lives):
    """Return how many of the kills came while a snapshot was under way."""
    during = 0
    for _ in range(count):
        decoder = mirror.start()
        _await_log(decoder, "records applied")
        time.sleep(chance.uniform(0, lives))
        assert decoder.poll() is None, decoder.log()
        decoder.kill()
        decoder.wait()
        log = decoder.log()
        during += ("snapshot started" in log or "resumed" in log) and "finished" not in log
    return during


def _await_log(decoder, text):
    wait_until(lambda: text in decoder.log() or decoder.poll() is not None, _PATIENCE_SECONDS)
    assert text in decoder.log(), decoder.log()


def _verify(mirror, mend=False):
    options = ["--scan-rate", 25_000, *(["--mend"] if mend else [])]
    arguments = ["decoder", "--config", mirror.config, *mirror.sink, "--verify", *options]
    ended = subprocess.run(
        [*BLIZZARD, *map(str, arguments)], env=ENVIRONMENT, capture_output=True, text=True
    )
    print(ended.stderr.splitlines()[-1])
    return ended.returncode, ended.stdout.splitlines()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=100_000)
    parser.add_argument("--kills", type=int, default=6, help="during the snapshot, and after it")
    parser.add_argument("--seed", type=int, default=random.randrange(2**32))
    options = vars(parser.parse_args())
    began = time.monotonic()
    options |= {"lives": options["items"] / 4_000, "verify": _verify}
    with (
        moto_endpoint() as endpoint,
        PostgresServer() as server,
        TemporaryDirectory() as at,
    ):
        run(endpoint, server.url, Path(at), **options)
    print(f"passed in {time.monotonic() - began:.0f} s")


if __name__ == "__main__":
    main()
