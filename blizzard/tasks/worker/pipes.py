"""What passes between a worker and one of its children.

Down one pipe go lists of jobs, and down another a ticket for each: its number. The child starts a
job only once it has read the ticket, and the worker can read tickets back. The kernel gives each to
one reader, so the worker knows what has started, whatever state the child is in.

Up a third pipe come notes, each written as soon as there is something to say.
"""

import struct
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

TICKET = struct.Struct("=Q")
LENGTH = struct.Struct("=I")
NOTE = struct.Struct("=BQdI")
"""Its kind, the job's number, some seconds, and the length of the bytes that follow."""

DONE, FAILED, FAILED_FOR_GOOD = range(3)
"""With how long the job took, and its result or error."""
STARTED = 3
"""With the monotonic time by which it must end. Only for a task that has a timeout."""
PROGRESS = 4
READY = 5


class Job(Struct, array_like=True, gc=False):
    number: int
    id: str
    queue: str
    attempts: int
    body: bytes
    headers: dict[str, Any]


class Launch(NamedTuple):
    """All that a child needs to start, but for its pipes."""

    app: str
    concurrency: int
    address: str | None
    key_file: str | None


encode_jobs = msgspec.msgpack.Encoder().encode
decode_jobs = msgspec.msgpack.Decoder(list[Job]).decode
