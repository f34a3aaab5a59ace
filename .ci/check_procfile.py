"""Runs `honcho start` on ports of its own, and follows one change record through every actor."""

import contextlib
import http.client
import json
import os
import socket
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

RECORD = {
    "eventID": "1",
    "eventName": "INSERT",
    "dynamodb": {
        "ApproximateCreationDateTime": 1_700_000_000,
        "SequenceNumber": "100",
        "Keys": {"id": {"S": "order-17"}},
        "NewImage": {"id": {"S": "order-17"}, "state": {"S": "paid"}},
    },
}


def read_rows(database: Path) -> list[tuple[str, str]]:
    try:
        with contextlib.closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as db:
            return db.execute("select id, state from changes").fetchall()
    except sqlite3.OperationalError:
        return []  # The decoder has not made the table yet.


def read_metrics(address: str) -> str:
    try:
        with contextlib.closing(http.client.HTTPConnection(address, timeout=10)) as connection:
            connection.request("GET", "/metrics")
            return connection.getresponse().read().decode()
    except ConnectionRefusedError:
        return ""  # The gateway is still starting.


def check(data: Path) -> None:
    anywhere = ("127.0.0.1", 0)
    with socket.create_server(anywhere) as one, socket.create_server(anywhere) as other:
        master, gateway = (f"127.0.0.1:{each.getsockname()[1]}" for each in (one, other))
    os.environ.update(
        BLIZZARD_MASTER=f"tcp://{master}", BLIZZARD_GATEWAY=gateway, BLIZZARD_DATA=str(data)
    )
    honcho = subprocess.Popen([".venv/bin/honcho", "start"])
    try:
        # Three copies, so the enqueue succeeds only if every node is up.
        subprocess.run(
            ["bin/blizzard", "queue", "create", "changes", "--tolerate", "2"], check=True
        )
        enqueue = ["bin/blizzard", "enqueue", "changes", "--format", "dynamodb"]
        subprocess.run(enqueue, input=json.dumps(RECORD), text=True, check=True)
        deadline = time.monotonic() + 60
        while read_rows(data / "changes.db") != [("order-17", "paid")]:
            if honcho.poll() is not None or time.monotonic() > deadline:
                sys.exit("the record did not reach the decoder's table")
            time.sleep(0.1)
        print("the record reached the decoder's table")
        while 'blizzard_queue_enqueued_total{queue="changes"} 1.0' not in read_metrics(gateway):
            if honcho.poll() is not None or time.monotonic() > deadline:
                sys.exit("the gateway's metrics did not count the record")
            time.sleep(0.1)
        print("the gateway's metrics counted it")
    finally:
        honcho.terminate()
        honcho.wait()


if __name__ == "__main__":
    check(Path(sys.argv[1]).absolute())
