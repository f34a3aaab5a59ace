"""An SQS call as the operations see it, and the forms of its reply."""

from typing import NamedTuple

import msgspec

from blizzard.actors.gateway.access.grants import EVERYTHING, Grants
from blizzard.actors.gateway.action_log import Author
from blizzard.actors.gateway.flags import Flags
from blizzard.actors.gateway.http.exchange import HttpReply
from blizzard.wire.sqs.errors import legacy_code

CONTENT_TYPE = "application/x-amz-json-1.0"
TARGET_PREFIX = "AmazonSQS."


class SqsCall(NamedTuple):
    target: str
    """The X-Amz-Target header."""
    content_type: str
    body: bytes
    endpoint: str
    """How the client reached the gateway, like http://host:port."""
    region: str
    access_key: str
    invocation_id: str
    """The same in each of an SDK's retries of one call, or empty."""
    grants: Grants = EVERYTHING
    flags: Flags = Flags()
    author: Author = Author()

    @property
    def operation(self) -> str:
        return self.target.removeprefix(TARGET_PREFIX)


def result_reply(result: object) -> HttpReply:
    return HttpReply(200, {"Content-Type": CONTENT_TYPE}, msgspec.json.encode(result))


def error_reply(status: int, code: str, text: str) -> HttpReply:
    fault = "Sender" if status < 500 else "Receiver"
    headers = {"Content-Type": CONTENT_TYPE, "x-amzn-query-error": f"{legacy_code(code)};{fault}"}
    message = text.encode(errors="backslashreplace").decode()
    body = msgspec.json.encode({"__type": f"com.amazonaws.sqs#{code}", "message": message})
    return HttpReply(status, headers, body)
