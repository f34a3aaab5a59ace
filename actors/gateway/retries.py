"""Telling an SDK's retry of a call from a new call."""

import hashlib


def retry_id(access_key: str, invocation_id: str, body: bytes) -> str:
    """An id that an SDK's retries of one call share, so that they are deduplicated, or empty.

    The invocation id is not signed. Hashing in the access key and the body keeps it from
    suppressing any other request.
    """
    if not invocation_id:
        return ""
    return hashlib.sha256(ascii((access_key, invocation_id)).encode() + body).hexdigest()[:24]
