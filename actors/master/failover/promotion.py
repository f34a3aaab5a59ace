"""`blizzard promote`: an operator declares which master's directory has the state to keep."""

from contextlib import closing
from pathlib import Path

import msgspec

from blizzard.actors.master.failover.etcd import Etcd, EtcdSettings
from blizzard.actors.master.failover.group_record import GROUP_RECORD_VERSION, GroupRecord, Registry
from blizzard.actors.master.state.journal import Journal
from blizzard.actors.runtime.process import open_volume
from blizzard.actors.runtime.storage.directory import IDENTITY_FILE, Identity, save_identity
from blizzard.wire.errors import BlizzardError, CannotStart
from blizzard.wire.group import MasterInstance


def promote(directory: Path, etcd: EtcdSettings | None) -> None:
    """Make it the only master of its group that may lead or, with no `etcd`, a single master."""
    if not (directory / IDENTITY_FILE).exists():
        raise CannotStart(f"{directory} is not a master's directory; check --dir")
    with open_volume(directory, "master") as volume:
        state = Journal(volume, 0.0, 0.0).state
        if state.is_empty:
            raise CannotStart(f"{directory} has never had the queues; promote another master")
        if etcd is None:
            save_identity(volume.disk, msgspec.structs.replace(volume.identity, group=""))
            return
        with closing(Etcd(etcd)) as registry:
            try:
                list_alone(registry, volume.identity, state.root.epoch)
            except OSError as error:
                raise BlizzardError(f"{error}; check --etcd, and run this again") from None


def list_alone(registry: Registry, identity: Identity, epoch: int) -> None:
    view = registry.read()
    old = view.group_record()
    if view.is_led:
        raise CannotStart("the group has a leader; start this master, and it becomes a standby")
    if old is not None and old.cluster != identity.cluster:
        raise CannotStart("that group belongs to another cluster; choose another --group")
    epoch, serial = (epoch, 0) if old is None else (max(epoch, old.epoch), old.serial)
    # No instance has boot 0, so the master will still check itself against what nodes have seen.
    in_sync = (MasterInstance(identity.id, 0, ""),)
    new = GroupRecord(
        GROUP_RECORD_VERSION, identity.cluster, epoch + 1, serial + 1, None, "", in_sync
    )
    if registry.swap(view.text, msgspec.json.encode(new)).group_record() != new:
        raise CannotStart("another master has just taken the lead; see `blizzard status`")
