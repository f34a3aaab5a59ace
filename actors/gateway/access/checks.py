"""Who may use the gateway, and the checks that stop other sites using a visitor's browser."""

import base64
import hmac
import ipaddress
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from blizzard.actors.gateway.access.grants import EVERYTHING, Grants
from blizzard.actors.gateway.access.keys import AccessKey
from blizzard.actors.gateway.http.exchange import HttpRequest, Refusal

_HOST = re.compile(r"([A-Za-z0-9_.-]{1,253}|\[[0-9A-Fa-f:.]{2,45}\])(?::[0-9]{1,5})?")


class Visitor(NamedTuple):
    """Who asks for a page."""

    access_key: str | None
    """None if the gateway has no keys."""
    address: str
    grants: Grants


class HttpAccess:
    def __init__(self, keys: Mapping[str, AccessKey] | None, host_names: Iterable[str]) -> None:
        self.keys = keys
        self._host_names = {"localhost", *(name.lower().rstrip(".") for name in host_names)}

    def check_host(self, request: HttpRequest) -> None:
        """Refuse unknown host names: by DNS rebinding, another site could pass for the dashboard.

        An IP address cannot be rebound. With keys any name is safe, since a browser sends a
        password only to the name that it was entered for.
        """
        host = _HOST.fullmatch(request.headers.get("Host", ""))
        if host is None:
            raise Refusal(400, "InvalidAddress", "the Host header must be like 127.0.0.1:9324")
        name = host[1].lower().rstrip(".")
        if self.keys is None and name not in self._host_names and not _is_ip_address(name):
            raise _denied(
                f"this gateway does not answer to the name {name}; use its IP address, "
                f"or start it with `--allow-host {name}` or with --access-keys"
            )

    def check_password(self, request: HttpRequest) -> Visitor:
        """HTTP Basic, with an access key's id and secret."""
        if self.keys is None:
            return Visitor(None, request.address, EVERYTHING)
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        try:
            user, _, password = base64.b64decode(token).partition(b":")
        except ValueError:
            user = password = b""
        key = self.keys.get(user.decode("latin-1")) if scheme.lower() == "basic" else None
        if key is None or not hmac.compare_digest(key.secret.encode(), password):
            raise Refusal(
                401, "AccessDenied", "sign in with an access key's id as the user, and its secret"
            )
        if key.grants.has_limits:
            raise Refusal(
                401,
                "AccessDenied",
                "these pages show every queue; sign in with a key that has no limits",
            )
        return Visitor(user.decode(), request.address, key.grants)


def check_origin(request: HttpRequest) -> None:
    """Refuse a browser's cross-site request. Other programs send neither header, and pass."""
    headers = request.headers
    if "Sec-Fetch-Site" in headers:
        is_own = headers["Sec-Fetch-Site"] in ("same-origin", "none")
    elif "Origin" in headers:
        # Browsers omit Sec-Fetch-Site over plain HTTP, except to loopback.
        is_own = headers["Origin"].partition("://")[2] == headers["Host"]
    else:
        return
    if not is_own:
        raise _denied("another site's page may not use this gateway; open its own address")


@lru_cache(maxsize=64)
def _is_ip_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name.strip("[]"))
    except ValueError:
        return False
    return True


def _denied(text: str) -> Refusal:
    return Refusal(403, "AccessDenied", text)
