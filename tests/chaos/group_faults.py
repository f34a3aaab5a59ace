"""What is done to a group of masters, its etcd and its network, on top of the nodes' faults."""

import itertools
import math
import shutil
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from random import Random
from typing import Any

from blizzard import Client, Unreachable
from blizzard.actors.master.failover.group_record import GroupRecord
from tests.chaos.faults import Crashed, Fault, Faults, Stuck
from tests.chaos.hosts import CLIENTS, ETCDS, MASTERS, Hosts

# On both sides of the leader's patience with a standby, and of its lease.
_CUT_SECONDS = (0.5, 1.8, 3.0, 6.0)
_STRANDED_SECONDS = 5.0
_SYNC_SECONDS_MAX = 20
_STOP_SECONDS_MAX = _STEP_DOWN_SECONDS_MAX = 30
_LAST_SWAP_SECONDS = 0.3


def are_in_sync(status: dict[str, Any], faults: Faults) -> bool:
    in_sync = {master["id"] for master in status["masters"] if master["in_sync"]}
    return in_sync == set(map(faults.id_of, MASTERS))


class GroupFaults(Faults):
    def __init__(
        self,
        hosts: Hosts,
        admin: Client,
        random: Random,
        tolerate: int,
        report: Callable[[str], None],
    ) -> None:
        super().__init__(hosts, admin, random, tolerate, report)
        self._hosts = hosts
        self._cut_until: dict[tuple[str, str], float] = {}
        self._last_leader = MASTERS[0]
        # Even the shortest run meets those that matter most, from the last to the first.
        self._deck = [self._pause_etcd, self._kill_etcd, self._wipe_leader, self._slow_node]
        self._deck.append(self._strand_leader)

    def end_outages(self, now: float) -> None:
        for link in [link for link, until in self._cut_until.items() if until <= now]:
            del self._cut_until[link]
            self._hosts.network.mend(*link)
        super().end_outages(now)
        for name in self._untouched(ETCDS):
            if (status := self._hosts.exit_status(name)) is not None:
                super()._on_exit(name, status)

    def _on_exit(self, name: str, status: int) -> None:
        if not self._hosts.was_deposed(name):
            super()._on_exit(name, status)
        self._report(f"{name} was deposed")
        self._killed_until[name] = time.monotonic()

    def _new_deck(self) -> list[Fault]:
        return [
            *(self._kill_node, self._pause_node, self._wipe, self._join, self._retire),
            *(self._kill_leader, self._pause_leader, self._stop_leader, self._wipe_leader),
            *(self._kill_standby, self._pause_standby, self._stop_standby, self._wipe_standby),
            *(self._isolate_leader, self._cut_leader_from_some, self._cut_one_way, self._split),
            *(self._kill_etcd, self._isolate_etcd, self._kill_several, self._kill_everything),
            *(self._kill_etcd, self._pause_etcd, self._pause_etcd, self._slow_node),
            *(self._strand_leader, self._maroon_leader),
        ]

    def _leader(self) -> str:
        """The latest to have led, as far as etcd can be asked."""
        if (group_record := self._group_record()) and group_record.leader:
            names = {self._hosts.address_of(name): name for name in MASTERS}
            self._last_leader = names[group_record.leader.address]
        return self._last_leader

    def _group_record(self) -> GroupRecord | None:
        running = self._untouched(ETCDS)
        return self._hosts.group_record(running) if 2 * len(running) > len(ETCDS) else None

    def _standbys(self) -> list[str]:
        leader = self._leader()
        return [name for name in MASTERS if name != leader]

    def _kill_leader(self) -> str:
        return self._kill(self._pick([self._leader()]))

    def _kill_standby(self) -> str:
        return self._kill(self._pick(self._standbys(), self._random.randint(1, 2)))

    def _pause_leader(self) -> str:
        return self._pause(self._pick([self._leader()]))

    def _pause_standby(self) -> str:
        return self._pause(self._pick(self._standbys(), self._random.randint(1, 2)))

    def _stop_leader(self) -> str:
        return self._stop(self._pick([self._leader()]))

    def _stop_standby(self) -> str:
        return self._stop(self._pick(self._standbys()))

    def _wipe_leader(self) -> str:
        return self._wipe_master(self._pick([self._leader()]))

    def _wipe_standby(self) -> str:
        return self._wipe_master(self._pick(self._standbys()))

    def _kill_etcd(self) -> str:
        return self._kill(self._some_etcds())

    def _pause_etcd(self) -> str:
        return self._pause(self._some_etcds())

    def _some_etcds(self) -> list[str]:
        """Most often a minority."""
        return self._pick(ETCDS, self._random.choice([1, 1, 1, 2, 3]))

    def _kill_everything(self) -> str:
        self._paused_until.clear()
        self._end_slowness(math.inf)
        return self._kill([*ETCDS, *MASTERS, *self.nodes])

    def _stop(self, names: list[str]) -> str:
        for name in names:
            self._hosts.signal(name, signal.SIGTERM)
            deadline = time.monotonic() + _STOP_SECONDS_MAX
            while (status := self._hosts.exit_status(name)) is None:
                if time.monotonic() > deadline:
                    raise Crashed(f"{name} still runs {_STOP_SECONDS_MAX} s after SIGTERM")
                time.sleep(0.01)
            if status and not self._hosts.was_deposed(name):
                raise Crashed(f"{name} ended with status {status} on SIGTERM")
            self._killed_until[name] = self._outage_end()
        return " ".join(names)

    def _wipe_master(self, names: list[str]) -> str:
        for name in names:
            # Behind a cut, its last swap could reach etcd long after its death.
            is_cut = any(not set(link).isdisjoint(ETCDS) for link in self._cut_until)
            # So could one that lies with a paused member.
            is_cut |= not self._paused_until.keys().isdisjoint(ETCDS)
            if is_cut or not self._another_is_listed(name):
                return ""
            self._kill([name])
            # It may have dropped its standbys just before it died.
            time.sleep(_LAST_SWAP_SECONDS)
            if not self._another_is_listed(name):
                self._report(f"{name} was killed, but is the last in sync and is not wiped")
                return ""
            shutil.rmtree(self._hosts.directory / name)
            self._hosts.start(name)
            del self._killed_until[name]
        return " ".join(names)

    def _another_is_listed(self, name: str) -> bool:
        # By id, since the roll may still list a directory that has been wiped.
        others = {self.id_of(other) for other in MASTERS if other != name}
        group_record = self._group_record()
        return group_record is not None and any(
            instance.id in others for instance in group_record.in_sync
        )

    def _hosts_but(self, *names: str) -> list[str]:
        return [host for host in (*MASTERS, *ETCDS, CLIENTS, *self.nodes) if host not in names]

    def _some(self, hosts: list[str]) -> list[str]:
        return self._random.sample(hosts, self._random.randint(1, len(hosts) - 1))

    def _isolate_leader(self) -> str:
        leader = self._leader()
        return self._cut([leader], self._hosts_but(leader))

    def _strand_leader(self) -> str:
        """It keeps the clients and nodes, and so every chance to confirm what its successor lacks.

        No other fault runs meanwhile, since most would spoil that chance.
        """
        if not self._come_into_sync():
            return ""
        leader = self._leader()
        side = [leader, CLIENTS, *self.nodes]
        self._cut(side, self._hosts_but(*side))
        time.sleep(_STRANDED_SECONDS)
        self.end_outages(math.inf)
        return f"{leader}, for the last {_STRANDED_SECONDS} s"

    def _maroon_leader(self) -> str:
        """It keeps etcd alone, and so its lease, until it gives that up."""
        if not self._come_into_sync():
            return ""
        leader, started = self._leader(), time.monotonic()
        # Links go one by one. If the standbys' went well before the nodes', it would rightly drop
        # the standbys, and then none could succeed it.
        self._cut([leader], self._hosts_but(leader, *ETCDS)[::-1])
        while self._leader() == leader:
            if time.monotonic() > started + _STEP_DOWN_SECONDS_MAX:
                raise Stuck(f"{leader} reaches only etcd, and has led for too long like that")
            time.sleep(0.1)
        self.end_outages(math.inf)
        return f"{leader}, succeeded after {time.monotonic() - started:.1f} s"

    def _come_into_sync(self) -> bool:
        self.end_outages(math.inf)
        deadline = time.monotonic() + _SYNC_SECONDS_MAX
        while not self._all_are_in_sync():
            if time.monotonic() > deadline:
                return False
            time.sleep(0.1)
            self.end_outages(math.inf)
        return True

    def _all_are_in_sync(self) -> bool:
        with suppress(Unreachable):
            return are_in_sync(self._admin.status(), self)
        return False

    def _cut_leader_from_some(self) -> str:
        leader = self._leader()
        return self._cut([leader], self._some([*self._standbys(), *ETCDS, CLIENTS]))

    def _cut_one_way(self) -> str:
        host = self._random.choice([self._leader(), *MASTERS, *self._pick(self.nodes)])
        sides = [[host], self._some(self._hosts_but(host))]
        self._random.shuffle(sides)
        return self._cut(sides[0], sides[1], both_ways=False)

    def _split(self) -> str:
        side = self._some(self._hosts_but())
        return self._cut(side, self._hosts_but(*side))

    def _isolate_etcd(self) -> str:
        return self._cut(ETCDS, MASTERS)

    def _cut(self, sources: list[str], targets: list[str], both_ways: bool = True) -> str:
        links = list(itertools.product(sources, targets))
        if both_ways:
            links += itertools.product(targets, sources)
        for link in links:
            self._hosts.network.cut(*link)
        seconds = self._random.choice(_CUT_SECONDS)
        self._cut_until |= dict.fromkeys(links, time.monotonic() + seconds)
        arrow = "<->" if both_ways else "->"
        return f"{' '.join(sources)} {arrow} {' '.join(targets)}, for {seconds} s"
