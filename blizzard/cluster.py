"""A whole cluster on this machine, in one call."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from blizzard.supervisor import Supervisor


class LocalCluster:
    """A master and `nodes` nodes, as child processes on free loopback ports.

    Data and logs are kept in `dir`. If a cluster ran there before, it is reopened with all of its
    nodes. The processes end on `close()`, or when this process does.
    """

    # Extra command-line flags, for tests to set in a subclass.
    _master_flags: Sequence[str] = ()
    _node_flags: Sequence[str] = ()
    _key_file = ""

    def __init__(self, dir: str | os.PathLike[str], nodes: int = 3) -> None:
        master_flags = [*self._master_flags, *(["--one-node"] if nodes == 1 else [])]
        self._processes = Supervisor(
            Path(dir), "tcp://127.0.0.1:0", master_flags, self._node_flags, self._key_file
        )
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
        """Stop the processes. The data stays."""
        self._processes.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
