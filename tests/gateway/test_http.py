"""The gateway as an HTTP server: what it passes on, what it refuses, and how it stops."""

import json

import pytest
from botocore.exceptions import ClientError

from blizzard.wire.sqs.limits import REQUEST_BYTES_MAX
from tests.gateway.calls import JSON, fetch, list_queues, read_answer, send_raw, sqs_client
from tests.gateway.running import Gateway
from tests.harness.processes import wait_until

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


def test_an_old_sdk_that_posts_to_the_queues_url_is_told_to_upgrade(gateway):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    answer = fetch(gateway.url, "/123456789012/orders", "POST", form, b"Action=ReceiveMessage")
    assert answer.status == 400
    assert "upgrade" in answer.text.lower()


def start_long_poll(gateway, queue):
    url = f"{gateway.url}/123456789012/{queue.name}"
    body = json.dumps({"QueueUrl": url, "WaitTimeSeconds": 20}).encode()
    head = [line.replace("ListQueues", "ReceiveMessage") for line in POST]
    connection = send_raw(gateway.url, [*head, f"Content-Length: {len(body)}"], body)
    wait_until(lambda: queue.stats()["waiting_consumers"])
    return connection


def test_a_long_poll_ends_when_its_caller_hangs_up(gateway, queue):
    start_long_poll(gateway, queue).close()
    # Less than the poll's own wait, which would end it anyway.
    wait_until(lambda: not queue.stats()["waiting_consumers"], timeout=15)


def test_sigterm_answers_a_long_poll_with_no_messages(shared_cluster, queue):
    with Gateway(shared_cluster.address) as stopping:
        poll = start_long_poll(stopping, queue)
        assert stopping.stop() == 0
    answer = read_answer(poll)
    assert (answer.status, answer.json) == (200, {})


@pytest.mark.parametrize(
    "name", ["api.js", "base.css", "chart.js", "dom.js", "format.js", "history.js", "verdict.js"]
)
def test_the_address_of_a_file_that_has_moved_leads_to_it(gateway, name):
    moved = fetch(gateway.url, f"/static/{name}")
    assert moved.status == 301
    assert fetch(gateway.url, f"/static/{moved.headers['Location']}").status == 200
