"""AWS Signature Version 4, from the side that checks it."""

import hashlib
import hmac
import posixpath
import re
from collections.abc import Container
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote

from blizzard.actors.gateway.http.exchange import HttpRequest, Refusal

ALGORITHM = "AWS4-HMAC-SHA256"
SKEW_SECONDS_MAX = 15 * 60
_ALWAYS_SIGNED = {"host", "x-amz-date"}
_AUTHORIZATION = re.compile(
    ALGORITHM + r" +Credential=([^/, ]{1,128})/([0-9]{8})/([A-Za-z0-9_-]{1,64})/(sqs|sns|sts)"
    r"/aws4_request, *SignedHeaders=([a-z0-9;_.-]+), *Signature=([0-9a-f]{64})"
)
_MOMENT = re.compile(r"[0-9]{8}T[0-9]{6}Z")


class Credential(NamedTuple):
    """The fields of an `Authorization` header, not yet verified."""

    access_key: str
    day: str
    region: str
    service: str
    signed_headers: str
    signature: str


def read_credential(request: HttpRequest) -> Credential | None:
    match = _AUTHORIZATION.fullmatch(request.headers.get("Authorization", ""))
    return None if match is None else Credential(*match.groups())


def check_credential(
    request: HttpRequest, services: tuple[str, ...], keys: Container[str], now: float
) -> None:
    """Check all that needs no body. `check_signature` does the rest."""
    if "Authorization" not in request.headers:
        raise Refusal(
            403,
            "MissingAuthenticationToken",
            "the request is not signed; give the client one of this gateway's access keys",
        )
    credential = read_credential(request)
    if credential is None or credential.service not in services:
        raise _incomplete(
            f"the Authorization header is not Signature Version 4 for {' or '.join(services)}"
        )
    # The Query protocol names no target.
    needed = _ALWAYS_SIGNED | ({"x-amz-target"} if "X-Amz-Target" in request.headers else set())
    if unsigned := needed.difference(credential.signed_headers.split(";")):
        raise _incomplete(f"the signature must cover {' and '.join(sorted(unsigned))}")
    moment = request.headers.get("X-Amz-Date", "")
    signed_at = _parse_moment(moment)
    if signed_at is None or not moment.startswith(credential.day):
        raise _incomplete("X-Amz-Date must be like 20250131T235959Z, on the credential's day")
    if credential.access_key not in keys:
        raise Refusal(
            403,
            "InvalidClientTokenId",
            f"this gateway has no access key {credential.access_key!r}; "
            "use one from its file of keys",
        )
    if abs(now - signed_at) > SKEW_SECONDS_MAX:
        raise _mismatch(
            f"Signature expired: {moment} is over {SKEW_SECONDS_MAX // 60} minutes from the "
            f"gateway's {datetime.fromtimestamp(now, UTC):%Y%m%dT%H%M%SZ}; set the clocks"
        )


def check_signature(request: HttpRequest, body: bytes, credential: Credential, secret: str) -> None:
    headers = "".join(
        f"{name}:{','.join(' '.join(value.split()) for value in request.headers.get_list(name))}\n"
        for name in credential.signed_headers.split(";")
    )
    pairs = sorted(pair.partition("=")[::2] for pair in request.query.split("&") if pair)
    rest = [
        "&".join(map("=".join, pairs)),
        headers,
        credential.signed_headers,
        hashlib.sha256(body).hexdigest(),
    ]
    key = _signing_key(secret, credential.day, credential.region, credential.service)
    for path in _spellings(request.path):
        canonical = "\n".join([request.method, path, *rest])
        signed = [
            ALGORITHM,
            request.headers["X-Amz-Date"],
            f"{credential.day}/{credential.region}/{credential.service}/aws4_request",
            # Tornado read the headers as Latin-1, so this gives back the bytes that were sent.
            hashlib.sha256(canonical.encode("latin-1")).hexdigest(),
        ]
        expected = hmac.digest(key, "\n".join(signed).encode(), "sha256").hex()
        if hmac.compare_digest(expected, credential.signature):
            return
    raise _mismatch(
        "the signature does not match; check the secret, and that no proxy changes the Host header"
    )


def _spellings(path: str) -> tuple[str, ...]:
    """The path as SDKs sign it, tidied and encoded once more, and as it was sent."""
    if path == "/":
        return (path,)
    tidy = posixpath.normpath("/" + path.lstrip("/"))
    if path.endswith("/") and tidy != "/":
        tidy += "/"
    return quote(tidy, encoding="latin-1"), path


@lru_cache(maxsize=1024)
def _signing_key(secret: str, day: str, region: str, service: str) -> bytes:
    key = f"AWS4{secret}".encode()
    for part in (day, region, service, "aws4_request"):
        key = hmac.digest(key, part.encode(), "sha256")
    return key


def _parse_moment(text: str) -> float | None:
    try:
        return datetime.fromisoformat(text).timestamp() if _MOMENT.fullmatch(text) else None
    except ValueError:
        return None


def _incomplete(text: str) -> Refusal:
    return Refusal(400, "IncompleteSignature", text)


def _mismatch(text: str) -> Refusal:
    return Refusal(403, "SignatureDoesNotMatch", text)
