"""Shorter ways to make boto3's calls of SNS."""

import functools
import json

INVALID = "InvalidParameter"
ARN_PREFIX = "arn:aws:sns:us-east-1:123456789012:"


class SnsTopic:
    """Has every call of the boto3 client, with `TopicArn` filled in."""

    def __init__(self, sns, arn):
        self.sns, self.arn = sns, arn
        self.name = arn.rpartition(":")[2]

    def __getattr__(self, call):
        return functools.partial(getattr(self.sns, call), TopicArn=self.arn)

    def send(self, message="hello", group=None, **more):
        more |= {} if group is None else {"MessageGroupId": group}
        return self.publish(Message=message, **more)

    def send_all(self, messages, **more):
        entries = [{"Id": str(n), "Message": each, **more} for n, each in enumerate(messages)]
        return self.publish_batch(PublishBatchRequestEntries=entries)

    def add(self, queue, raw=True, **attributes):
        attributes |= {"RawMessageDelivery": "true"} if raw else {}
        texts = {name: as_text(value) for name, value in attributes.items()}
        answer = self.subscribe(Protocol="sqs", Endpoint=queue.arn, Attributes=texts)
        return Subscription(self.sns, answer["SubscriptionArn"])

    def attributes(self):
        return self.get_topic_attributes()["Attributes"]

    def set(self, name, value):
        self.set_topic_attributes(AttributeName=name, AttributeValue=as_text(value))


class Subscription:
    def __init__(self, sns, arn):
        self.sns, self.arn = sns, arn

    def attributes(self):
        return self.sns.get_subscription_attributes(SubscriptionArn=self.arn)["Attributes"]

    def set(self, name, value=None):
        given = {} if value is None else {"AttributeValue": as_text(value)}
        self.sns.set_subscription_attributes(SubscriptionArn=self.arn, AttributeName=name, **given)

    def end(self):
        self.sns.unsubscribe(SubscriptionArn=self.arn)


def as_text(value):
    return value if isinstance(value, str) else json.dumps(value)


def envelopes(messages):
    return [json.loads(message["Body"]) for message in messages]
