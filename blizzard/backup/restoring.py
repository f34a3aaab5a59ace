"""Restoring a backup into real directories, laid out as `blizzard up` has them."""

import shutil
from contextlib import ExitStack, closing
from pathlib import Path
from random import SystemRandom
from typing import NamedTuple

from blizzard.actors.runtime.process import CHECKPOINT_FILE
from blizzard.actors.runtime.storage.checkpoints import SqliteStore
from blizzard.actors.runtime.storage.directory import Identity, locked
from blizzard.actors.runtime.storage.disk import FileDisk
from blizzard.actors.runtime.storage.volume import Tuning, Volume
from blizzard.backup import files
from blizzard.backup.rebuilding import load_state, rebuild
from blizzard.supervisor import MASTER
from blizzard.wire.errors import InvalidArgument
from blizzard.wire.versions import FIRST_VERSION


class Restored(NamedTuple):
    manifest: files.Manifest
    nodes: int
    copies_wanted: int
    """By the most demanding queue or topic."""


def check_backup(backup: Path, on_progress: files.OnProgress) -> files.Manifest:
    if not backup.is_dir():
        raise InvalidArgument(f"{backup} is not a directory; name one that `blizzard backup` wrote")
    return files.verify(FileDisk(backup), str(backup), on_progress)


def restore_backup(
    backup: Path, directory: Path, nodes: int | None, on_progress: files.OnProgress
) -> Restored:
    """By default with as many nodes as the cluster had. If it fails, it leaves nothing behind."""
    _require_empty(directory)
    manifest, source = check_backup(backup, on_progress), FileDisk(backup)
    state, random = load_state(source, Tuning()), SystemRandom()
    nodes = nodes or max(1, sum(not row.retiring for row in state.root.nodes.values()))
    cluster = random.randbytes(8).hex()
    paths = [directory / MASTER, *(directory / f"node-{n}" for n in range(1, nodes + 1))]

    def new_volume(path: Path, role: str, version: int) -> Volume:
        stack.enter_context(locked(path))
        store = stack.enter_context(closing(SqliteStore(path / CHECKPOINT_FILE)))
        identity = Identity(version, role, random.randbytes(5).hex(), cluster)
        return Volume(str(path), identity, FileDisk(path), store, Tuning())

    with locked(directory):
        _require_empty(directory)
        try:
            with ExitStack() as stack:
                master = new_volume(paths[0], "master", manifest.version)
                volumes = [new_volume(path, "node", FIRST_VERSION) for path in paths[1:]]
                rebuild(source, str(backup), state, master, volumes, random, on_progress)
        except BaseException:
            for path in paths:
                shutil.rmtree(path, ignore_errors=True)
            raise
    in_use = [number for number, row in state.root.queue_rows.items() if not row.deleted]
    return Restored(manifest, nodes, state.copies_wanted(in_use))


def _require_empty(directory: Path) -> None:
    if directory.is_dir() and any(path.name != "lost+found" for path in directory.iterdir()):
        raise InvalidArgument(f"{directory} is not empty; restore into a new directory")
