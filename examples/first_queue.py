"""Starts a cluster in ./data, and sends one message through it."""

from blizzard import Client, LocalCluster

with LocalCluster("data", nodes=3) as cluster, Client(cluster.address) as client:
    orders = client.create_queue("orders", tolerate=1)
    orders.enqueue(b"order 17")
    message = orders.dequeue(wait=5)
    with message:  # acks; on an exception, nacks with the error and re-raises
        print(message.body)
