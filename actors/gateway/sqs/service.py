"""SQS calls as HTTP requests: checks who sent one, and hands it to its operation."""

import asyncio

from blizzard.actors.client.api.aio import AsyncClient
from blizzard.actors.gateway.access.callers import Callers
from blizzard.actors.gateway.flags import Flags
from blizzard.actors.gateway.http.exchange import HttpReply, HttpRequest, Refusal
from blizzard.actors.gateway.sqs.calls import CONTENT_TYPE, SqsCall, error_reply
from blizzard.actors.gateway.sqs.cluster import Cluster
from blizzard.actors.gateway.sqs.operations import perform
from blizzard.wire.sqs.limits import REQUEST_BYTES_MAX


class SqsService:
    body_bytes_max = REQUEST_BYTES_MAX

    def __init__(self, client: AsyncClient, callers: Callers, flags: Flags) -> None:
        self.stopping = False
        self._cluster = Cluster(client)
        self._callers = callers
        self._flags = flags

    def admit(self, request: HttpRequest) -> None:
        self._callers.admit(request, ("sqs",))

    async def answer(self, request: HttpRequest, body: bytes) -> HttpReply:
        caller = self._callers.identify(request, body)
        call = SqsCall(
            request.headers.get("X-Amz-Target", ""),
            request.headers.get("Content-Type", ""),
            body,
            caller.endpoint,
            caller.region,
            caller.access_key,
            caller.invocation_id,
            caller.grants,
            self._flags,
            caller.author,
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
