"""How fast a backup goes: flat out on an idle cluster, and in small steps on a busy one."""

from blizzard.wire.limits import KIB, MIB

BUSY_RATE = 10_000_000
"""In bytes a second."""


class Pace:
    def __init__(self, busy_rate: int) -> None:
        self._busy_rate = busy_rate
        self.is_busy = False
        self._paid_until = float("-inf")

    @property
    def bytes_in_flight(self) -> int:
        """A client's call may wait behind all of them."""
        return 64 * KIB if self.is_busy else 16 * MIB

    @property
    def bytes_a_sync(self) -> int:
        """The disk may be the cluster's too, and a long sync would hold up its short ones."""
        return 256 * KIB if self.is_busy else 64 * MIB

    def wait(self, now: float) -> float:
        return max(0.0, self._paid_until - now) if self.is_busy else 0.0

    def spend(self, size: int, now: float) -> None:
        if self.is_busy:
            self._paid_until = max(self._paid_until, now) + size / self._busy_rate
