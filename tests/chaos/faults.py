"""What is done to the processes. Only a wipe destroys data, so only wipes are rationed."""

import json
import math
import shutil
import signal
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from random import Random

from blizzard import Client, NotDone, OutcomeUnknown, Unreachable
from blizzard.actors.client.api.handles import operations_of
from blizzard.actors.runtime.storage.directory import IDENTITY_FILE
from blizzard.supervisor import MASTER, NODE_NAME, Supervisor
from blizzard.wire.commands import Retire
from tests.harness.slowing import Slowing

# On both sides of the master's --dead-after, and of the hasty clients' timeout.
_OUTAGE_SECONDS = (0.0, 0.3, 0.8, 1.5, 4.0)
# On both sides of the time that the master takes to notice.
_SLOW_SECONDS = (2.0, 6.0, 12.0)
_EXTRA_NODES_MAX = 2

Fault = Callable[[], str | None]
"""Returns its victims, or nothing if it could not strike."""


class Crashed(Exception):
    """A process ended though nothing was done to it."""


class Stuck(Exception):
    """A cluster made no progress where it should."""


class Faults:
    def __init__(
        self,
        processes: Supervisor,
        admin: Client,
        random: Random,
        tolerate: int,
        report: Callable[[str], None],
    ) -> None:
        self._processes = processes
        self._admin = admin
        self._random = random
        self._tolerate = tolerate
        self._report = report
        self._usual_nodes = len(self.nodes)
        self._killed_until: dict[str, float] = {}
        self._paused_until: dict[str, float] = {}
        self._slowed: dict[str, tuple[Slowing, float]] = {}
        self._wiped: set[str] = set()
        self._unrepaired_wipes = 0
        self._retiring: set[str] = set()
        self._deck: list[Fault] = []
        self.counts: Counter[str] = Counter()

    @property
    def nodes(self) -> list[str]:
        return [name for name in self._servers() if NODE_NAME.fullmatch(name)]

    def id_of(self, name: str) -> str:
        return json.loads((self._processes.directory / name / IDENTITY_FILE).read_text())["id"]

    def strike(self) -> None:
        """Kinds are dealt from a shuffled deck, so that even a short run meets most of them."""
        if not self._deck:
            self._deck = self._new_deck()
            self._random.shuffle(self._deck)
        fault = self._deck.pop()
        if victims := fault():
            kind = fault.__name__.strip("_").replace("_", " ")
            self.counts[kind] += 1
            self._report(f"{kind}: {victims}")

    def end_outages(self, now: float) -> None:
        """End those that are due by `now`, and look for processes that died by themselves."""
        self._end_slowness(now)
        for name in [name for name, until in self._paused_until.items() if until <= now]:
            del self._paused_until[name]
            self._processes.signal(name, signal.SIGCONT)
        due = [name for name, until in self._killed_until.items() if until <= now]
        self._processes.start(*(name for name in due if not self._processes.is_retired(name)))
        for name in due:
            del self._killed_until[name]
        for name in self._untouched(self._servers()):
            status = self._processes.exit_status(name)
            if status is not None and not self._processes.is_retired(name):
                self._on_exit(name, status)

    def close(self) -> None:
        self._end_slowness(math.inf)

    def _end_slowness(self, now: float) -> None:
        for name in [name for name, (_, until) in self._slowed.items() if until <= now]:
            self._slowed.pop(name)[0].close()

    def _on_exit(self, name: str, status: int) -> None:
        raise Crashed(f"{name} ended by itself with status {status}")

    def _new_deck(self) -> list[Fault]:
        return [
            *(self._kill_node, self._pause_node, self._wipe, self._wipe, self._join),
            *(self._kill_master, self._pause_master, self._kill_several, self._retire),
            self._slow_node,
        ]

    def _servers(self) -> list[str]:
        return [name for name in self._processes.names if not self._processes.is_retired(name)]

    def _untouched(self, names: list[str]) -> list[str]:
        touched = {*self._killed_until, *self._paused_until, *self._slowed}
        return [name for name in names if name not in touched]

    def _pick(self, names: list[str], count: int = 1) -> list[str]:
        names = self._untouched(names)
        return self._random.sample(names, min(count, len(names)))

    def _outage_end(self) -> float:
        return time.monotonic() + self._random.choice(_OUTAGE_SECONDS)

    def _kill(self, names: list[str]) -> str:
        self._processes.kill(*names)
        self._killed_until |= dict.fromkeys(names, self._outage_end())
        return " ".join(names)

    def _pause(self, names: list[str]) -> str:
        for name in names:
            self._processes.signal(name, signal.SIGSTOP)
            self._paused_until[name] = self._outage_end()
        return " ".join(names)

    def _kill_node(self) -> str:
        return self._kill(self._pick(self.nodes))

    def _kill_master(self) -> str:
        return self._kill(self._pick([MASTER]))

    def _kill_several(self) -> str:
        names = self._servers()
        return self._kill(self._pick(names, self._random.randint(2, len(names))))

    def _pause_node(self) -> str:
        return self._pause(self._pick(self.nodes))

    def _slow_node(self) -> str:
        names = self._pick(self.nodes)
        for name in names:
            until = time.monotonic() + self._random.choice(_SLOW_SECONDS)
            self._slowed[name] = Slowing(partial(self._processes.signal, name)), until
        return " ".join(names)

    def _pause_master(self) -> str:
        return self._pause(self._pick([MASTER]))

    def _wipe(self) -> str:
        if self._unrepaired_wipes and self._repair_has_ended():
            self._unrepaired_wipes = 0
        names = self._pick(self._staying(), self._tolerate - self._unrepaired_wipes)
        self._kill(names)
        for name in names:
            self._wiped.add(self.id_of(name))
            self._unrepaired_wipes += 1
            shutil.rmtree(self._processes.directory / name)
        return " ".join(names)

    def _repair_has_ended(self) -> bool:
        try:
            status = self._admin.status()
        except Unreachable:
            return False
        # Until the master has missed a wiped node, it still counts that node's copies.
        noticed = all(n["state"] == "dead" for n in status["nodes"] if n["id"] in self._wiped)
        return noticed and status["safe"]

    def _staying(self) -> list[str]:
        return [name for name in self.nodes if name not in self._retiring]

    def _join(self) -> str | None:
        if len(self.nodes) >= self._usual_nodes + _EXTRA_NODES_MAX:
            return None
        name = f"node-{len(self._processes.names)}"
        self._processes.start(name)
        return name

    def _retire(self) -> str | None:
        if len(self._staying()) <= self._usual_nodes:
            return None
        for name in self._pick(self._staying()):
            with suppress(NotDone):
                with suppress(OutcomeUnknown):
                    operations = operations_of(self._admin)
                    operations.result(operations.command(Retire(self.id_of(name))))
                self._retiring.add(name)
                return name
        return None
