"""A whole cluster on this machine, in one call."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from blizzard.actors.runtime.system import require_unix
from blizzard.supervisor import Supervisor


class LocalCluster:
    """A master and `nodes` nodes, as child processes on free loopback ports.

    Data and logs are kept in `dir`. If a cluster ran there before, it is reopened with all of its
    nodes. Without `dir` they are in a temporary directory, which goes when the cluster does. The
    processes end on `close()`, or when this process does.
    """

    # Extra command-line flags, for tests to set in a subclass.
    _master_flags: Sequence[str] = ()
    _node_flags: Sequence[str] = ()
    _key_file = ""

    def __init__(self, dir: str | os.PathLike[str] | None = None, nodes: int = 3) -> None:
        require_unix("LocalCluster")
        directory = Path(tempfile.mkdtemp(prefix="blizzard-") if dir is None else dir)
        master_flags = [*self._master_flags, *(["--one-node"] if nodes == 1 else [])]
        self._processes = Supervisor(
            directory, "tcp://127.0.0.1:0", master_flags, self._node_flags, self._key_file
        )
        self._discard = None
        if dir is None:
            # At exit, and not when this object is dropped: a program may keep only the address.
            self._discard = weakref.finalize(LocalCluster, _discard, self._processes, os.getpid())
        try:
            self._processes.start_cluster(nodes)
        except BaseException:
            self.close()
            raise

    @property
    def address(self) -> str:
        """The master's address, for `Client`."""
        return self._processes.address

    def close(self) -> None:
        """Stop the processes. The data stays, if it is in a `dir` that was given."""
        self._processes.close()
        if self._discard is not None:
            self._discard()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _discard(processes: Supervisor, owner: int) -> None:
    # A forked child gets here too, when it exits.
    if os.getpid() == owner:
        processes.close()
        shutil.rmtree(processes.directory, ignore_errors=True)
