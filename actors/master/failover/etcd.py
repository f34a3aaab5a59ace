"""The `Registry` that keeps the group record in etcd, through the JSON gateway of its v3 API."""

import re
import ssl
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec

from blizzard.actors.master.failover.etcd_advice import explain_error, explain_status
from blizzard.actors.master.failover.group_record import LEASE_SECONDS, View
from blizzard.wire.errors import InvalidArgument

DEFAULT_GROUP = "blizzard"
_GROUP_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
# Short enough to try a second server before the lease runs out.
_TIMEOUT_SECONDS = 1.0


@dataclass(frozen=True)
class EtcdSettings:
    urls: str
    """Separated by commas."""
    group: str = DEFAULT_GROUP
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None


class _Pair(msgspec.Struct):
    key: bytes
    value: bytes = b""


class _Range(msgspec.Struct):
    kvs: list[_Pair] = []


class _Step(msgspec.Struct):
    response_range: _Range | None = None


class _Lease(msgspec.Struct):
    ID: int = 0
    TTL: int = 0


class _Reply(_Lease):
    responses: list[_Step] = []
    result: _Lease | None = None


class Etcd:
    def __init__(self, settings: EtcdSettings) -> None:
        if not _GROUP_NAME.fullmatch(settings.group):
            raise InvalidArgument(
                f"{settings.group!r} is not a group name; use 1 to 64 letters, digits, '_', '-' "
                "and '.'"
            )
        self._servers = [_connection(url.strip(), settings) for url in settings.urls.split(",")]
        prefix = f"/blizzard/{settings.group}/".encode()
        self._record_key, self._lease_key = prefix + b"roll", prefix + b"lease"
        self._read_both = {"request_range": {"key": prefix, "range_end": prefix + b"\xff"}}
        self._lease = 0
        self._lock = threading.Lock()
        self._closed = False

    def read(self) -> View:
        with self._lock:
            return self._transact([], [])

    def renew(self) -> View:
        with self._lock:
            self._keep_alive()
            return self._transact([], [])

    def swap(self, old: bytes, new: bytes) -> View:
        with self._lock:
            self._keep_alive()
            self._lease = self._lease or self._post("lease/grant", {"TTL": LEASE_SECONDS}).ID
            # Compare by value, since revisions start again if etcd is ever wiped.
            unchanged = (
                {"target": "VALUE", "value": old}
                if old
                else {"target": "CREATE", "create_revision": 0}
            )
            return self._transact(
                [{"key": self._record_key, **unchanged}],
                [
                    {"request_put": {"key": self._record_key, "value": new}},
                    {"request_put": {"key": self._lease_key, "lease": str(self._lease)}},
                ],
            )

    def close(self) -> None:
        """Gives up the lease, so that a standby need not wait for it to run out."""
        with self._lock:
            if self._lease:
                with suppress(OSError):
                    self._post("lease/revoke", {"ID": str(self._lease)})
            self._closed = True
            for server in self._servers:
                server.close()

    def _keep_alive(self) -> None:
        if self._lease:
            renewed = self._post("lease/keepalive", {"ID": str(self._lease)}).result
            if renewed is None:
                raise self._failure("it could not renew the lease")
            if renewed.TTL <= 0:
                self._lease = 0

    def _transact(self, conditions: list[Any], writes: list[Any]) -> View:
        read = [self._read_both]
        request = {"compare": conditions, "success": writes + read, "failure": read}
        steps = self._post("kv/txn", request).responses
        if not steps or steps[-1].response_range is None:
            raise self._failure("it does not answer as etcd would")
        found = {pair.key: pair.value for pair in steps[-1].response_range.kvs}
        return View(found.get(self._record_key, b""), self._lease_key in found)

    def _post(self, path: str, request: dict[str, Any]) -> _Reply:
        if self._closed:
            raise OSError("the master is stopping")
        server = self._servers[0]
        try:
            server.request("POST", f"/v3/{path}", msgspec.json.encode(request))
            response = server.getresponse()
            body = response.read()
            if response.status != 200:
                has_tls = isinstance(server, HTTPSConnection)
                raise HTTPException(explain_status(response.status, body, has_tls))
            return msgspec.json.decode(body, type=_Reply, strict=False)
        except (OSError, HTTPException, ValueError) as error:
            raise self._failure(explain_error(error)) from None

    def _failure(self, cause: str) -> OSError:
        """The next call goes to the next server."""
        server = self._servers.pop(0)
        self._servers.append(server)
        server.close()
        return OSError(f"etcd at {server.host}:{server.port}: {cause}")


def _connection(url: str, settings: EtcdSettings) -> HTTPConnection:
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port or 2379
        if parts.scheme not in ("http", "https") or not host or parts.username:
            raise ValueError(url)
    except ValueError:
        raise InvalidArgument(
            f"{url!r} is not an etcd URL; write it like http://127.0.0.1:2379"
        ) from None
    if parts.scheme == "https":
        return HTTPSConnection(host, port, timeout=_TIMEOUT_SECONDS, context=_tls(settings))
    if settings.ca_file or settings.cert_file or settings.key_file:
        raise InvalidArgument(f"TLS files are given, but {url} has no TLS; write https://")
    return HTTPConnection(host, port, timeout=_TIMEOUT_SECONDS)


def _tls(settings: EtcdSettings) -> ssl.SSLContext:
    if settings.key_file and not settings.cert_file:
        raise InvalidArgument("--etcd-key needs its certificate; give --etcd-cert too")
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
        if settings.cert_file:
            context.load_cert_chain(settings.cert_file, settings.key_file)
    except OSError as error:
        raise InvalidArgument(
            f"cannot load etcd's TLS files ({error}); "
            "--etcd-ca, --etcd-cert and --etcd-key each name a PEM file"
        ) from None
    return context
