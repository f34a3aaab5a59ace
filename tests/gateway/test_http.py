"""The gateway as an HTTP server: what it passes on, what it refuses, and how it stops."""

import pytest
from botocore.exceptions import ClientError

from blizzard.actors.gateway.sqs import REQUEST_BYTES_MAX
from tests.gateway.calls import JSON, fetch, list_queues, read_answer, send_raw, sqs_client

POST = ["POST / HTTP/1.1", "X-Amz-Target: AmazonSQS.ListQueues", f"Content-Type: {JSON}"]


def test_queue_urls_lead_back_the_way_the_caller_came(gateway, queue):
    urls = sqs_client(gateway.url).list_queues()["QueueUrls"]
    assert f"{gateway.url}/123456789012/{queue.name}" in urls
    proxied = list_queues(gateway.url, {"Host": "localhost:8443", "X-Forwarded-Proto": "https"})
    assert f"https://localhost:8443/123456789012/{queue.name}" in proxied.json["QueueUrls"]


@pytest.mark.parametrize("extra", [[], ["Expect: 100-continue"]])
@pytest.mark.parametrize("length", [REQUEST_BYTES_MAX + 1, "9" * 5000], ids=["by one", "absurd"])
def test_an_oversized_request_is_refused_before_its_body_is_sent(gateway, length, extra):
    answer = read_answer(send_raw(gateway.url, [*POST, f"Content-Length: {length}", *extra]))
    assert (answer.status, answer.sqs_error) == (413, "InvalidParameterValue")
    assert str(REQUEST_BYTES_MAX) in answer.json["message"]


def test_an_oversized_chunked_request_is_refused_before_it_ends(gateway):
    chunk = b"%x\r\n%s\r\n" % (REQUEST_BYTES_MAX + 1, b" " * (REQUEST_BYTES_MAX + 1))
    answer = read_answer(send_raw(gateway.url, [*POST, "Transfer-Encoding: chunked"], chunk))
    assert (answer.status, answer.sqs_error) == (413, "InvalidParameterValue")


def test_boto3_hears_why_although_it_sends_the_whole_body_first(gateway):
    with pytest.raises(ClientError, match=f"InvalidParameterValue.*over {REQUEST_BYTES_MAX} bytes"):
        sqs_client(gateway.url).list_queues(QueueNamePrefix="x" * 2 * REQUEST_BYTES_MAX)


def test_a_request_of_exactly_the_limit_is_served_in_chunks_too(gateway):
    body = b"{}".ljust(REQUEST_BYTES_MAX)
    whole = send_raw(gateway.url, [*POST, f"Content-Length: {len(body)}"], body)
    assert read_answer(whole).status == 200
    chunks = b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)
    chunked = send_raw(gateway.url, [*POST, "Transfer-Encoding: chunked"], chunks)
    assert read_answer(chunked).status == 200


@pytest.mark.parametrize(
    "head",
    [
        [*POST, "Content-Length: -1"],
        [*POST, "Content-Length: \xb2"],
        [*POST, "Content-Length: " + "0" * 5000 + "x"],
        [*POST, "Transfer-Encoding: gzip"],
        [*POST, "Host: twice"],
        ["POST / HTTP/1.1", "X-Amz-Target: \xff\xfe", "Authorization: \xff"],
        ["GET /api/message HTTP/1.1"],
        ["GET /api/peek?queue=../%0d%0a HTTP/1.1"],
        ["POST /api/redrive?queue= HTTP/1.1"],
        ["nonsense"],
    ],
)
def test_a_malformed_request_gets_a_400(gateway, head):
    assert read_answer(send_raw(gateway.url, head)).status == 400


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("GET", "/static/../keys.py"),
        ("GET", "/api/message?id=%ff%00"),
        ("PUT", "/"),
        ("GET", "/api/redrive?queue=orders"),
    ],
)
def test_anything_else_is_not_found(gateway, method, path):
    assert fetch(gateway.url, path, method).status == 404


def test_health_answers_get_and_head(gateway):
    assert fetch(gateway.url, "/healthz")[::2] == (200, "ok\n")
    assert fetch(gateway.url, "/healthz", "HEAD")[::2] == (200, "")
