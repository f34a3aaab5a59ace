"""Gives each request to the service that it is for."""

import asyncio

from tornado.http1connection import HTTP1Connection
from tornado.httputil import HTTPConnection, HTTPServerConnectionDelegate

from blizzard.actors.gateway.http.exchange import Exchange, HttpReply, HttpRequest, Service
from blizzard.actors.gateway.metrics import Metrics

FORM = "application/x-www-form-urlencoded"


class Router(HTTPServerConnectionDelegate):
    def __init__(self, sqs: Service, query: Service, site: Service, metrics: Metrics) -> None:
        self.answering: set[asyncio.Task[None]] = set()
        self._sqs = sqs
        self._query = query
        self._site = site
        self._metrics = metrics

    def start_request(self, server_conn: object, request_conn: HTTPConnection) -> Exchange:
        assert isinstance(request_conn, HTTP1Connection)
        return Exchange(self, request_conn)

    async def wind_up(self, seconds: float) -> None:
        """Give the answers under way this long to finish, and cancel the rest."""
        if self.answering:
            await asyncio.wait(self.answering, timeout=seconds)
        for task in self.answering:
            task.cancel()
        if self.answering:
            await asyncio.wait(self.answering, timeout=seconds)

    def service_for(self, request: HttpRequest) -> Service:
        # Old SDKs post to the queue's URL, not to the root.
        if request.method != "POST" or request.path.startswith("/api/"):
            return self._site
        headers = request.headers
        if "X-Amz-Target" in headers or not headers.get("Content-Type", "").startswith(FORM):
            return self._sqs
        return self._query

    def count(self, service: Service, request: HttpRequest, reply: HttpReply) -> None:
        if service is self._sqs:
            self._metrics.count_sqs_call(request.headers.get("X-Amz-Target", ""), reply.status)
        elif service is self._query:
            self._metrics.count_sns_call(reply.action, reply.status)
        else:
            self._metrics.count_page(reply.status)
