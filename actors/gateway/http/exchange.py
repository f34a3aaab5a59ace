"""One HTTP request and its reply, on tornado's lowest layer: a `RequestHandler` costs too much."""

import asyncio
import itertools
import time
import uuid
from functools import lru_cache
from http.client import responses
from typing import NamedTuple, Protocol

import structlog
from tornado.http1connection import HTTP1Connection
from tornado.httputil import (
    HTTPHeaders,
    HTTPMessageDelegate,
    RequestStartLine,
    ResponseStartLine,
    format_timestamp,
)

BODY_SECONDS_MAX = 60
LINGER_SECONDS = 2

logger = structlog.get_logger()

# A count after a random start costs far less than a random UUID for each reply.
_REQUEST_ID_START = str(uuid.uuid4())[:24]
_requests = itertools.count()
_date_at = lru_cache(maxsize=1)(format_timestamp)


def new_request_id() -> str:
    return f"{_REQUEST_ID_START}{next(_requests):012x}"


class HttpRequest(NamedTuple):
    method: str
    path: str
    query: str
    headers: HTTPHeaders
    address: str = ""
    """The IP address that it came from."""


class HttpReply(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes
    action: str = ""
    """What to count it under, if only the request's body could tell."""


class Refusal(Exception):
    """An error to tell the caller. `code` is its name in SQS's terms."""

    def __init__(self, status: int, code: str, text: str) -> None:
        super().__init__(text)
        self.status = status
        self.code = code


class Service(Protocol):
    body_bytes_max: int

    def admit(self, request: HttpRequest) -> None:
        """Raise a `Refusal` if the headers alone rule the request out, before its body is read."""

    async def answer(self, request: HttpRequest, body: bytes) -> HttpReply:
        """May raise a `Refusal`. It is cancelled if the caller hangs up."""

    def refusal_reply(self, refusal: Refusal) -> HttpReply:
        """The refusal in the form that this service's callers understand."""


class Routes(Protocol):
    answering: set[asyncio.Task[None]]

    def service_for(self, request: HttpRequest) -> Service: ...

    def count(self, service: Service, request: HttpRequest, reply: HttpReply) -> None: ...


class Exchange(HTTPMessageDelegate):
    _request: HttpRequest
    _service: Service
    _deadline: asyncio.TimerHandle

    def __init__(self, routes: Routes, connection: HTTP1Connection) -> None:
        self._routes = routes
        self._connection = connection
        self._body = bytearray()
        self._refused = False

    def headers_received(
        self, start_line: RequestStartLine | ResponseStartLine, headers: HTTPHeaders
    ) -> None:
        assert isinstance(start_line, RequestStartLine)
        # A timer, because tornado's own `body_timeout` would cost a task for each request.
        loop = asyncio.get_running_loop()
        self._deadline = loop.call_later(BODY_SECONDS_MAX, self._connection.close)
        path, _, query = start_line.path.partition("?")
        address = self._connection.context.remote_ip  # type: ignore[attr-defined]
        self._request = HttpRequest(start_line.method, path, query, headers, address)
        self._service = self._routes.service_for(self._request)
        # Tornado itself refuses a length that is no number.
        length = headers.get("Content-Length", "")
        try:
            self._service.admit(self._request)
            if length.isdecimal():
                self._check_size(float(length))
        except Refusal as refusal:
            self._refuse_unread(refusal)
            if "Expect" in headers:
                self._hang_up()  # Otherwise tornado would send "100 Continue".

    def data_received(self, chunk: bytes) -> None:
        if not self._refused:
            try:
                self._check_size(len(self._body) + len(chunk))
                self._body += chunk
            except Refusal as refusal:
                self._refuse_unread(refusal)

    def finish(self) -> None:
        self._deadline.cancel()
        if self._refused:
            self._hang_up()
        # If the caller has hung up, no close callback would cancel a task that may lease messages.
        elif not self._connection.stream.closed():
            task = asyncio.create_task(self._answer())
            self._routes.answering.add(task)
            task.add_done_callback(self._routes.answering.discard)
            self._connection.set_close_callback(task.cancel)  # type: ignore[arg-type]

    def on_connection_close(self) -> None:
        self._deadline.cancel()

    def _check_size(self, size: float) -> None:
        if size > (limit := self._service.body_bytes_max):
            raise Refusal(
                413, "InvalidParameterValue", f"the request is over {limit} bytes; send less"
            )

    async def _answer(self) -> None:
        body = bytes(self._body)
        self._body.clear()
        try:
            reply = await self._service.answer(self._request, body)
        except Refusal as refusal:
            reply = self._service.refusal_reply(refusal)
        except Exception:
            logger.exception("a request failed", path=self._request.path)
            fault = Refusal(500, "InternalFailure", "the gateway failed; its log has the cause")
            reply = self._service.refusal_reply(fault)
        self._connection.set_close_callback(None)
        self._write(reply)
        self._connection.finish()

    def _refuse_unread(self, refusal: Refusal) -> None:
        """Answer now, but drop what still arrives for a while before closing.

        Closing on unread data resets the connection, which callers retry without seeing why.
        """
        self._body.clear()
        reply = self._service.refusal_reply(refusal)
        self._write(reply._replace(headers={**reply.headers, "Connection": "close"}))
        self._refused = True
        self._deadline.cancel()
        self._deadline = asyncio.get_running_loop().call_later(LINGER_SECONDS, self._hang_up)

    def _hang_up(self) -> None:
        self._deadline.cancel()
        self._connection.finish()
        self._connection.close()

    def _write(self, reply: HttpReply) -> None:
        self._routes.count(self._service, self._request, reply)
        stamps = {"Date": _date_at(int(time.time())), "x-amzn-RequestId": new_request_id()}
        headers = HTTPHeaders(stamps | reply.headers)
        headers["Content-Length"] = str(len(reply.body))
        self._connection.write_headers(
            ResponseStartLine("HTTP/1.1", reply.status, responses[reply.status]),
            headers,
            None if self._request.method == "HEAD" else reply.body,
        )
