"""Creating, listing, changing, tagging and deleting queues."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from blizzard.actors.gateway.sqs.operations import OPERATIONS
from tests.harness.processes import wait_until
from tests.sqs.queues import INVALID, PREFIX, SqsQueue, bodies, refused

RANGES = {
    "DelaySeconds": (0, 900),
    "MaximumMessageSize": (1024, 1_048_576),
    "MessageRetentionPeriod": (60, 1_209_600),
    "ReceiveMessageWaitTimeSeconds": (0, 20),
    "VisibilityTimeout": (0, 43_200),
}


def test_every_operation_of_the_sdk_is_answered(sqs):
    assert set(OPERATIONS) == set(sqs.meta.service_model.operation_names)


def test_a_new_queue_has_amazons_url_arn_and_defaults(sqs, gateway, standard):
    assert standard.url == f"{gateway.url}/123456789012/{standard.name}"
    assert sqs.get_queue_url(QueueName=standard.name)["QueueUrl"] == standard.url
    attributes = standard.attributes()
    for name in ("CreatedTimestamp", "LastModifiedTimestamp"):
        assert int(attributes.pop(name)) == pytest.approx(time.time(), abs=600)
    assert attributes == {
        "QueueArn": standard.arn,
        "ApproximateNumberOfMessages": "0",
        "ApproximateNumberOfMessagesNotVisible": "0",
        "ApproximateNumberOfMessagesDelayed": "0",
        "DelaySeconds": "0",
        "MaximumMessageSize": "1048576",
        "MessageRetentionPeriod": "345600",
        "ReceiveMessageWaitTimeSeconds": "0",
        "VisibilityTimeout": "30",
        "SqsManagedSseEnabled": "false",
    }


def test_a_queue_is_found_by_the_last_segment_of_any_url(sqs, standard):
    SqsQueue(sqs, f"http://127.0.0.1:1/000000000000/{standard.name}").send("found")
    assert bodies(standard.receive()) == ["found"]


def test_only_the_attributes_asked_for_are_given(standard):
    answer = standard.get_queue_attributes(AttributeNames=["DelaySeconds", "RedrivePolicy"])
    assert answer["Attributes"] == {"DelaySeconds": "0"}
    assert "Attributes" not in standard.get_queue_attributes()
    with refused("InvalidAttributeName"):
        standard.get_queue_attributes(AttributeNames=["Colour"])


def test_creating_again_needs_the_same_attributes(sqs, make):
    queue = make(VisibilityTimeout=5, MessageRetentionPeriod=100)
    for same in ({}, {"VisibilityTimeout": "05"}, {"DelaySeconds": "0"}):
        assert sqs.create_queue(QueueName=queue.name, Attributes=same)["QueueUrl"] == queue.url
    for name in ("VisibilityTimeout", "MessageRetentionPeriod", "DelaySeconds"):
        with pytest.raises(sqs.exceptions.QueueNameExists, match="QueueAlreadyExists"):
            sqs.create_queue(QueueName=queue.name, Attributes={name: "600"})
    assert queue.attributes()["VisibilityTimeout"] == "5"


def test_names_have_up_to_80_characters_and_case_matters(sqs, queue_name):
    name, fifo = queue_name.ljust(80, "_"), {"FifoQueue": "true"}
    sqs.create_queue(QueueName=name)
    sqs.create_queue(QueueName=name[:75] + ".fifo", Attributes=fifo)
    with refused(PREFIX + "NonExistentQueue"):
        sqs.get_queue_url(QueueName=name.upper())
    for bad in (name + "x", "", "a.b", "a b", "é", "a\n", "unmarked.fifo"):
        with refused(INVALID):
            sqs.create_queue(QueueName=bad)
    for bad in ("no-suffix", ".fifo", name[:76] + ".fifo"):
        with refused(INVALID):
            sqs.create_queue(QueueName=bad, Attributes=fifo)


@pytest.mark.parametrize("name", RANGES)
def test_each_attribute_keeps_to_its_range(standard, name):
    lowest, highest = RANGES[name]
    for value in (lowest, highest):
        standard.set_queue_attributes(Attributes={name: str(value)})
        assert standard.attributes()[name] == str(value)
    for value in (lowest - 1, highest + 1, "", "1.5", "many"):
        with refused("InvalidAttributeValue", name):
            standard.set_queue_attributes(Attributes={name: str(value)})


@pytest.mark.parametrize("name", ["Colour", "QueueArn", "ContentBasedDeduplication"])
def test_an_attribute_that_cannot_be_set_changes_nothing(standard, name):
    with refused("InvalidAttributeName", name):
        standard.set_queue_attributes(Attributes={"DelaySeconds": "1", name: "true"})
    assert standard.attributes()["DelaySeconds"] == "0"


def test_a_policy_is_kept_until_it_is_emptied(make, sqs):
    policy = {"Statement": [{"Sid": "Deny", "Effect": "Allow", "Action": "sqs:SendMessage"}]}
    queue = make(Policy=json.dumps(policy))
    assert queue.attributes()["Policy"] == json.dumps(policy)
    sqs.create_queue(QueueName=queue.name, Attributes={"Policy": json.dumps(policy, indent=1)})
    with refused("QueueAlreadyExists"):
        sqs.create_queue(QueueName=queue.name, Attributes={"Policy": "{}"})
    for bad in ("[]", "{", "[" * 20_000, json.dumps({"Id": "x" * 40_000})):
        with refused("InvalidAttributeValue", "Policy"):
            queue.set_queue_attributes(Attributes={"Policy": bad})
    queue.set_queue_attributes(Attributes={"Policy": ""})
    assert "Policy" not in queue.attributes()


def test_a_reuse_period_without_a_key_asks_for_nothing(make):
    assert "KmsDataKeyReusePeriodSeconds" not in make(KmsDataKeyReusePeriodSeconds=600).attributes()


def test_tagging_with_nothing_is_refused(standard):
    with refused("MissingParameter", "Tags"):
        standard.tag_queue(Tags={})
    with refused(INVALID, "TagKeys"):
        standard.untag_queue(TagKeys=[])


def test_what_would_not_be_enforced_is_refused_by_name(make):
    queue = make(SqsManagedSseEnabled="false", Policy="")
    unsupported = PREFIX + "UnsupportedOperation"
    for name, value in [
        ("Policy", '{"Statement": [{"Effect": "Allow"}, {"Effect": "Deny"}]}'),
        ("Policy", '{"Statement": {"Effect": "D\\u0065ny"}}'),
        ("KmsMasterKeyId", "alias/aws/sqs"),
        ("SqsManagedSseEnabled", "true"),
    ]:
        with refused(unsupported, name):
            make(**{name: value})
    with refused(unsupported, "enforce AddPermission"):
        queue.add_permission(Label="a", AWSAccountIds=["1"], Actions=["SendMessage"])
    with refused(unsupported, "enforce RemovePermission"):
        queue.remove_permission(Label="a")


def test_a_change_through_one_gateway_reaches_another(standard, other_sqs):
    other = standard.through(other_sqs)
    other.send()
    standard.set_queue_attributes(Attributes={"DelaySeconds": "900"})
    assert other.attributes()["DelaySeconds"] == "900"
    wait_until(lambda: other.send() and other.counts()[2])


def test_listing_pages_only_when_asked_to(sqs, queue_name):
    urls = [sqs.create_queue(QueueName=f"{queue_name}-{n}")["QueueUrl"] for n in range(5)]
    whole = sqs.list_queues(QueueNamePrefix=queue_name)
    assert (whole["QueueUrls"], whole.get("NextToken")) == (urls, None)
    pages = sqs.get_paginator("list_queues").paginate(
        QueueNamePrefix=queue_name, PaginationConfig={"PageSize": 2}
    )
    assert [page["QueueUrls"] for page in pages] == [urls[:2], urls[2:4], urls[4:]]
    assert set(urls) <= set(sqs.list_queues(QueueNamePrefix="")["QueueUrls"])
    assert "QueueUrls" not in sqs.list_queues(QueueNamePrefix=queue_name + "x")
    for bad in ({"MaxResults": 0}, {"MaxResults": 1001}, {"NextToken": "made up"}):
        with refused(INVALID):
            sqs.list_queues(**bad)


def test_purge_removes_messages_in_flight_too(standard):
    standard.send_all("ab")
    standard.send(DelaySeconds=900)
    standard.receive(1)
    assert standard.counts() == (1, 1, 1)
    standard.purge_queue()
    assert standard.counts() == (0, 0, 0)


def test_a_deleted_queue_is_gone_and_its_name_starts_afresh(sqs, make):
    queue = make(VisibilityTimeout=5)
    queue.send("old")
    [old] = queue.receive()
    queue.delete_queue()
    for call in (queue.send, queue.receive, queue.attributes, queue.delete_queue):
        with pytest.raises(sqs.exceptions.QueueDoesNotExist, match="NonExistentQueue"):
            call()
    sqs.create_queue(QueueName=queue.name)
    queue.send("new")
    queue.delete(old)
    assert bodies(queue.receive()) == ["new"]
    assert queue.attributes()["VisibilityTimeout"] == "30"


def test_tags_are_added_replaced_and_removed(sqs, queue_name):
    url = sqs.create_queue(QueueName=queue_name, tags={"a": "1", "b": "2"})["QueueUrl"]
    queue = SqsQueue(sqs, url)
    queue.tag_queue(Tags={"b": "", "ç": "3"})
    queue.untag_queue(TagKeys=["a", "never there"])
    assert queue.list_queue_tags()["Tags"] == {"b": "", "ç": "3"}
    queue.untag_queue(TagKeys=["b", "ç"])
    assert "Tags" not in queue.list_queue_tags()


def test_tags_keep_to_their_limits(standard):
    for bad in ({"": "v"}, {"k" * 129: "v"}, {"k": "v" * 257}, {"aws:k": "v"}):
        with refused(INVALID):
            standard.tag_queue(Tags=bad)
    standard.tag_queue(Tags={str(n).ljust(128, "😀"): "😀" * 256 for n in range(50)})
    with refused(INVALID, "51 tags"):
        standard.tag_queue(Tags={"one": "more"})


def test_gateways_that_tag_at_once_lose_no_tag(standard, other_sqs):
    queues = standard, standard.through(other_sqs)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: queues[n % 2].tag_queue(Tags={str(n): "v"}), range(24)))
    assert len(standard.list_queue_tags()["Tags"]) == 24
