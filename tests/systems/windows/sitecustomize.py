"""Takes from a Python on Linux what Windows lacks."""

import _signal
import asyncio
import ctypes
import os
import select
import selectors
import signal
import socket
import sys

_SIGNALS = {"SIGABRT", "SIGFPE", "SIGILL", "SIGINT", "SIGSEGV", "SIGTERM"}
_MISSING = {
    os: "fork register_at_fork killpg setsid getuid geteuid fchown pread pwrite pwritev fdatasync "
    "posix_fallocate sched_getaffinity set_blocking uname O_DIRECTORY O_NONBLOCK O_ASYNC",
    select: "epoll poll",
    signal: "alarm setitimer siginterrupt pthread_sigmask pthread_kill sigwait",
    socket: "AF_UNIX",
}


def _unsupported(*_):
    raise NotImplementedError


def _tcp_pair():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return socket.create_connection(listener.getsockname()), listener.accept()[0]


def _open_to_all(descriptor, fstat=os.fstat):
    mode, *others = fstat(descriptor)
    return os.stat_result((mode | 0o666, *others))


for module, names in _MISSING.items():
    for name in names.split():
        delattr(module, name)
for name in [name for name in vars(signal) if name.startswith("SIG") and name[3] != "_"]:
    if name not in _SIGNALS:
        delattr(signal, name)
sys.modules.update(dict.fromkeys(["fcntl", "resource", "termios", "pwd", "grp"]))
_signal.valid_signals = lambda: {getattr(_signal, name) for name in _SIGNALS}
ctypes.PyDLL = _unsupported
os.fstat, socket.socketpair = _open_to_all, _tcp_pair
selectors.DefaultSelector = selectors.SelectSelector
asyncio.SelectorEventLoop.add_reader = asyncio.SelectorEventLoop.add_signal_handler = _unsupported
os.process_cpu_count = os.cpu_count
