"""A call that the worker holds."""

from msgspec import Struct

from blizzard import AsyncMessage
from blizzard.tasks.policy import Policy
from blizzard.tasks.worker.pipes import Job


class Held(Struct, eq=False, gc=False):
    message: AsyncMessage
    job: Job
    task: str
    policy: Policy
    sent_at: float = 0.0
    seconds: float = 0.0
    result: bytes = b""
