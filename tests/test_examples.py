"""The programs in `examples/`, and the order pipeline while its processes are being killed."""

import json
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from examples import order_pipeline
from tests.harness.processes import ENVIRONMENT, PATIENCE_SECONDS, ROOT, drain, wait_until

CUSTOMERS = [f"customer-{number}" for number in range(8)]


def run_example(name, directory):
    result = subprocess.run(
        [sys.executable, ROOT / "examples" / name],
        capture_output=True,
        text=True,
        cwd=directory,
        env=ENVIRONMENT,
        timeout=PATIENCE_SECONDS,
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.splitlines()


def test_the_order_pipeline(tmp_path):
    before, *results, after = run_example("order_pipeline.py", tmp_path)
    assert (before, after) == ("north/3 is ready in to-charge", "north/3 is shipped")
    assert sorted(results, key=lambda line: line.partition("/")[0]) == [
        f"{customer}/{number}: charged, shipped"
        for customer in order_pipeline.CUSTOMERS
        for number in (1, 2, 3)
    ]


def test_the_support_desk(tmp_path):
    assert run_example("support_desk.py", tmp_path) == [
        "claimed for bob: The site is down (attempt 1)",
        "claimed for ada: Where is my invoice? (attempt 1)",
        "the invoice ticket is leased",
        "claimed for ada: Where is my invoice? (attempt 2)",
        "too late: Let me look",
        "the invoice ticket is done",
        "claimed for spam: Offer 1 (attempt 1)",
        "claimed for ada: How do I pay? (attempt 1)",
        "reply: The site is down -> It is back",
        "reply: Where is my invoice? -> Sent again",
        "reply: Offer 1 -> No, thank you",
        "reply: How do I pay? -> By card",
    ]


def test_the_fan_out(tmp_path):
    assert run_example("fan_out.py", tmp_path) == [
        "a worker crashes while it holds part 35000",
        "20 parts found 9592 primes below 100000",
    ]


def test_the_order_events(tmp_path):
    assert run_example("order_events.py", tmp_path) == [
        "billing gets orders [1, 2, 3]",
        "shipping gets orders [1, 3]",
        "analytics gets orders [1, 2, 3]",
        "fraud gets orders [2, 3, 5]",
        "billing gets orders [4, 5]",
        "shipping gets orders [4]",
        "analytics gets orders [4, 5]",
        "5 orders are retained for the next new service",
    ]


@pytest.fixture
def start_worker(cluster):
    started = []

    def start():
        program = f"from examples.order_pipeline import work; work({cluster.address!r})"
        started.append(subprocess.Popen([sys.executable, "-c", program], env=ENVIRONMENT))
        return started[-1]

    yield start
    for worker in started:
        worker.kill()
        worker.wait()


def place_orders(client, stop):
    """Keeps the workers busy until `stop`. Returns how many orders each customer placed."""
    placed = 0
    while not stop.is_set():
        # A longer backlog would only take longer to finish.
        if client.queue("to-charge").stats()["ready"] > 4 * len(CUSTOMERS):
            stop.wait(0.02)
            continue
        placed += 1
        for customer in CUSTOMERS:
            order_pipeline.place_order(client, customer, placed)
    return placed


def test_orders_come_out_once_and_in_order_whatever_is_killed(cluster, client, start_worker):
    seed = random.randrange(2**32)
    print("seed", seed)
    chance, processes, stop = random.Random(seed), cluster._processes, threading.Event()
    order_pipeline.create_queues(client)
    results = client.queue("results")
    # Or the dedup ids would hide a step that was committed twice.
    for queue in (client.queue("to-ship"), results):
        queue.configure(dedup_window=0)
    workers = [start_worker() for _ in range(3)]
    victims = ["master", chance.choice(processes.names[1:]), *range(len(workers))]
    chance.shuffle(victims)

    def wait_for_results(count):
        goal = results.stats()["enqueued"] + count
        wait_until(lambda: results.stats()["enqueued"] >= goal or placing.done())

    with ThreadPoolExecutor(1) as pool:
        placing = pool.submit(place_orders, client, stop)
        try:
            for victim in victims:
                wait_for_results(chance.randint(5, 20))
                if isinstance(victim, int):
                    workers[victim].kill()
                    workers[victim] = start_worker()
                else:
                    processes.kill(victim)
                    processes.start(victim)
        finally:
            stop.set()
    for stage in order_pipeline.STAGES:
        assert client.queue(stage).join(PATIENCE_SECONDS)

    orders = [json.loads(body) for body in drain(results)]
    assert sorted(orders, key=lambda order: order["customer"]) == [
        {"customer": customer, "number": number, "steps": ["charged", "shipped"]}
        for customer in CUSTOMERS
        for number in range(1, placing.result() + 1)
    ]
