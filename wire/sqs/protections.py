"""Access policies and encryption, for queues and topics. Blizzard provides neither itself."""

import json
from typing import Any

from blizzard.wire.sqs import limits
from blizzard.wire.sqs.errors import SqsError


def check_policy(text: str) -> None:
    """Every SNS library sets an Allow. A Deny is there only to keep callers out, and would not."""
    if len(text.encode()) > limits.POLICY_BYTES_MAX:
        raise SqsError(
            "InvalidAttributeValue", f"Policy is at most {limits.POLICY_BYTES_MAX} bytes."
        )
    try:
        is_object = isinstance(json.loads(text, object_pairs_hook=_without_deny), dict)
    except (ValueError, RecursionError):
        is_object = False
    if not is_object:
        raise SqsError("InvalidAttributeValue", "Policy takes a JSON object.")


def unencrypted(attribute: str) -> SqsError:
    return SqsError(
        "UnsupportedOperation",
        f"Blizzard does not encrypt what it stores, so it would not enforce {attribute}. Leave it "
        "out or, if the servers' disks are encrypted, start the gateway with --encrypted-disks.",
    )


def same_json(one: str, other: str) -> bool:
    try:
        return one == other or bool(json.loads(one) == json.loads(other))
    except (ValueError, RecursionError):
        return False


def _without_deny(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, value in pairs:
        if key.lower() == "effect" and "deny" in str(value).lower():
            raise SqsError(
                "UnsupportedOperation",
                "Blizzard stores a Policy but does not enforce it, so one with a Deny is refused. "
                "Remove that statement, and limit callers with the gateway's access keys.",
            )
    return dict(pairs)
