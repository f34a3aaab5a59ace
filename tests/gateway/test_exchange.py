"""What becomes of a request whose caller stalls, or whose service fails."""

import asyncio
import contextlib

from tornado.httpserver import HTTPServer
from tornado.netutil import bind_sockets

from blizzard.actors.gateway.http import exchange
from blizzard.actors.gateway.http.exchange import HttpReply
from blizzard.actors.gateway.metrics import Metrics
from blizzard.actors.gateway.router import Router
from tests.harness.processes import PATIENCE_SECONDS


class Broken:
    body_bytes_max = 10

    def admit(self, request):
        pass

    async def answer(self, request, body):
        raise RuntimeError("a secret of the gateway's")

    def refusal_reply(self, refusal):
        return HttpReply(refusal.status, {}, str(refusal).encode())


def heard_until_closed(headers, body=b""):
    """Send part of a request, never hang up, and return all that comes back."""

    async def talk():
        server = HTTPServer(Router(Broken(), Broken(), Broken(), Metrics()))
        (listener,) = bind_sockets(0, "127.0.0.1")
        server.add_socket(listener)
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        with contextlib.closing(writer):
            writer.write(b"POST / HTTP/1.1\r\nHost: localhost\r\n%s\r\n\r\n%s" % (headers, body))
            heard = await asyncio.wait_for(reader.read(), PATIENCE_SECONDS)
        server.stop()
        await server.close_all_connections()
        return heard

    return asyncio.run(talk())


def test_a_body_that_stalls_is_given_up_on(monkeypatch):
    monkeypatch.setattr(exchange, "BODY_SECONDS_MAX", 0.01)
    assert heard_until_closed(b"Content-Length: 10", b"half") == b""


def test_a_refused_caller_that_stays_is_hung_up_on(monkeypatch):
    monkeypatch.setattr(exchange, "LINGER_SECONDS", 0.01)
    assert heard_until_closed(b"Content-Length: 11").startswith(b"HTTP/1.1 413")


def test_a_refused_body_is_not_invited():
    assert b"100 (" not in heard_until_closed(b"Content-Length: 11\r\nExpect: 100-continue")


def test_a_bug_is_a_500_that_gives_nothing_away():
    heard = heard_until_closed(b"Connection: close")
    assert heard.startswith(b"HTTP/1.1 500")
    assert b"secret" not in heard
