"""The one value that a group keeps in etcd, and how a master reads and replaces it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol

import msgspec
import structlog

from blizzard.actors.runtime.contract import Finished, Offload, Outbox
from blizzard.wire.errors import CannotStart
from blizzard.wire.group import MasterInstance

GROUP_RECORD_VERSION = 1
LEASE_SECONDS = 2
ETCD_CALL = "etcd call"
_CAUSES_LOGGED_MAX = 16
_RETRY_SECONDS = 0.1

logger = structlog.get_logger()


class GroupRecord(msgspec.Struct, frozen=True):
    """Only a master that is `in_sync` may lead. `serial` grows with every write."""

    version: int
    cluster: str
    epoch: int
    serial: int
    leader: MasterInstance | None
    publisher: str
    in_sync: tuple[MasterInstance, ...]

    @property
    def age(self) -> tuple[int, int]:
        return self.epoch, self.serial


class View(NamedTuple):
    """`text` is the group record as stored, or empty. `is_led`: the leader's etcd lease runs."""

    text: bytes
    is_led: bool

    def group_record(self) -> GroupRecord | None:
        if not self.text:
            return None
        try:
            group_record = msgspec.json.decode(self.text, type=GroupRecord)
            if group_record.version != GROUP_RECORD_VERSION:
                raise ValueError(
                    f"it has version {group_record.version}, not {GROUP_RECORD_VERSION}"
                )
        except ValueError as error:
            raise CannotStart(
                f"the group's record in etcd cannot be read ({error}); "
                "upgrade Blizzard, or choose another --group"
            ) from None
        return group_record


class Registry(Protocol):
    """Where the group record is kept: etcd, or the simulator's stand-in.

    Each call blocks. After an `OSError`, a swap may have happened, or may happen yet.
    """

    def read(self) -> View: ...

    def renew(self) -> View:
        """Renew this master's lease, if it still runs, and then read."""

    def swap(self, old: bytes, new: bytes) -> View:
        """If the group record is still `old`, replace it and hold the etcd lease. Then read."""


class EtcdCalls:
    """Calls the registry off the loop, one call at a time, so that answers come in order."""

    def __init__(self, registry: Registry, outbox: Outbox) -> None:
        self._registry = registry
        self._outbox = outbox
        self._running = False
        self._not_before = float("-inf")
        self._asked = float("-inf")
        self._serial = 0
        self._written: bytes | None = None
        self._is_renewing = False
        self.lease_ends = float("-inf")
        """The lease that this master leads under is sure to run until then."""
        self.trouble = ""
        """Why the latest call failed."""
        self._logged: set[str] = set()

    def is_free(self, now: float) -> bool:
        return not self._running and now >= self._not_before

    def is_due(self, interval: float, now: float) -> bool:
        return self.is_free(now) and (bool(self.trouble) or now - self._asked >= interval)

    def read(self, now: float) -> None:
        self._run(self._registry.read, now)

    def renew(self, now: float) -> None:
        self._run(self._registry.renew, now)
        self._is_renewing = True

    def swap(self, old: View, new: GroupRecord, now: float) -> None:
        # Each swap has its own serial, so a delayed earlier swap is never mistaken for this one.
        self._serial = max(new.serial, self._serial + 1)
        text = msgspec.json.encode(msgspec.structs.replace(new, serial=self._serial))
        self._run(partial(self._registry.swap, old.text, text), now)
        self._written = text

    def on_finished(self, event: Finished, now: float) -> View | None:
        self._running = False
        if isinstance(event.result, View):
            if self.trouble:
                logger.info("etcd answers again")
            self.trouble = ""
            self._logged.clear()
            self._note_lease(event.result, now)
            return event.result
        self.trouble, self._not_before = str(event.error), now + _RETRY_SECONDS
        # The first cause is often only that etcd has yet to start.
        if self.trouble not in self._logged and len(self._logged) < _CAUSES_LOGGED_MAX:
            self._logged.add(self.trouble)
            logger.warning("etcd does not answer; still trying", error=self.trouble)
        return None

    def _note_lease(self, view: View, now: float) -> None:
        # etcd shows a lease for a while after it has ceased to renew it. So a renewal counts only
        # if the lease cannot have run out first, and otherwise it takes a swap to be sure again.
        is_renewed = self._is_renewing and now < self.lease_ends
        if not view.is_led:
            self.lease_ends = float("-inf")
        elif is_renewed or view.text == self._written:
            self.lease_ends = self._asked + LEASE_SECONDS

    def _run(self, call: Callable[[], View], now: float) -> None:
        self._running, self._asked, self._is_renewing, self._written = True, now, False, None
        self._outbox.add(Offload(ETCD_CALL, call))
