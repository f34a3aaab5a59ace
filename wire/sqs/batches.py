"""The answer to a batch, in which each entry succeeds or fails by itself."""

from collections.abc import Sequence
from typing import Any

from blizzard.wire.sqs.errors import SqsError, legacy_code
from blizzard.wire.sqs.shapes import Entry

Result = dict[str, Any]
Outcome = Result | SqsError


def batch_result(entries: Sequence[Entry], outcomes: Sequence[Outcome]) -> Result:
    successful, failed = [], []
    for entry, outcome in zip(entries, outcomes, strict=True):
        if isinstance(outcome, SqsError):
            why = {"Code": legacy_code(outcome.code), "Message": outcome.text}
            failed.append({"Id": entry.id, "SenderFault": True, **why})
        else:
            successful.append({"Id": entry.id, **outcome})
    return {"Successful": successful, "Failed": failed}


def single_result(outcomes: Sequence[Outcome]) -> Result:
    [outcome] = outcomes
    if isinstance(outcome, SqsError):
        raise outcome.detached()
    return outcome
