"""The errors of SQS, under both of the names that its clients know them by."""

_LEGACY_PREFIX = "AWS.SimpleQueueService."
_LEGACY_CODES = {
    "QueueDoesNotExist": _LEGACY_PREFIX + "NonExistentQueue",
    "QueueNameExists": "QueueAlreadyExists",
} | {
    code: _LEGACY_PREFIX + code
    for code in (
        "BatchEntryIdsNotDistinct",
        "BatchRequestTooLong",
        "EmptyBatchRequest",
        "InvalidBatchEntryId",
        "MessageNotInflight",
        "TooManyEntriesInBatchRequest",
        "UnsupportedOperation",
    )
}
_STATUSES = {
    "AccessDenied": 403,
    "OverLimit": 403,
    "ResourceNotFoundException": 404,
    "ServiceUnavailable": 503,
}


class SqsError(Exception):
    def __init__(self, code: str, text: str) -> None:
        super().__init__(text)
        self.code = code
        self.text = text
        self.status = _STATUSES.get(code, 400)

    def detached(self) -> "SqsError":
        """A copy to keep, or to raise once kept.

        A traceback refers to the frames, and so a frame that keeps a raised error makes a cycle,
        which holds the whole request until the next garbage collection.
        """
        return SqsError(self.code, self.text)


def legacy_code(code: str) -> str:
    """What the Query protocol called the error, and what most programs still compare with."""
    return _LEGACY_CODES.get(code, code)


def invalid(text: str) -> SqsError:
    return SqsError("InvalidParameterValue", text)


def missing(parameter: str) -> SqsError:
    return SqsError("MissingParameter", f"The request must contain the parameter {parameter}.")
