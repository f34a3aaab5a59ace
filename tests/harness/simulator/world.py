"""Virtual time, the one source of randomness, and the trace."""

from collections import Counter
from collections.abc import Callable
from heapq import heappop, heappush
from random import Random
from typing import Any

Tracer = Callable[[str], None]


class World:
    def __init__(self, seed: int, tracer: Tracer | None = None) -> None:
        self.random = Random(seed)
        self.now = 0.0
        self.tracer = tracer
        # What happened how often, so that tests can tell a hard run from an empty one.
        self.counts: Counter[str] = Counter()
        self.busy_turns_max = float("inf")
        """How many turns in a row an actor may ask for with no pause."""
        self._agenda: list[tuple[float, int, Callable[..., None], tuple[Any, ...]]] = []
        self._serial = 0

    def after(self, delay: float, action: Callable[..., None], *arguments: Any) -> None:
        self._serial += 1
        heappush(self._agenda, (self.now + delay, self._serial, action, arguments))

    def run_until(self, condition: Callable[[], object], patience: float) -> bool:
        """Returns False if `patience` seconds pass first."""
        deadline, agenda = self.now + patience, self._agenda
        while not condition():
            if not agenda or agenda[0][0] > deadline:
                self.now = deadline
                return False
            self.now, _, action, arguments = heappop(agenda)
            action(*arguments)
        return True

    def run_for(self, seconds: float) -> None:
        deadline, agenda = self.now + seconds, self._agenda
        while agenda and agenda[0][0] <= deadline:
            self.now, _, action, arguments = heappop(agenda)
            action(*arguments)
        self.now = deadline

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def spread(self, shortest: float, longest: float) -> float:
        """A duration in which each order of magnitude is as likely as the next."""
        return float(shortest * (longest / shortest) ** self.random.random())

    def note(self, who: str, text: str) -> None:
        if self.tracer is not None:
            self.tracer(f"{self.now:10.4f}  {who:<10} {text}")
