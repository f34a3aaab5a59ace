"""A Blizzard queue as a source. It outwaits a missing queue and an unreachable cluster."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from threading import Event
from typing import Any, TypeVar

import structlog

from blizzard.actors.client.blocking import Client, Message
from blizzard.wire.errors import (
    BlizzardError,
    LeaseLost,
    NotEnoughNodes,
    OutcomeUnknown,
    QueueNotFound,
    Unreachable,
)

_T = TypeVar("_T")

_BATCH_MESSAGES_MAX = 2_000
# These bound how long a request to stop goes unnoticed; honcho allows five seconds.
_POLL_SECONDS = 0.25
_CALL_TIMEOUT_SECONDS = 3.0
# Longer than the master takes to reclaim a dead client's leases.
_PREDECESSOR_WAIT_SECONDS = 20.0
_PASSING_ERRORS = (Unreachable, NotEnoughNodes, OutcomeUnknown, QueueNotFound)

log = structlog.get_logger()


class QueueSource:
    """Holds each message under a lease until it is confirmed."""

    def __init__(self, master: str | None, queue_name: str, stop: Event) -> None:
        self.name = f"queue {queue_name}"
        self._client = Client(master, timeout=_CALL_TIMEOUT_SECONDS)
        self._queue = self._client.queue(queue_name)
        self._queue_name = queue_name
        self._stop = stop
        self._held: list[Message] = []
        self._has_started = False

    def read(self) -> Sequence[Message]:
        if not self._has_started:
            self._wait_for_predecessor()
            self._has_started = True
        if self._stop.is_set():
            return []
        messages = self._keep_trying(
            lambda: self._queue.dequeue_many(_BATCH_MESSAGES_MAX, wait=_POLL_SECONDS)
        )
        self._held += messages or []
        return messages or []

    def confirm(self, count: int) -> None:
        messages, self._held = self._held[:count], self._held[count:]
        try:
            self._keep_trying(lambda: self._queue.ack_many(messages))
        except LeaseLost:
            log.warning("lease lost; its records will be applied again", messages=count)
            # An ack is all or nothing, so the other leases may still be ours.
            self._release(messages)

    def is_drained(self) -> bool:
        counts = self._counts()
        return counts is not None and counts["ready"] == counts["leased"] == 0

    def close(self) -> None:
        # Closing hands back what is held; failing that, the leases lapse with this client.
        with suppress(BlizzardError):
            self._client.close()

    def _wait_for_predecessor(self) -> None:
        """Let a killed decoder's messages return first, as arrival breaks ties between changes."""
        if not self._is_leased():
            return
        log.info("waiting for messages that another consumer holds", queue=self._queue_name)
        deadline = time.monotonic() + _PREDECESSOR_WAIT_SECONDS
        while not self._stop.is_set() and time.monotonic() < deadline and self._is_leased():
            time.sleep(_POLL_SECONDS)

    def _is_leased(self) -> bool:
        counts = self._counts()
        return counts is not None and counts["leased"] > 0

    def _counts(self) -> dict[str, Any] | None:
        status = self._keep_trying(self._client.status)
        queues = status["queues"] if status else []
        return next((queue for queue in queues if queue["name"] == self._queue_name), None)

    def _release(self, messages: Sequence[Message]) -> None:
        for message in messages:
            if self._stop.is_set():
                return
            with suppress(LeaseLost):
                self._keep_trying(message.release)

    def _keep_trying(self, call: Callable[[], _T]) -> _T | None:
        """Return what `call` returns once it succeeds, or `None` if asked to stop first."""
        reported: type[BlizzardError] | None = None
        while True:
            try:
                result = call()
            except _PASSING_ERRORS as error:
                if type(error) is not reported:
                    log.warning("waiting for the queue", queue=self._queue_name, reason=str(error))
                    reported = type(error)
                if self._stop.is_set():
                    return None
                time.sleep(_POLL_SECONDS)
            else:
                if reported:
                    log.info("the queue is available", queue=self._queue_name)
                return result
