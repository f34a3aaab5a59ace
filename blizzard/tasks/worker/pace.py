"""How many calls to take ahead: as many as will start within a few round trips."""

import time

HORIZON_SECONDS = 0.025
PATIENCE_SECONDS = 0.1
"""A call that was taken ahead and has not started after this long goes back to its queue."""

_SLOW_SECONDS = 2 * HORIZON_SECONDS
_MEMORY = 0.9
_AHEAD_MAX = 2000
# To hand a call to a thread or coroutine takes about 0.1 ms, which is not in the call's own time.
_AHEAD_CONCURRENT_MAX = 250
_AHEAD_BYTES_MAX = 4 << 20
_CARE_SECONDS = 1.0


class Pace:
    def __init__(self, concurrency: int) -> None:
        self._concurrency = concurrency
        self._ahead_max = _AHEAD_MAX if concurrency == 1 else _AHEAD_CONCURRENT_MAX
        self.seconds = _SLOW_SECONDS
        """How long recent calls took. Until some have run, they are taken to be slow."""
        self.body_bytes = 1.0
        self._careful_until = 0.0

    @property
    def ahead(self) -> int:
        """For one process, beyond those that it is running."""
        if time.monotonic() < self._careful_until:
            return 0
        in_time = self._concurrency * int(HORIZON_SECONDS / max(self.seconds, 1e-6))
        return min(in_time, self._ahead_max, int(_AHEAD_BYTES_MAX / self.body_bytes))

    def on_ended(self, count: int, seconds: float) -> None:
        kept = _MEMORY**count
        self.seconds = kept * self.seconds + (1 - kept) * min(seconds / count, _SLOW_SECONDS)

    def on_stall(self) -> None:
        self.seconds = _SLOW_SECONDS

    def take_care(self) -> None:
        """Take none ahead for a while. If a worker is killed, all that it holds lose an attempt."""
        self._careful_until = time.monotonic() + _CARE_SECONDS
