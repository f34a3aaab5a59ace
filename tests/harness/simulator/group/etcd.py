"""etcd as a group of masters sees it: one linearizable value, and leases in virtual time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from blizzard.actors.master.failover.group_record import LEASE_SECONDS, GroupRecord, View
from tests.harness.simulator.network import Network
from tests.harness.simulator.world import World

ETCD = "etcd"
# A real etcd looks for expired leases twice a second.
_SWEEP_SECONDS = 0.5
_LATE_SECONDS_MAX = 6.0


@dataclass(slots=True)
class _Lease:
    ends: float


class SimEtcd:
    def __init__(self, world: World) -> None:
        self._world = world
        self.text = b""
        self.group_record: GroupRecord | None = None
        self.flakiness = 0.0
        """The chance that a call fails although etcd is up and can be reached."""
        self.is_up = True
        self.on_write: Callable[[], None] = lambda: None
        self.late_writes: list[Callable[[], None]] = []
        """Swaps that their callers saw fail, and that may yet take effect."""
        self._leases: list[_Lease] = []
        self._leading: _Lease | None = None

    def stop(self) -> None:
        self._world.note(ETCD, "STOPS")
        self._sweep()
        self.is_up = False

    def start(self) -> None:
        """Every lease that was running gets a whole new term, even if its holder is dead."""
        if not self.is_up:
            self._world.note(ETCD, "STARTS")
            self.is_up = True
            for lease in self._leases:
                lease.ends = self._world.now + LEASE_SECONDS

    def lose_data(self) -> None:
        self._world.note(ETCD, "LOSES ITS DATA")
        self.text, self.group_record, self._leading = b"", None, None
        self._leases.clear()
        self.late_writes.clear()

    def view(self) -> View:
        self._sweep()
        return View(self.text, self._leading is not None)

    def keep_alive(self, lease: _Lease | None) -> _Lease | None:
        if lease is None or not self._exists(lease) or lease.ends <= self._world.now:
            return None
        lease.ends = self._world.now + LEASE_SECONDS
        return lease

    def grant(self) -> _Lease:
        self._leases.append(_Lease(self._world.now + LEASE_SECONDS))
        return self._leases[-1]

    def revoke(self, lease: _Lease | None) -> None:
        self._leases = [each for each in self._leases if each is not lease]
        if self._leading is lease:
            self._leading = None

    def swap(self, old: bytes, new: bytes, lease: _Lease) -> None:
        self._sweep()
        if self.text == old and self._exists(lease):
            self._leading = lease
            self.put(new)

    def put(self, text: bytes) -> None:
        self.text, self.group_record = text, View(text, False).group_record()
        self._world.note(ETCD, f"HOLDS {self.group_record}")
        self.on_write()

    def land(self, write: Callable[[], None]) -> None:
        if write in self.late_writes:
            self.late_writes.remove(write)
            if self.is_up:
                before = self.text
                write()
                self._world.counts["late swaps"] += self.text != before

    def _exists(self, lease: _Lease) -> bool:
        return any(each is lease for each in self._leases)

    def _sweep(self) -> None:
        if self.is_up:
            swept = self._world.now // _SWEEP_SECONDS * _SWEEP_SECONDS
            for lease in [each for each in self._leases if each.ends <= swept]:
                self.revoke(lease)


class SimRegistry:
    """The connection of one run of one master."""

    def __init__(self, etcd: SimEtcd, world: World, network: Network, name: str) -> None:
        self._etcd = etcd
        self._world = world
        self._network = network
        self._name = name
        self._lease: _Lease | None = None
        self.loses_swaps = False

    def read(self) -> View:
        self._send()
        return self._answer()

    def renew(self) -> View:
        self._send()
        self._lease = self._etcd.keep_alive(self._lease)
        return self._answer()

    def swap(self, old: bytes, new: bytes) -> View:
        etcd, world = self._etcd, self._world
        self._send()
        if self.loses_swaps:
            raise OSError("the request was lost")
        self._lease = etcd.keep_alive(self._lease) or etcd.grant()
        write = partial(etcd.swap, old, new, self._lease)
        if world.chance(etcd.flakiness):
            etcd.late_writes.append(write)
            world.after(world.spread(0.05, _LATE_SECONDS_MAX), etcd.land, write)
            raise OSError("the request is still on its way")
        write()
        return self._answer()

    def close(self) -> None:
        if self._is_reachable():
            self._etcd.revoke(self._lease)

    def _is_reachable(self) -> bool:
        return self._etcd.is_up and not self._network.is_cut(self._name, ETCD)

    def _send(self) -> None:
        if not self._is_reachable() or self._world.chance(self._etcd.flakiness / 2):
            raise OSError("the request was lost")

    def _answer(self) -> View:
        if self._network.is_cut(ETCD, self._name) or self._world.chance(self._etcd.flakiness / 2):
            raise OSError("the answer was lost")
        return self._etcd.view()
