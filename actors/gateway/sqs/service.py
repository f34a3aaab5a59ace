"""SQS calls as HTTP requests: checks who sent one, and hands it to its operation."""

import asyncio
import time

from blizzard.actors.client.api.aio import AsyncClient
from blizzard.actors.gateway.access import HttpAccess, check_origin
from blizzard.actors.gateway.exchange import HttpReply, HttpRequest, Refusal
from blizzard.actors.gateway.signature import check_credential, check_signature, read_credential
from blizzard.actors.gateway.sqs.calls import CONTENT_TYPE, SqsCall, error_reply
from blizzard.actors.gateway.sqs.cluster import Cluster
from blizzard.actors.gateway.sqs.operations import perform
from blizzard.wire.sqs.limits import REQUEST_BYTES_MAX

DEFAULT_REGION = "us-east-1"


class SqsService:
    body_bytes_max = REQUEST_BYTES_MAX

    def __init__(self, client: AsyncClient, access: HttpAccess, scheme: str) -> None:
        self.stopping = False
        self._cluster = Cluster(client)
        self._access = access
        self._scheme = scheme

    def admit(self, request: HttpRequest) -> None:
        self._access.check_host(request)
        check_origin(request)
        if self._access.keys is not None:
            check_credential(request, self._access.keys, time.time())

    async def answer(self, request: HttpRequest, body: bytes) -> HttpReply:
        credential, headers = read_credential(request), request.headers
        if self._access.keys is not None:
            assert credential is not None, "admit has checked it"
            check_signature(request, body, credential, self._access.keys[credential.access_key])
        # Behind a proxy that ends TLS, queue URLs must still lead to the proxy.
        scheme = "https" if headers.get("X-Forwarded-Proto") == "https" else self._scheme
        call = SqsCall(
            target=headers.get("X-Amz-Target", ""),
            content_type=headers.get("Content-Type", ""),
            body=body,
            endpoint=f"{scheme}://{headers['Host']}",
            region=credential.region if credential else DEFAULT_REGION,
            access_key=credential.access_key if credential else "",
            invocation_id=headers.get("Amz-Sdk-Invocation-Id", ""),
        )
        try:
            return await perform(self._cluster, call)
        except asyncio.CancelledError:
            # A broken poll can end a Celery worker, but after an empty one it just asks again.
            if self.stopping and call.target == "AmazonSQS.ReceiveMessage":
                return HttpReply(200, {"Content-Type": CONTENT_TYPE, "Connection": "close"}, b"{}")
            raise

    def refusal_reply(self, refusal: Refusal) -> HttpReply:
        return error_reply(refusal.status, refusal.code, str(refusal))
