"""All that is not an API of Amazon's: the dashboard's files and data, `/metrics` and `/healthz`."""

from collections.abc import Awaitable, Callable
from functools import partial
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import PurePath
from urllib.parse import parse_qsl

import msgspec

from blizzard.actors.client.api.aio import AsyncClient
from blizzard.actors.client.api.handles import operations_of
from blizzard.actors.gateway.access.checks import HttpAccess, check_origin
from blizzard.actors.gateway.console.routes import Console
from blizzard.actors.gateway.console.visit import Visit
from blizzard.actors.gateway.http.exchange import HttpReply, HttpRequest, Refusal
from blizzard.actors.gateway.metrics import CONTENT_TYPE, Metrics
from blizzard.actors.gateway.watch import Watch
from blizzard.wire.errors import (
    BlizzardError,
    InvalidArgument,
    MessageFailed,
    MessageNotFound,
    NotAllowed,
    QueueNotFound,
    TopicNotFound,
)

PageHandler = Callable[[Visit], Awaitable[HttpReply]]

_TEXT = "text/plain; charset=utf-8"
_FILE_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
}
# Files that the first release served directly under /static, by the folder that they are in now.
_MOVED_FILES = {
    "lib": ("api.js", "dom.js", "format.js", "history.js"),
    "parts": ("chart.js", "verdict.js"),
    "styles": ("base.css",),
}
_ERROR_STATUSES: dict[type, int] = {
    InvalidArgument: 400,
    NotAllowed: 403,
    MessageFailed: 404,
    MessageNotFound: 404,
    QueueNotFound: 404,
    TopicNotFound: 404,
}
_GUARDS = {
    # Trusted types make the browser refuse any attempt of our own to turn text into markup.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Site:
    body_bytes_max = 1024

    def __init__(self, client: AsyncClient, access: HttpAccess, metrics: Metrics) -> None:
        self._access = access
        self._metrics = metrics
        self._watch = Watch(client.status)
        operations = operations_of(client)
        # With no queues, so that readiness does not depend on how many there are.
        self._health_watch = Watch(lambda: operations.awaited(operations.status()))
        console = Console(client, self._watch, self._health_watch)
        self._pages: dict[tuple[str, str], PageHandler] = {
            ("GET", "/metrics"): self._scrape,
        }
        for (method, name), source in console.routes.items():
            self._pages[method, f"/api/{name}"] = partial(_as_data, source)
        self._add_files("/static", files("blizzard.actors.gateway").joinpath("static"))
        for folder, names in _MOVED_FILES.items():
            for name in names:
                moved = HttpReply(301, {"Location": f"{folder}/{name}", **_GUARDS}, b"")
                self._pages["GET", f"/static/{name}"] = partial(_fixed, moved)

    def _add_files(self, path: str, file: Traversable) -> None:
        if file.is_dir():
            for each in file.iterdir():
                self._add_files(f"{path}/{each.name}", each)
        elif content_type := _FILE_TYPES.get(PurePath(file.name).suffix):
            reply = _reply(200, content_type, file.read_bytes())
            self._pages["GET", "/" if file.name == "index.html" else path] = partial(_fixed, reply)

    def admit(self, request: HttpRequest) -> None:
        if request.path == "/healthz":
            return  # Load balancers have no key, and it tells nothing but yes or no.
        self._access.check_host(request)
        # Any page may link to the dashboard, which holds no data until its script asks.
        if (request.method, request.path) != ("GET", "/"):
            check_origin(request)
        self._access.check_password(request)

    async def answer(self, request: HttpRequest, body: bytes) -> HttpReply:
        method = "GET" if request.method == "HEAD" else request.method
        if (method, request.path) == ("GET", "/healthz"):
            return await self._health()
        page = self._pages.get((method, request.path))
        if page is None:
            raise Refusal(
                404, "NotFound", f"nothing answers {method} here; the dashboard is at GET /"
            )
        try:
            return await page(
                Visit(self._access.check_password(request), dict(parse_qsl(request.query)))
            )
        except BlizzardError as error:
            status = _ERROR_STATUSES.get(type(error), 503)
            raise Refusal(status, type(error).__name__, str(error)) from None

    def refusal_reply(self, refusal: Refusal) -> HttpReply:
        reply = _reply(refusal.status, _TEXT, f"{refusal}\n".encode(errors="replace"))
        if refusal.status == 401:
            reply.headers["WWW-Authenticate"] = 'Basic realm="Blizzard"'
        return reply

    async def _health(self) -> HttpReply:
        try:
            status = await self._health_watch.status()
        except NotAllowed:
            # The master's reason names the gateway's key, and /healthz needs no password.
            return _reply(503, _TEXT, b"the master refuses this gateway; the dashboard says why\n")
        if status is None:
            return _reply(503, _TEXT, b"the master cannot be reached\n")
        return _reply(200, _TEXT, b"ok\n")

    async def _scrape(self, _: Visit) -> HttpReply:
        return _reply(200, CONTENT_TYPE, self._metrics.render(await self._watch.status()))


async def _as_data(source: Callable[[Visit], Awaitable[object]], visit: Visit) -> HttpReply:
    answer = await source(visit)
    if not isinstance(answer, bytes):
        return _reply(200, "application/json", msgspec.json.encode(answer))
    # A body may be a page or a script, which the browser must only save.
    reply = _reply(200, "application/octet-stream", answer)
    reply.headers["Content-Disposition"] = "attachment"
    return reply


async def _fixed(reply: HttpReply, _: Visit) -> HttpReply:
    return reply


def _reply(status: int, content_type: str, body: bytes) -> HttpReply:
    return HttpReply(status, {"Content-Type": content_type, **_GUARDS}, body)
