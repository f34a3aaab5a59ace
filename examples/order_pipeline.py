"""Orders are charged, then shipped, by several workers: each customer's in the order placed."""

import json
import multiprocessing
import tempfile

from blizzard import Client, Item, LocalCluster

CUSTOMERS = ["north", "south", "west"]
# For each queue of work: what is done to an order there, and where it goes next.
STAGES = {"to-charge": ("charged", "to-ship"), "to-ship": ("shipped", "results")}


def create_queues(client: Client) -> None:
    for name in [*STAGES, "results"]:
        client.create_queue(name)


def place_order(client: Client, customer: str, number: int) -> None:
    """The key keeps a customer's orders in line. The dedup id makes a double click harmless."""
    order = json.dumps({"customer": customer, "number": number, "steps": []})
    client.queue("to-charge").enqueue(order, key=customer, dedup_id=f"{customer}/{number}")


def work(address: str) -> None:
    """Safe to kill at any moment: an order leaves one queue and joins the next in one step."""
    with Client(address) as client:
        while True:
            # Shipping comes first, so that orders under way finish before new ones start.
            if message := client.dequeue(["to-ship", "to-charge"], wait=10):
                with message:
                    step, destination = STAGES[message.queue]
                    order = json.loads(message.body)
                    order["steps"].append(step)
                    onward = Item(
                        json.dumps(order),
                        key=order["customer"],
                        dedup_id=f"{order['customer']}/{order['number']}",
                    )
                    message.ack(then=[(destination, onward)])


def order_status(client: Client, customer: str, number: int) -> str:
    for stage in STAGES:
        state = client.queue(stage).track(dedup_id=f"{customer}/{number}").state
        if state != "done":
            return f"{state} in {stage}"
    return "shipped"


def main(address: str) -> None:
    with Client(address) as client:
        create_queues(client)
        for number in (1, 2, 3, 3):
            for customer in CUSTOMERS:
                place_order(client, customer, number)
        print("north/3 is", order_status(client, "north", 3))

        spawn = multiprocessing.get_context("spawn")
        workers = [spawn.Process(target=work, args=[address], daemon=True) for _ in range(2)]
        for worker in workers:
            worker.start()
        for stage in STAGES:
            client.queue(stage).join()
        for worker in workers:
            worker.terminate()

        for message in client.queue("results").consume(idle=0):
            with message:
                order = json.loads(message.body)
                print(f"{order['customer']}/{order['number']}:", ", ".join(order["steps"]))
        print("north/3 is", order_status(client, "north", 3))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, LocalCluster(directory) as cluster:
        main(cluster.address)
