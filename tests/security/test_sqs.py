"""A gateway can do for its callers what its own key allows, and no more."""

import pytest

import blizzard
from tests.gateway.calls import sqs_client
from tests.gateway.running import Gateway
from tests.sqs.queues import SqsQueue, refused


def test_a_gateway_with_a_clients_key_works_on_its_own_queues(rig, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    own, other = rig.new_queue(), rig.new_queue()
    with Gateway(rig.address, "--key-file", rig.new_key(own)) as gateway:
        sqs = sqs_client(gateway.url)
        queue = SqsQueue(sqs, sqs.create_queue(QueueName=own.name)["QueueUrl"])
        queue.send()
        queue.delete(queue.receive()[0])
        assert own.stats()["done"] == 1
        assert [url.rpartition("/")[2] for url in sqs.list_queues()["QueueUrls"]] == [own.name]
        for call in (SqsQueue(sqs, other.name).receive, queue.purge_queue):
            with refused("AccessDenied", status=403):
                call()


def test_reading_a_dead_queues_letters_needs_their_source_too(rig):
    dead = rig.new_queue()
    source = rig.new_queue(dead_queue=dead.name)
    source.enqueue(b"letter")
    source.dequeue().reject("no")
    with rig.client(rig.new_key(dead)) as client, pytest.raises(blizzard.NotAllowed):
        client.queue(dead.name).peek()
    with rig.client(rig.new_key(dead, source)) as client:
        assert client.queue(dead.name).dequeue().body == b"letter"
