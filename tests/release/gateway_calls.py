"""Plain HTTP calls to a gateway."""

import json
from contextlib import closing
from http.client import HTTPConnection

from .processes import PATIENCE_SECONDS


class Gateway:
    def __init__(self, url):
        self._host = url.removeprefix("http://")

    def request(self, method, path, body=None, headers=None):
        """Returns the status, the media type and the body."""
        with closing(HTTPConnection(self._host, timeout=PATIENCE_SECONDS)) as connection:
            connection.request(method, path, body, headers or {})
            reply = connection.getresponse()
            media_type = reply.getheader("Content-Type", "").partition(";")[0]
            return reply.status, media_type, reply.read().decode()

    def try_sqs(self, operation, **parameters):
        headers = {
            "Content-Type": "application/x-amz-json-1.0",
            "X-Amz-Target": f"AmazonSQS.{operation}",
        }
        status, _, body = self.request("POST", "/", json.dumps(parameters), headers)
        return status, json.loads(body)

    def sqs(self, operation, queue=None, **parameters):
        if queue is not None:
            parameters["QueueUrl"] = f"http://{self._host}/123456789012/{queue}"
        status, answer = self.try_sqs(operation, **parameters)
        assert status == 200, answer
        return answer


def arn(queue):
    return f"arn:aws:sqs:us-east-1:123456789012:{queue}"
