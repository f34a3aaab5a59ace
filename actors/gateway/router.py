"""Gives each request to the service that it is for."""

import asyncio

from tornado.http1connection import HTTP1Connection
from tornado.httputil import HTTPConnection, HTTPServerConnectionDelegate

from blizzard.actors.gateway.exchange import Exchange, HttpRequest, Service
from blizzard.actors.gateway.metrics import Metrics


class Router(HTTPServerConnectionDelegate):
    def __init__(self, sqs: Service, site: Service, metrics: Metrics) -> None:
        self.answering: set[asyncio.Task[None]] = set()
        self._sqs = sqs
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
        is_sqs = request.method == "POST" and not request.path.startswith("/api/")
        return self._sqs if is_sqs else self._site

    def count(self, service: Service, request: HttpRequest, status: int) -> None:
        if service is self._sqs:
            self._metrics.count_sqs_call(request.headers.get("X-Amz-Target", ""), status)
        else:
            self._metrics.count_page(status)
