import uuid

import pytest

from tests.gateway.calls import aws_client
from tests.gateway.conftest import keys_file, locked_gateway  # noqa: F401
from tests.gateway.running import gateway  # noqa: F401
from tests.sns.topics import SnsTopic
from tests.sqs.conftest import fifo, make, no_instance_metadata, sqs, standard  # noqa: F401


@pytest.fixture(scope="package")
def sns(gateway):  # noqa: F811
    return aws_client("sns", gateway.url)


@pytest.fixture
def make_topic(sns):
    def make_topic(fifo=False, **attributes):  # noqa: F811
        name = uuid.uuid4().hex + (".fifo" if fifo else "")
        attributes |= {"FifoTopic": "true"} if fifo else {}
        return SnsTopic(sns, sns.create_topic(Name=name, Attributes=attributes)["TopicArn"])

    return make_topic


@pytest.fixture
def topic(make_topic):
    return make_topic()


@pytest.fixture
def fifo_topic(make_topic):
    return make_topic(fifo=True, ContentBasedDeduplication="true")
