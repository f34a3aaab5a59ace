"""Three RabbitMQ nodes. A quorum queue confirms a message once two of them have synced it."""

import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pika

from bench.system import Connect, System
from bench.systems.rabbitmq_client import RabbitConnection
from bench.systems.servers import LOOPBACK, Server, running
from tests.harness.ports import free_port

NODES = [f"bench{number}@localhost" for number in (1, 2, 3)]
_ERLANG_FLAGS = (
    "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1} "
    # Schedulers that spin while idle would take the cores from the other nodes and the clients.
    "+sbwt none +sbwtdcpu none +sbwtdio none"
)


def obstacle() -> str | None:
    missing = [name for name in ("rabbitmq-server", "epmd") if shutil.which(name) is None]
    return f"{missing[0]} is not on PATH" if missing else None


@contextmanager
def start(directory: Path) -> Iterator[Connect]:
    directory = directory.absolute()
    cookie = directory / ".erlang.cookie"
    cookie.touch(mode=0o600)
    cookie.write_text(secrets.token_hex(16))
    epmd_port, *ports = (free_port() for _ in range(1 + 2 * len(NODES)))
    with ExitStack() as stack:
        epmd = ["epmd", "-address", LOOPBACK, "-port", str(epmd_port)]
        stack.enter_context(running(epmd, directory / "epmd.log")).wait_for_port(epmd_port)
        servers = []
        for node, port, peer_port in zip(NODES, ports[::2], ports[1::2], strict=True):
            environment = _prepare(directory, node, port, peer_port, epmd_port)
            log_file = directory / f"rabbitmq-{node}.log"
            servers.append(stack.enter_context(running(["rabbitmq-server"], log_file, environment)))
        for server, port in zip(servers, ports[::2], strict=True):
            server.wait_for_port(port)

        def connect(queue: str) -> closing[RabbitConnection]:
            # A queue's leader is on the node that declared it, which saves every client a hop.
            return closing(RabbitConnection(ports[0], queue))

        _check_replicated(connect, servers)
        yield connect


def version(directory: Path) -> str:
    log = (directory / f"rabbitmq-{NODES[0]}.log").read_text(errors="replace")
    found = re.search(r"RabbitMQ \d[\d.]*", log)
    return f"{found[0] if found else 'RabbitMQ'}, pika {pika.__version__}"


def _check_replicated(connect: Connect, servers: list[Server]) -> None:
    """Nodes that failed to cluster would still serve, with one copy."""
    with connect("replicated") as connection:
        connection.enqueue_one(b"")
        for server, node in zip(servers, NODES, strict=True):
            data = server.log_file.parent / node
            # Each member of the queue has a directory, named after its first three letters.
            server.wait_until(lambda: any(data.glob("**/quorum/*/*_REP*")))  # noqa: B023
        connection.delete()


def _prepare(home: Path, node: str, port: int, peer_port: int, epmd_port: int) -> dict[str, str]:
    """Writes the node's configuration and returns its environment."""
    directory = home / node
    directory.mkdir()
    lines = [
        f"listeners.tcp.1 = {LOOPBACK}:{port}",
        "log.console = true",
        "log.file = false",
        "cluster_formation.peer_discovery_backend = classic_config",
        *(f"cluster_formation.classic_config.nodes.{n} = {each}" for n, each in enumerate(NODES)),
    ]
    (directory / "rabbitmq.conf").write_text("\n".join(lines) + "\n")
    (directory / "plugins").write_text("[].\n")
    return {
        "HOME": str(home),
        "ERL_EPMD_ADDRESS": LOOPBACK,
        "ERL_EPMD_PORT": str(epmd_port),
        "RABBITMQ_NODENAME": node,
        "RABBITMQ_DIST_PORT": str(peer_port),
        "RABBITMQ_CONFIG_FILE": str(directory / "rabbitmq.conf"),
        "RABBITMQ_ENABLED_PLUGINS_FILE": str(directory / "plugins"),
        "RABBITMQ_MNESIA_BASE": str(directory / "data"),
        "RABBITMQ_LOG_BASE": str(directory / "log"),
        "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": _ERLANG_FLAGS,
        # The start-up script runs short-lived Erlang nodes too.
        "ERL_FLAGS": "-kernel inet_dist_use_interface {127,0,0,1}",
    }


RABBITMQ = System("RabbitMQ quorum", "3 copies, 2 synced before a confirm", start)
