"""Each order is published once, for three services. A fourth joins later, and replays the past."""

import json
import time

from blizzard import Client, LocalCluster, Topic

WEEK = 7 * 86400
SERVICES = {"billing": None, "shipping": {"goods": ["parcel"]}, "analytics": None}


def place_order(orders: Topic, number: int, total: int, goods: str) -> None:
    event = json.dumps({"number": number, "total": total})
    # With the dedup id, a checkout that is unsure of the outcome can publish again.
    orders.publish(event, headers={"goods": goods}, dedup_id=f"order-{number}")


def serve(client: Client, service: str) -> None:
    numbers = []
    for message in client.queue(service).consume(idle=0):
        with message:
            numbers.append(json.loads(message.body)["number"])
    print(service, "gets orders", numbers)


def main(address: str) -> None:
    with Client(address) as client:
        orders = client.create_topic("orders", retention=WEEK)
        for service, policy in SERVICES.items():
            orders.subscribe(client.create_queue(service), where=policy)

        place_order(orders, 1, 30, "parcel")
        place_order(orders, 2, 900, "download")
        place_order(orders, 3, 450, "parcel")
        for service in SERVICES:
            serve(client, service)

        # The others have finished with the first three, and the topic still has them.
        large = {"total": [{"numeric": [">=", 100]}]}
        fraud = client.create_queue("fraud")
        orders.subscribe(fraud, where=large, scope="body", since=time.time() - WEEK)

        place_order(orders, 4, 15, "parcel")
        place_order(orders, 5, 120, "download")
        for service in ("fraud", *SERVICES):
            serve(client, service)
        print(orders.stats()["retained"], "orders are retained for the next new service")


if __name__ == "__main__":
    with LocalCluster() as cluster:
        main(cluster.address)
