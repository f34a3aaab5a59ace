"""Who made a call to one of Amazon's services, and how they reached the gateway."""

import time
from typing import NamedTuple

from blizzard.actors.gateway.access.checks import HttpAccess, check_origin
from blizzard.actors.gateway.access.grants import EVERYTHING, Grants
from blizzard.actors.gateway.access.signature import (
    check_credential,
    check_signature,
    read_credential,
)
from blizzard.actors.gateway.action_log import Author
from blizzard.actors.gateway.http.exchange import HttpRequest

DEFAULT_REGION = "us-east-1"


class Caller(NamedTuple):
    endpoint: str
    """Like http://host:port."""
    region: str
    access_key: str
    invocation_id: str
    """The same in each of an SDK's retries of one call, or empty."""
    grants: Grants
    service: str
    """The one that the call was signed for, or empty."""
    author: Author


class Callers:
    def __init__(self, access: HttpAccess, scheme: str) -> None:
        self._access = access
        self._scheme = scheme

    def admit(self, request: HttpRequest, services: tuple[str, ...]) -> None:
        self._access.check_host(request)
        check_origin(request)
        if self._access.keys is not None:
            check_credential(request, services, self._access.keys, time.time())

    def identify(self, request: HttpRequest, body: bytes) -> Caller:
        credential, headers, grants = read_credential(request), request.headers, EVERYTHING
        checked_key = None
        if self._access.keys is not None:
            assert credential is not None, "admit has checked it"
            secret, grants = self._access.keys[credential.access_key]
            check_signature(request, body, credential, secret)
            checked_key = credential.access_key
        # Behind a proxy that ends TLS, queue URLs must still lead to the proxy.
        scheme = "https" if headers.get("X-Forwarded-Proto") == "https" else self._scheme
        return Caller(
            f"{scheme}://{headers['Host']}",
            credential.region if credential else DEFAULT_REGION,
            credential.access_key if credential else "",
            headers.get("Amz-Sdk-Invocation-Id", ""),
            grants,
            credential.service if credential else "",
            Author(checked_key, request.address),
        )
