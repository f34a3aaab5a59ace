"""Ways to call a gateway: plain HTTP, a raw socket and boto3."""

import base64
import http.client
import json
import socket
from contextlib import closing
from typing import NamedTuple
from urllib.parse import urlsplit

import boto3
from botocore.config import Config

from tests.harness.processes import PATIENCE_SECONDS

KEY, SECRET = "worker-1", "c2VjcmV0:with/odd+signs="
JSON = "application/x-amz-json-1.0"
LIST_QUEUES = {"X-Amz-Target": "AmazonSQS.ListQueues", "Content-Type": JSON}


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self):
        return json.loads(self.text)

    @property
    def sqs_error(self):
        return self.json["__type"].removeprefix("com.amazonaws.sqs#")


def fetch(url, path="/", method="GET", headers=None, body=None):
    with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=PATIENCE_SECONDS)) as to:
        to.request(method, path, body, headers or {})
        return _answer(to.getresponse())


def list_queues(url, headers=None):
    return fetch(url, "/", "POST", LIST_QUEUES | (headers or {}), b"{}")


def query(url, form):
    return fetch(url, "/", "POST", {"Content-Type": "application/x-www-form-urlencoded"}, form)


def basic(user, password):
    return {"Authorization": "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()}


def send_raw(url, head, body=b""):
    """Send a request's lines and as much of its body as is given, and return the socket."""
    address = urlsplit(url)
    connection = socket.create_connection((address.hostname, address.port), PATIENCE_SECONDS)
    lines = [*head, f"Host: {address.netloc}", "", ""]
    connection.sendall("\r\n".join(lines).encode("latin-1") + body)
    return connection


def read_answer(connection):
    with connection, http.client.HTTPResponse(connection) as response:
        response.begin()
        return _answer(response)


def sqs_client(url, *arguments, **more):
    return aws_client("sqs", url, *arguments, **more)


def aws_client(service, url, key="any", secret="any", region="us-east-1", verify=None):
    return boto3.client(
        service,
        endpoint_url=url,
        aws_access_key_id=key,
        aws_secret_access_key=secret,
        region_name=region,
        verify=verify,
        config=Config(retries={"total_max_attempts": 1}, proxies={}),
    )


def _answer(response):
    return Answer(response.status, response.headers, response.read().decode())
