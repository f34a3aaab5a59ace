import uuid

import pytest

from tests.gateway.calls import sqs_client
from tests.gateway.running import Gateway, gateway  # noqa: F401
from tests.sqs.queues import SqsQueue


@pytest.fixture(scope="package", autouse=True)
def no_instance_metadata():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield


@pytest.fixture(scope="package")
def sqs(gateway):  # noqa: F811
    return sqs_client(gateway.url)


@pytest.fixture(scope="package")
def other_sqs(shared_cluster):
    """A client of a second gateway, in front of the same cluster."""
    with Gateway(shared_cluster.address) as other:
        yield sqs_client(other.url)


@pytest.fixture
def make(sqs):
    """Makes a queue with the given attributes."""

    def make(fifo=False, **attributes):
        name = uuid.uuid4().hex + (".fifo" if fifo else "")
        attributes |= {"FifoQueue": "true"} if fifo else {}
        texts = {key: str(value) for key, value in attributes.items()}
        return SqsQueue(sqs, sqs.create_queue(QueueName=name, Attributes=texts)["QueueUrl"])

    return make


@pytest.fixture
def standard(make):
    return make()


@pytest.fixture
def fifo(make):
    return make(fifo=True, ContentBasedDeduplication="true")
