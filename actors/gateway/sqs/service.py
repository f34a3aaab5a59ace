"""Routes each SQS request to its operation, and turns whatever goes wrong into SQS's error."""

from blizzard.actors.client.aio import AsyncClient
from blizzard.actors.gateway.sqs.exchange import SqsCall, SqsReply, error_reply, result_reply


class Sqs:
    def __init__(self, client: AsyncClient) -> None:
        self._client = client

    async def answer(self, call: SqsCall) -> SqsReply:
        if call.target != "AmazonSQS.ListQueues":
            return error_reply(400, "InvalidAction", f"{call.target!r:.80} is not an operation.")
        queues = (await self._client.status())["queues"]
        urls = [f"{call.endpoint}/123456789012/{queue['name']}" for queue in queues]
        return result_reply({"QueueUrls": urls} if urls else {})
