"""Hosts as network namespaces on one bridge, and the cuts between them.

The namespaces have no names. Only descriptors and processes hold them, so they end with the run.
"""

import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_CLONE_NEWPID, _CLONE_NEWNET = 0x20000000, 0x40000000
_PR_SET_PDEATHSIG = 1
_NOBODYS_HARDWARE_ADDRESS = "02:00:00:00:00:00"

_libc = ctypes.CDLL(None, use_errno=True)


def confine_processes() -> None:
    """Go on as the first process of a PID namespace, whose end kills all others, even paused ones.

    The caller stays behind to pass on the exit status. Call it before any thread starts.
    """
    _call("unshare", _CLONE_NEWPID)
    if child := os.fork():
        sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    _call("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL)


class Network:
    def __init__(self) -> None:
        self._hosts: dict[str, int] = {}
        self._switch = _new_namespace()
        _ip(self._switch, "link add name switch up type bridge")

    def address_of(self, host: str) -> str:
        """A host is made when it is first named."""
        if host not in self._hosts:
            self._add(host)
        high, low = divmod(list(self._hosts).index(host) + 1, 256)
        return f"10.77.{high}.{low}"

    @contextmanager
    def on(self, host: str) -> Iterator[None]:
        """Sockets, threads and processes that this thread makes meanwhile are on that host."""
        self.address_of(host)
        with _inside(self._hosts[host]):
            yield

    def cut(self, source: str, target: str) -> None:
        """One way only. Packets vanish, where a blackhole route would tell the sender at once."""
        entry = f"{self.address_of(target)} dev eth0 lladdr {_NOBODYS_HARDWARE_ADDRESS}"
        _ip(self._hosts[source], f"neighbour replace {entry} nud permanent")

    def mend(self, source: str, target: str) -> None:
        _ip(self._hosts[source], f"neighbour delete {self.address_of(target)} dev eth0")

    def _add(self, host: str) -> None:
        namespace = self._hosts[host] = _new_namespace()
        _ip(
            self._switch,
            f"link add name {host} type veth peer name eth0 netns /proc/self/fd/{namespace}",
            f"link set dev {host} master switch up",
            passing=(namespace,),
        )
        _ip(
            namespace,
            f"address add {self.address_of(host)}/16 dev eth0",
            "link set dev eth0 up",
            "link set dev lo up",
        )


def _own_namespace() -> int:
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


def _new_namespace() -> int:
    with _returning():
        _call("unshare", _CLONE_NEWNET)
        return _own_namespace()


@contextmanager
def _inside(namespace: int) -> Iterator[None]:
    with _returning():
        _call("setns", namespace, _CLONE_NEWNET)
        yield


@contextmanager
def _returning() -> Iterator[None]:
    home = _own_namespace()
    try:
        yield
    finally:
        _call("setns", home, _CLONE_NEWNET)
        os.close(home)


def _ip(namespace: int, *commands: str, passing: tuple[int, ...] = ()) -> None:
    with _inside(namespace):
        result = subprocess.run(
            ["ip", "-batch", "-"],
            input="\n".join(commands) + "\n",
            capture_output=True,
            text=True,
            pass_fds=passing,
            check=False,
        )
    if result.returncode:
        raise OSError(f"ip could not {'; '.join(commands)}: {' '.join(result.stderr.split())}")


def _call(function: str, *arguments: int) -> None:
    if getattr(_libc, function)(*arguments):
        reason = os.strerror(ctypes.get_errno())
        raise OSError(f"{function}: {reason}; namespaces need CAP_SYS_ADMIN and CAP_NET_ADMIN")
