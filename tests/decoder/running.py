"""Decoders as real processes, and a history whose outcome depends on its order."""

import json
import os
import random
import signal
import sqlite3
import time
from contextlib import closing

from tests.harness.forking import Forked, run_forked
from tests.harness.postgres import query
from tests.harness.processes import PATIENCE_SECONDS, wait_until

from .samples import record, select_all, write_config

RESET = "consumer.prop.auto.offset.reset"


def body(key, value="x"):
    return json.dumps(record(key, image={"v": {"S": value}}))


def tied_history(count, keys=40):
    """`(key, body)` pairs with no time or sequence number, and the values that they leave."""
    chance = random.Random(count)
    messages, values = [], {}
    for number in range(count):
        key = f"k{chance.randrange(keys)}"
        if chance.random() < 0.1:
            messages.append((key, json.dumps(record(key, "REMOVE"))))
            values.pop(key, None)
        else:
            messages.append((key, body(key, str(number))))
            values[key] = str(number)
    return messages, values


class Decoders:
    """Starts decoders that share a config and, unless told otherwise, a SQLite table."""

    def __init__(self, directory):
        self.directory = directory
        self.database = directory / "table.sqlite"
        self.config = directory / "config.json"
        self.sink = ["--sqlite", self.database, "--table", "mirror"]
        self.url = None
        self.options = []
        self.started = []

    def configure(self, stream_type, topic, **settings):
        prefixed = {"topic.name": topic, **settings.pop("stream", {})}
        settings |= {f"stream.{stream_type}.{name}": value for name, value in prefixed.items()}
        write_config(self.config, {"streamType": stream_type, **settings})

    def start(self, until="decoder started"):
        path = self.directory / f"decoder-{len(self.started)}.log"
        with path.open("w") as log:
            process = Forked(*self._arguments(), stderr=log)
        process.log = path.read_text
        self.started.append(process)
        wait_until(lambda: until in process.log() or process.poll() is not None)
        assert process.poll() is None, process.log()
        return process

    def run(self, *options):
        arguments = [*self._arguments(), "--until-idle", *options]
        return run_forked(*arguments, encoding="utf-8")

    def drain(self, *options):
        result = self.run(*options)
        assert result.returncode == 0, result.stderr
        return result

    def kill_at_random(self, feeds):
        """For each feed, a decoder that is killed soon after it first commits some of it."""
        seed = int.from_bytes(os.urandom(4))
        print(f"kill seed {seed}")
        chance = random.Random(seed)
        for feed in feeds:
            feed()
            process = self.start(until="records applied")
            time.sleep(chance.uniform(0, 0.03))
            process.kill()
            process.wait()

    def use_postgres(self, url):
        self.url = url
        self.sink = ["--postgres", url, "--table", "mirror"]

    def execute(self, statement):
        """Change the table behind the decoders' backs."""
        if self.url:
            query(self.url, statement)
        else:
            with closing(sqlite3.connect(self.database, isolation_level=None)) as database:
                database.execute(statement)

    def rows(self):
        if self.url:
            return query(self.url, "select * from mirror")
        try:
            return select_all(self.database, "mirror")
        except sqlite3.OperationalError:
            return []

    def values(self):
        return {row["id"]: row["v"] for row in self.rows()}

    def rejects(self):
        lines = (self.directory / "table.sqlite.rejects.jsonl").read_text().splitlines()
        return [json.loads(line) for line in lines]

    def close(self):
        for process in self.started:
            process.kill()
            process.wait()

    def _arguments(self):
        return ["decoder", "--config", self.config, *self.sink, *self.options]


def terminate(process):
    process.send_signal(signal.SIGTERM)
    assert process.wait(PATIENCE_SECONDS) == 0, process.log()
    assert "Traceback" not in process.log()


def consume(queue, count):
    """The next `count` bodies, each acknowledged to make room."""
    bodies = []
    while len(bodies) < count:
        messages = queue.dequeue_many(count, wait=PATIENCE_SECONDS)
        assert messages
        queue.ack_many(messages)
        bodies += [message.body for message in messages]
    return bodies
