"""The gateway's process, from its options to the clean exit."""

import asyncio
import gc
import logging
import signal
import socket
import ssl
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import structlog
from tornado.httpserver import HTTPServer

from blizzard.actors.client.api.aio import AsyncClient
from blizzard.actors.gateway.access.callers import Callers
from blizzard.actors.gateway.access.checks import HttpAccess
from blizzard.actors.gateway.access.keys import read_keys
from blizzard.actors.gateway.flags import Flags
from blizzard.actors.gateway.http.listener import bind, load_tls, parse_listen
from blizzard.actors.gateway.metrics import Metrics
from blizzard.actors.gateway.query import QueryService
from blizzard.actors.gateway.router import Router
from blizzard.actors.gateway.site import Site
from blizzard.actors.gateway.sns.topics import Topics
from blizzard.actors.gateway.sqs.service import SqsService
from blizzard.actors.runtime.diagnostics import configure_logging
from blizzard.actors.runtime.process import raise_descriptor_limit
from blizzard.wire.address import is_loopback
from blizzard.wire.errors import BlizzardError, CannotStart

STOP_GRACE_SECONDS = 1
_ALLOCATIONS_BETWEEN_COLLECTIONS = 10_000

logger = structlog.get_logger()


@dataclass(frozen=True, kw_only=True)
class GatewayOptions:
    listen: str
    access_keys: Path | None
    tls_cert: Path | None
    tls_key: Path | None
    allowed_hosts: Sequence[str]
    insecure: bool
    flags: Flags


def serve_gateway(client: AsyncClient, options: GatewayOptions) -> None:
    """Print the gateway's URL once it listens, and serve until SIGTERM or Ctrl-C."""
    configure_logging("gateway")
    # Tornado would report each stranger's failed handshake, in a format of its own.
    logging.getLogger("tornado.general").setLevel(logging.ERROR)
    host, port = parse_listen(options.listen)
    keys = None if options.access_keys is None else read_keys(options.access_keys)
    tls = None if options.tls_cert is None else load_tls(options.tls_cert, options.tls_key)
    if not is_loopback(options.listen):
        if keys is None and not options.insecure:
            raise CannotStart(
                f"other machines could reach {host}:{port}; give the gateway --access-keys FILE, "
                "or --insecure to let in anyone who can connect"
            )
        if keys is None:
            logger.warning("anyone who can connect may read and change every queue")
        elif tls is None:
            logger.warning("without TLS, messages and the dashboard's password can be overheard")
    raise_descriptor_limit()
    sockets = bind(host, port)
    access = HttpAccess(keys, [host, *options.allowed_hosts])
    asyncio.run(_serve(client, access, options.flags, tls, host, sockets))
    logger.info("stopped")


async def _serve(
    client: AsyncClient,
    access: HttpAccess,
    flags: Flags,
    tls: ssl.SSLContext | None,
    host: str,
    sockets: list[socket.socket],
) -> None:
    stopping = asyncio.Event()
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(signal_number, stopping.set)
    scheme, metrics = "http" if tls is None else "https", Metrics()
    callers = Callers(access, scheme)
    sqs = SqsService(client, callers, flags)
    topics = Topics(client)
    query = QueryService(topics, callers, flags)
    router = Router(sqs, query, Site(client, access, metrics), metrics)
    # Each service has its own limit on size, and refuses in its own words.
    server = HTTPServer(router, ssl_options=tls, max_body_size=sys.maxsize)
    server.add_sockets(sockets)
    # What start-up made lives for ever, so the collector need not keep walking it. And at its usual
    # threshold it would walk the requests under way many times before they end.
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    url = f"{scheme}://{host}:{sockets[0].getsockname()[1]}"
    logger.info("listening", url=url)
    print(url, flush=True)

    replays = asyncio.create_task(topics.replays.adopt_for_ever())
    await stopping.wait()
    replays.cancel()
    server.stop()
    sqs.stopping = True
    await router.wind_up(STOP_GRACE_SECONDS)
    await server.close_all_connections()
    with suppress(TimeoutError, BlizzardError):
        await asyncio.wait_for(client.close(), STOP_GRACE_SECONDS)
