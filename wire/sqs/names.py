"""How SQS names things: queues by URL and ARN, deliveries and move tasks by handle."""

import re
import zlib

from blizzard.wire.errors import InvalidArgument
from blizzard.wire.ids import parse_receipt, receipt
from blizzard.wire.settings import check_queue_name
from blizzard.wire.sqs.errors import SqsError, invalid, missing

ACCOUNT = "123456789012"

_NEW_NAME = re.compile(r"[A-Za-z0-9_-]{1,80}|[A-Za-z0-9_-]{1,75}\.fifo")
_ARN = re.compile(r"arn:[a-z-]+:sqs:[^:]*:[^:]*:([A-Za-z0-9_.-]{1,200})")
_TOKEN = re.compile(r"[!-~]{1,128}")
_TASK = re.compile(r"([A-Za-z0-9_.-]{1,200}):([0-9]{1,18})")


def is_fifo(name: str) -> bool:
    return name.endswith(".fifo")


def check_new_name(name: str) -> None:
    if not _NEW_NAME.fullmatch(name):
        raise invalid(
            "A queue's name is 1 to 80 letters, digits, '-' and '_'; a FIFO queue's ends in .fifo."
        )


def existing_name(name: str) -> str:
    """Check a name by Blizzard's rules, so that a queue that SQS could not name is reachable."""
    try:
        return check_queue_name(name)
    except InvalidArgument:
        raise SqsError("QueueDoesNotExist", "The specified queue does not exist.") from None


def queue_url(endpoint: str, name: str) -> str:
    return f"{endpoint}/{ACCOUNT}/{name}"


def name_in_url(url: str) -> str:
    return existing_name(url.rstrip("/").rpartition("/")[2])


def queue_arn(region: str, name: str) -> str:
    return f"arn:aws:sqs:{region}:{ACCOUNT}:{name}"


def name_in_arn(parameter: str, arn: object) -> str:
    match = _ARN.fullmatch(arn) if isinstance(arn, str) else None
    if match is None:
        raise invalid(f"{parameter} must be the ARN of a queue, as its QueueArn gives it.")
    return match[1]


def checked_token(parameter: str, token: str | None) -> str:
    """A group, deduplication or attempt id; empty if there is none."""
    if token is not None and not _TOKEN.fullmatch(token):
        raise invalid(f"{parameter} is 1 to 128 letters, digits and punctuation marks.")
    return token or ""


def receipt_handle(queue: str, lease: int, position: int) -> str:
    return _sealed(queue, receipt(lease, position))


def parse_receipt_handle(queue: str, handle: str | None) -> tuple[int, int]:
    if not handle:
        raise missing("ReceiptHandle")
    text = handle.partition("-")[0]
    try:
        lease, position = parse_receipt(text)
    except InvalidArgument:
        lease = position = 0
    if not lease or handle != _sealed(queue, text):
        text = f"{handle!r:.80} is not a receipt handle of this queue."
        raise SqsError("ReceiptHandleIsInvalid", text)
    return lease, position


def task_handle(queue: str, move: int) -> str:
    return f"{queue}:{move}"


def parse_task_handle(handle: str) -> tuple[str, int]:
    match = _TASK.fullmatch(handle)
    if match is None:
        raise SqsError("ResourceNotFoundException", "No task has that handle.")
    return match[1], int(match[2])


def _sealed(queue: str, text: str) -> str:
    """Add a checksum, which tells a mangled handle, or another queue's, from an expired one."""
    return f"{text}-{zlib.crc32(f'{queue} {text}'.encode()):08x}"
