"""Who gets in: signatures as botocore makes them, passwords, host names and origins."""

import json
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from uuid import UUID

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.exceptions import ClientError

from tests.gateway.calls import KEY, LIST_QUEUES, SECRET, basic, fetch, list_queues, sqs_client
from tests.sqs.queues import SqsQueue, redrive_to, refused

PAGES = ["/", "/static/main.js", "/metrics", "/api/status"]


def signed(url, path="/", headers=LIST_QUEUES, service="sqs", token=None, body=b"{}"):
    request = AWSRequest("POST", url + path, headers, body)
    SigV4Auth(Credentials(KEY, SECRET, token), service, "eu-west-1").add_auth(request)
    return dict(request.headers)


def test_boto3_gets_in_with_a_key_in_any_region(locked_gateway, queue):
    for region in ("us-east-1", "elasticmq"):
        urls = sqs_client(locked_gateway.url, KEY, SECRET, region).list_queues()["QueueUrls"]
        assert any(url.endswith(queue.name) for url in urls)


@pytest.mark.parametrize(
    ("key", "secret", "code"),
    [
        (KEY, SECRET + "x", "SignatureDoesNotMatch"),
        ("other", SECRET, "SignatureDoesNotMatch"),
        ("stranger", SECRET, "InvalidClientTokenId"),
    ],
)
def test_boto3_is_told_what_is_wrong_with_its_key(locked_gateway, key, secret, code):
    with pytest.raises(ClientError) as caught:
        sqs_client(locked_gateway.url, key, secret).list_queues()
    assert caught.value.response["Error"]["Code"] == code
    assert caught.value.response["ResponseMetadata"]["HTTPStatusCode"] == 403


def test_a_signature_may_cover_a_path_a_query_a_token_and_odd_spacing(locked_gateway):
    path, extra = "/123456789012/orders?b=2&a-b=&a=1%202", {"X-Note": "two   spaces"}
    headers = signed(locked_gateway.url, path, LIST_QUEUES | extra, token="session")
    assert fetch(locked_gateway.url, path, "POST", headers, b"{}").status == 200


@pytest.mark.parametrize("path", ["/a%20b/%C3%A9", "/team:a@b/", "//a/./b/../c/", "/~a+b"])
def test_a_signature_verifies_over_a_path_that_needs_encoding(locked_gateway, path):
    url = locked_gateway.url
    assert fetch(url, path, "POST", signed(url, path), b"{}").status == 200
    assert fetch(url, path + "x", "POST", signed(url, path), b"{}").status == 403


def test_a_limited_key_has_only_its_queues(locked_gateway, queue):
    sqs = sqs_client(locked_gateway.url, "limited", SECRET)
    mine = SqsQueue(sqs, sqs.create_queue(QueueName=f"mine-{queue.name}")["QueueUrl"])
    mine.send()
    mine.delete(mine.receive()[0])
    listed = sqs.list_queues(MaxResults=1000)["QueueUrls"]
    assert mine.url in listed and all("/mine-" in url for url in listed)
    other = SqsQueue(sqs, queue.name)
    for call in (
        other.send,
        other.receive,
        other.purge_queue,
        lambda: other.delete({"ReceiptHandle": "r"}),
        lambda: sqs.create_queue(QueueName="exactly"),
        lambda: mine.set_queue_attributes(Attributes={"RedrivePolicy": redrive_to(other)}),
        lambda: sqs.start_message_move_task(SourceArn=mine.arn, DestinationArn=other.arn),
        mine.list_dead_letter_source_queues,
    ):
        with refused("AccessDenied", "access key", 403):
            call()
    assert fetch(locked_gateway.url, "/api/status", headers=basic("limited", SECRET)).status == 401


def test_every_reply_has_a_request_id_and_the_date(gateway, locked_gateway):
    answers = [list_queues(url) for url in (gateway.url, gateway.url, locked_gateway.url)]
    assert [each.status for each in answers] == [200, 200, 403]
    assert len({UUID(each.headers["x-amzn-RequestId"]) for each in answers}) == 3
    for each in answers:
        assert abs(parsedate_to_datetime(each.headers["Date"]) - datetime.now(UTC)).seconds < 600


@pytest.mark.parametrize(
    ("path", "changes", "body"),
    [
        ("/", {}, b"{ }"),
        ("/?a=1", {}, b"{}"),
        ("/elsewhere", {}, b"{}"),
        ("/", {"X-Amz-Target": "AmazonSQS.PurgeQueue"}, b"{}"),
        ("/", {"Host": "127.0.0.1:1"}, b"{}"),
    ],
)
def test_a_request_changed_after_signing_is_refused(locked_gateway, path, changes, body):
    answer = fetch(locked_gateway.url, path, "POST", signed(locked_gateway.url) | changes, body)
    assert (answer.status, answer.sqs_error) == (403, "SignatureDoesNotMatch")


@pytest.mark.parametrize(("minutes", "status"), [(-16, 403), (-14, 200), (14, 200), (16, 403)])
def test_a_signature_is_good_for_a_quarter_of_an_hour(locked_gateway, monkeypatch, minutes, status):
    then = datetime.now(UTC) + timedelta(minutes=minutes)
    monkeypatch.setattr("botocore.auth.get_current_datetime", lambda: then)
    answer = list_queues(locked_gateway.url, signed(locked_gateway.url))
    assert answer.status == status
    assert ("set the clocks" in answer.text) == (status == 403)


def test_a_missing_or_partial_signature_is_refused(locked_gateway):
    url = locked_gateway.url
    assert list_queues(url).sqs_error == "MissingAuthenticationToken"
    for headers in (
        signed(url, headers={}),  # The target is added after signing.
        signed(url, service="s3"),
        signed(url) | {"X-Amz-Date": "20251399T000000Z"},
        signed(url) | {"X-Amz-Date": "20200101T000000Z"},
        basic(KEY, SECRET),
    ):
        assert list_queues(url, headers).sqs_error == "IncompleteSignature"


@pytest.mark.parametrize("path", PAGES)
def test_with_keys_each_page_needs_a_password(locked_gateway, path):
    assert fetch(locked_gateway.url, path, headers=basic(KEY, SECRET)).status == 200
    wrong = [basic(KEY, ""), basic("other", SECRET), basic("", ""), basic(KEY, "\xe9")]
    for headers in [{}, *wrong, {"Authorization": "Basic \xff"}, {"Authorization": "Basic a"}]:
        answer = fetch(locked_gateway.url, path, headers=headers)
        assert (answer.status, answer.headers["WWW-Authenticate"][:5]) == (401, "Basic")


def test_with_keys_a_redrive_needs_a_password_and_health_does_not(locked_gateway, queue):
    assert fetch(locked_gateway.url, f"/api/redrive?queue={queue.name}", "POST").status == 401
    assert fetch(locked_gateway.url, "/healthz").status == 200


def test_without_keys_only_addresses_and_localhost_are_answered_to(gateway, locked_gateway):
    for host in ("localhost:9324", "LOCALHOST.", "[::1]:9324", "10.1.2.3"):
        assert list_queues(gateway.url, {"Host": host}).status == 200
    for host in ("rebound.example:9324", "127.0.0.1.example", "localhost.example"):
        answers = [fetch(gateway.url, path, headers={"Host": host}) for path in PAGES]
        for answer in [*answers, list_queues(gateway.url, {"Host": host})]:
            assert answer.status == 403
            assert "--allow-host" in answer.text
    named = {"Host": "queues.example", **basic(KEY, SECRET)}
    assert fetch(locked_gateway.url, headers=named).status == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
    ids=json.dumps,
)
def test_another_sites_page_is_refused_even_with_a_password(
    gateway, locked_gateway, queue, headers
):
    assert list_queues(gateway.url, headers).sqs_error == "AccessDenied"
    url, path, password = locked_gateway.url, f"/api/redrive?queue={queue.name}", basic(KEY, SECRET)
    assert fetch(url, path, "POST", password | headers).status == 403
    assert fetch(url, path, "POST", password | {"Origin": url}).status == 200
