"""Shorter ways to make boto3's calls, and to say how they should fail."""

import functools
import json
from contextlib import contextmanager

import pytest
from botocore.exceptions import ClientError

PREFIX = "AWS.SimpleQueueService."
INVALID = "InvalidParameterValue"


class SqsQueue:
    """Has every call of the boto3 client, with `QueueUrl` filled in."""

    def __init__(self, sqs, url):
        self.sqs, self.url = sqs, url
        self.name = url.rpartition("/")[2]
        self.arn = f"arn:aws:sqs:us-east-1:123456789012:{self.name}"

    def __getattr__(self, call):
        return functools.partial(getattr(self.sqs, call), QueueUrl=self.url)

    def through(self, sqs):
        return SqsQueue(sqs, self.url)

    def send(self, body="hello", group=None, **more):
        more |= {} if group is None else {"MessageGroupId": group}
        return self.send_message(MessageBody=body, **more)

    def send_all(self, bodies, **more):
        entries = [{"Id": str(n), "MessageBody": body, **more} for n, body in enumerate(bodies)]
        return self.send_message_batch(Entries=entries)

    def receive(self, count=10, **more):
        more = {"MessageSystemAttributeNames": ["All"], "MessageAttributeNames": ["All"], **more}
        return self.receive_message(MaxNumberOfMessages=count, **more).get("Messages", [])

    def delete(self, message):
        self.delete_message(ReceiptHandle=message["ReceiptHandle"])

    def hide(self, message, seconds):
        handle = message["ReceiptHandle"]
        self.change_message_visibility(ReceiptHandle=handle, VisibilityTimeout=seconds)

    def attributes(self):
        return self.get_queue_attributes(AttributeNames=["All"])["Attributes"]

    def counts(self):
        """Visible, in flight and delayed."""
        found, kinds = self.attributes(), ("", "NotVisible", "Delayed")
        return tuple(int(found[f"ApproximateNumberOfMessages{kind}"]) for kind in kinds)


def bodies(messages):
    return [message["Body"] for message in messages]


def text(value, data_type="String"):
    return {"DataType": data_type, "StringValue": value}


def redrive_to(queue, count=1):
    return json.dumps({"deadLetterTargetArn": queue.arn, "maxReceiveCount": count})


@contextmanager
def refused(code, match=None, status=400):
    with pytest.raises(ClientError, match=match) as caught:
        yield
    response = caught.value.response
    assert response["Error"]["Code"] == code
    assert response["ResponseMetadata"]["HTTPStatusCode"] == status
