"""Keeping Python's signal handlers out of the client's logic while the main thread runs that.

A handler runs between any two bytecodes. It may raise, as Ctrl-C does, which would leave the logic
half way through a step, or it may call the client. So it is put off until the thread has let go.
"""

# The functions in `signal` wrap these in enums, which costs more than a whole call to the client.
import _signal  # type: ignore[import-not-found,unused-ignore]
import ctypes
import threading
from collections.abc import Callable
from types import FrameType

from blizzard.actors.runtime.system import IS_UNIX, call_in_forked_children

Handler = Callable[[int, FrameType | None], object]

_NUMBERS = sorted(_signal.valid_signals())
# On Windows a signal has a handler and nothing more, so there is nothing to preserve.
_sigaction: Callable[..., object] = ctypes.PyDLL(None).sigaction if IS_UNIX else lambda *_: None
# Room for any system's `struct sigaction`. Only the main thread uses it.
_action = ctypes.create_string_buffer(256)


def _runs_handlers() -> bool:
    """Where Python is embedded, the thread that `threading` calls the main one may not."""
    try:
        # The thread is checked before the handler, which is refused.
        _signal.signal(_signal.SIGINT, None)
    except TypeError:
        return True
    except ValueError:
        pass
    return False


def _swap(number: int, handler: Handler) -> None:
    """Change Python's handler, and leave what the system does with the signal as it was.

    `signal` alone would undo `siginterrupt`, and remove a C handler such as `faulthandler`'s.
    """
    _sigaction(number, None, _action)
    try:
        _signal.signal(number, handler)
    finally:
        _sigaction(number, _action, None)


class _HeldSignals:
    def __init__(self) -> None:
        self.main_thread = threading.main_thread().ident
        self.pending: dict[int, FrameType | None] = {}
        self._on_pending: Callable[[], None] | None = None
        self._seen: list[object] = []
        self._handlers: dict[int, Handler] = {}
        self._stand_in = self._on_signal

    def hold(self, on_pending: Callable[[], None]) -> bool:
        """Returns whether the caller must `release`: only the main thread runs handlers."""
        if threading.get_ident() != self.main_thread or self._on_pending is not None:
            return False
        seen = list(map(_signal.getsignal, _NUMBERS))
        if seen != self._seen:
            if not _runs_handlers():
                self.main_thread = None
                return False
            # A handler that raised in the middle of `hold` or `release` leaves stand-ins in place.
            self._handlers = {
                number: self._handlers[number] if handler is self._stand_in else handler
                for number, handler in zip(_NUMBERS, seen, strict=True)
                if callable(handler)
            }
            self._seen = seen
        for number in self._handlers:
            _swap(number, self._stand_in)
        self._on_pending = on_pending
        return True

    def release(self) -> None:
        """Runs the handlers that were put off, any of which may raise."""
        self._on_pending = None
        try:
            for number, handler in self._handlers.items():
                _swap(number, handler)
        finally:
            self._run_pending()

    def reset_in_child(self) -> None:
        self.main_thread = threading.get_ident()
        self.pending.clear()
        if self._on_pending is not None:
            self.release()

    def _run_pending(self) -> None:
        if self.pending:
            number, frame = self.pending.popitem()
            try:
                # An earlier handler may have changed this one.
                if callable(handler := _signal.getsignal(number)):
                    handler(number, frame)
            finally:
                self._run_pending()

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        if self._on_pending is None:
            self._handlers[number](number, frame)
        else:
            self.pending[number] = frame
            self._on_pending()


held_signals = _HeldSignals()
call_in_forked_children(held_signals.reset_in_child)
